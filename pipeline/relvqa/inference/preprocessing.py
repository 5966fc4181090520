"""Runs the preprocessing stages on one image and its questions.

Each stage writes the same file format as in a project, so values are rounded as in training.
"""

from functools import partial
from pathlib import Path
from typing import Any

from PIL import Image
from torch import Tensor

from relvqa.datasets.vocabulary import TokenizerVersion, Vocabulary, split_words
from relvqa.datasets.word_vectors import get_spacy_vectors
from relvqa.graphs.encode_words import write_words
from relvqa.graphs.lexicon import VectorLookup, write_lexicon
from relvqa.graphs.parses import build_dependency_trees, load_parser
from relvqa.graphs.prior import FrequencyPrior
from relvqa.graphs.scene_graphs import build_detected_graphs
from relvqa.graphs.symbolic import write_symbolic_graphs
from relvqa.graphs.walks import sample_hyperedges
from relvqa.inference.manifest import (
    CLASSIFIER_DIRECTORY,
    DETECTOR_DIRECTORY,
    MEMBERS_DIRECTORY,
    PRIOR_FILENAME,
    VECTORS_FILENAME,
    StageSettings,
)
from relvqa.inference.vectors import PackedVectors
from relvqa.io.files import read_document
from relvqa.models.serialization import ModelCard
from relvqa.regions.extract import detect_regions, load_detector
from relvqa.regions.store import Extractor, ImageRegions, RegionStore, write_shard
from relvqa.relations.classifier import RelationClassifier, write_semantic_graphs
from relvqa.relations.spatial import label_spatial
from relvqa.training.inputs import InputStores

IMAGE_ID = "picture"


class Preprocessor:
    """Loads the stages' models once. Its methods write into one output directory per image."""

    def __init__(self, export_directory: Path, settings: StageSettings, fingerprint: str) -> None:
        self._settings = settings
        self._tokenizer_version = read_tokenizer_version(export_directory)
        if settings.encodes_words:
            from relvqa.regions.image_text import TextEncoder  # transformers is slow to import

            self._text_encoder = TextEncoder(export_directory / DETECTOR_DIRECTORY)
            self._word_cache: dict[str, Tensor] = {}
        if settings.spacy_model:
            self._parser = load_parser(settings.spacy_model)
            self._look_up_vectors: VectorLookup = partial(
                get_spacy_vectors, self._parser, settings.spacy_model
            )
            if (export_directory / VECTORS_FILENAME).exists():
                self._look_up_vectors = PackedVectors(export_directory / VECTORS_FILENAME)
        if settings.regions:
            self._detector = detector = load_detector(export_directory / DETECTOR_DIRECTORY)
            names = detector.label_names, detector.attribute_names
            self._extractor = Extractor(fingerprint, detector.feature_width, *names)
        if settings.semantic_precision:
            self._classifier = RelationClassifier.load(export_directory / CLASSIFIER_DIRECTORY)
        if settings.scene_graphs:
            self._prior = FrequencyPrior(export_directory / PRIOR_FILENAME, settings.scene_graphs)

    def process_image(self, image: Image.Image, output_directory: Path) -> bool:
        """Write the regions and their graphs. Return whether any detection is confident."""
        settings = self._settings
        if not settings.regions:
            return True
        detections = detect_regions(self._detector, image, settings.regions)
        arrays = {name: values.numpy() for name, values in detections._asdict().items()}
        regions = output_directory / "regions"
        write_shard(regions, self._extractor, [ImageRegions(IMAGE_ID, image.size, arrays)])
        store = RegionStore([regions])
        if settings.spatial:
            label_spatial(regions, output_directory / "spatial", settings.spatial)
        if settings.semantic_precision:
            write_semantic_graphs(
                output_directory / "semantic", store, self._classifier, settings.semantic_precision
            )
        if settings.scene_graphs:
            graphs = build_detected_graphs(store, self._prior, settings.scene_graphs)
            write_symbolic_graphs(output_directory / "scenes", graphs)
        return bool((detections.label_confidences >= settings.regions.confidence).any())

    def process_questions(self, questions: list[str], output_directory: Path) -> None:
        """Write the encoded words, the parses, and the lexicon of the graphs' symbols."""
        version = self._tokenizer_version
        if self._settings.encodes_words:
            words = (word for question in questions for word in split_words(question, version))
            write_words(output_directory / "words", words, self._text_encoder, self._word_cache)
        if self._settings.spacy_model:
            write_symbolic_graphs(
                output_directory / "parses",
                build_dependency_trees(self._parser, questions, version),
            )
        if self._settings.spacy_model and not self._settings.skips_lexicon:
            graphs = [
                path for name in ("parses", "scenes") if (path := output_directory / name).exists()
            ]
            write_lexicon(output_directory / "lexicon", graphs, [], self._look_up_vectors, version)


def read_tokenizer_version(export_directory: Path) -> TokenizerVersion:
    """The members of an export share one vocabulary."""
    card = read_document(min((export_directory / MEMBERS_DIRECTORY).glob("*/model.json")), "model")
    return Vocabulary(**card["vocabulary"]).tokenizer_version


def build_member_inputs(name: str, card: ModelCard, directory: Path) -> InputStores:
    """Open the member's stores among the files that `Preprocessor` wrote to `directory`."""
    required, files = card.variant.list_inputs(), dict[str, Any]()
    if required.regions:
        files["regions"] = [directory / "regions"]
    if required.edges:
        files["graphs"] = [directory / required.edges]
    if required.encoded_words:
        files["words"] = directory / "words"
    if required.dependency_heads:
        files["parses"] = [directory / "parses"]
    for graph_name, walks in required.graphs.items():
        path = directory / (f"{graph_name}_{name}" if walks else graph_name)
        if walks:
            sample_hyperedges(directory / graph_name, path, walks)
        files |= {graph_name: [path], "lexicon": directory / "lexicon"}
    return InputStores(**files)
