"""Peak memory and CPU time of each stage except extraction, training and prediction."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from footprint import measure_footprint
from harness import BenchmarkConfig, Result
from raw_files import RawFiles, ensure_file
from stored_files import copy_graphs, write_answers, write_detections, write_member_predictions
from synthetic import IMAGE_COUNTS, SHARD_COUNT

from relvqa.datasets.build_vocabulary import build_vocabulary, embed_vocabulary
from relvqa.datasets.gqa import read_gqa, read_scene_graphs
from relvqa.datasets.images import list_images
from relvqa.datasets.own import read_own
from relvqa.datasets.targets import build_targets
from relvqa.datasets.vg_questions import read_vg_questions
from relvqa.datasets.visual_genome import list_evaluated_images, read_objects, read_relations
from relvqa.datasets.vqa2 import read_vqa2
from relvqa.evaluation.ensemble import combine_models
from relvqa.evaluation.results import compare_models, score_model
from relvqa.evaluation.submission import write_submission
from relvqa.graphs.lexicon import embed_symbols
from relvqa.graphs.parses import parse_questions
from relvqa.graphs.prior import count_prior
from relvqa.graphs.scene_graphs import copy_scene_graphs, predict_scene_graphs
from relvqa.graphs.store import SymbolStore
from relvqa.graphs.walks import sample_hyperedges
from relvqa.relations.spatial import label_spatial
from relvqa.settings.han import HanSettings, SceneGraphSettings
from relvqa.settings.relations import SpatialSettings

FRACTIONS = {"small": [0.01], "large": [0.1, 1]}
MEMBERS = ["imp", "sem", "spa", "han"]
HOLDOUT_FRACTION = 0.05
PARSE_SHARD_COUNT = 64  # of the training questions; 95 such shards hold as many as train and val
PARSE_COPY_COUNT = 95
Stages = Iterator[tuple[str, partial]]


def run_benchmark(config: BenchmarkConfig) -> Iterator[Result]:
    for fraction in FRACTIONS[config.size]:
        for name, stage in iterate_stages(config, fraction):
            footprint = measure_footprint(stage)
            yield Result(f"Memory, {fraction:.0%}: {name}", round(footprint.gigabytes, 2), "GB")
            yield Result(
                f"Time, {fraction:.0%}: {name}", round(footprint.cpu_seconds, 2), "CPU seconds"
            )


def iterate_stages(config: BenchmarkConfig, fraction: float) -> Stages:
    """Run each stage before requesting the next, which may read its outputs."""
    raw = RawFiles(config.directory / "raw" / f"{fraction:g}", fraction, config.seed)
    rng = np.random.default_rng(config.seed)
    with TemporaryDirectory(dir=config.directory) as temporary:
        directory = Path(temporary)
        yield from iterate_vqa_stages(raw, directory)
        yield from iterate_visual_genome_stages(raw, directory)
        yield from iterate_gqa_stages(raw, directory)
        yield from iterate_graph_stages(raw, directory, rng)
        yield from iterate_result_stages(raw, directory, rng)


def iterate_vqa_stages(raw: RawFiles, directory: Path) -> Stages:
    for split in "train", "val":
        questions, annotations = (
            raw.ensure_json(f"{split}_{kind}.zip") for kind in ("questions", "annotations")
        )
        yield (f"read_vqa2, {split}", partial(read_vqa2, questions, directory / split, annotations))
    tables = (directory / "own_train", directory / "own_val", directory / "own_test")
    own_arguments = raw.ensure_own_csv(), raw.ensure_images(), *tables, 0.1, "images.zip"
    yield "read_own", partial(read_own, *own_arguments)
    shards = [directory / f"images{shard}" for shard in range(SHARD_COUNT)]
    image_arguments = (directory / "train", [raw.ensure_images()], shards, directory / "bad", 0)
    yield "list_images, tiny images", partial(list_images, *image_arguments)
    splits, vocabulary = ([directory / "train", directory / "val"], directory / "vocabulary")
    yield "build_vocabulary", partial(build_vocabulary, splits, splits, vocabulary, 9)
    embedding_arguments = (vocabulary, directory / "vectors", "", raw.ensure_glove())
    yield "embed_vocabulary", partial(embed_vocabulary, *embedding_arguments)
    targets = (splits, vocabulary, directory / "fit", directory / "holdout", HOLDOUT_FRACTION)
    yield "build_targets", partial(build_targets, *targets)


def iterate_visual_genome_stages(raw: RawFiles, directory: Path) -> Stages:
    images, evaluated = raw.ensure_json("image_data.json"), directory / "evaluated"
    yield (
        "list_evaluated_images",
        partial(list_evaluated_images, [directory / "val"], [], evaluated, images),
    )
    pairs = (
        raw.ensure_json("question_answers.json"),
        images,
        [directory / "train"],
        directory / "vg",
    )
    yield "read_vg_questions", partial(read_vg_questions, *pairs)
    objects = images, raw.ensure_json("attributes.json"), evaluated, directory / "objects"
    yield "read_objects", partial(read_objects, *objects)
    relations = (images, raw.ensure_json("relationships.json"), evaluated, directory / "vg_scenes")
    yield "read_relations", partial(read_relations, *relations)
    prior = directory / "vg_scenes", evaluated, directory / "vg_prior"
    yield "count_prior, Visual Genome", partial(count_prior, *prior)


def iterate_gqa_stages(raw: RawFiles, directory: Path) -> Stages:
    train = [raw.ensure_json("train_balanced_questions.json")], directory / "gqa_train"
    yield "read_gqa, train", partial(read_gqa, *train)
    submission = (
        [raw.ensure_json("submission_all_questions.json")],
        directory / "gqa_submission",
        False,
    )
    yield "read_gqa, submission", partial(read_gqa, *submission)
    graphs, scenes = raw.ensure_json("train_sceneGraphs.json"), directory / "gqa_scenes"
    yield "read_scene_graphs", partial(read_scene_graphs, graphs, scenes)
    yield (
        "count_prior, GQA",
        partial(count_prior, scenes, directory / "evaluated", directory / "prior"),
    )
    shards = [directory / f"oracle{shard}" for shard in range(SHARD_COUNT)]
    yield ("copy_scene_graphs", partial(copy_scene_graphs, scenes, directory / "gqa_train", shards))


def iterate_graph_stages(raw: RawFiles, directory: Path, rng: np.random.Generator) -> Stages:
    image_count = int(IMAGE_COUNTS["large"] * raw.fraction / SHARD_COUNT)
    regions = ensure_file(
        raw.directory / "regions.h5", lambda path: write_detections(path, image_count, rng)
    )
    spatial = regions, directory / "spatial", SpatialSettings()
    yield "label_spatial, a shard", partial(label_spatial, *spatial)
    scenes, parses, han = directory / "scenes", directory / "parses", HanSettings()
    scene_arguments = (
        regions,
        directory / "prior",
        scenes,
        SceneGraphSettings(min_probability=0.01),
    )
    yield "predict_scene_graphs, a shard", partial(predict_scene_graphs, *scene_arguments)
    parse_arguments = directory / "train", parses, 0, PARSE_SHARD_COUNT, "en_core_web_lg"
    yield f"parse_questions, 1 in {PARSE_SHARD_COUNT}", partial(parse_questions, *parse_arguments)
    walks = scenes, directory / "scene_walks", han.get_walk_settings("images")
    yield "sample_hyperedges, a shard", partial(sample_hyperedges, *walks)
    sample_hyperedges(parses, directory / "parse_walks", han.get_walk_settings("questions"))
    all_parses = copy_graphs(directory / "parse_walks", PARSE_COPY_COUNT)
    all_scenes = copy_graphs(directory / "scene_walks", SHARD_COUNT)
    symbols = (
        all_parses + all_scenes,
        directory / "vocabulary",
        directory / "lexicon",
        "",
        raw.ensure_glove(),
    )
    yield "embed_symbols", partial(embed_symbols, *symbols)
    yield (
        "opening HAN's graphs",
        partial(SymbolStore, directory / "lexicon", all_parses, all_scenes),
    )


def iterate_result_stages(raw: RawFiles, directory: Path, rng: np.random.Generator) -> Stages:
    def ensure_predictions(split: str) -> list[Path]:
        write = partial(write_member_predictions, questions=directory / split, rng=rng)
        return [
            ensure_file(raw.directory / f"{split}_{member}.parquet", write) for member in MEMBERS
        ]

    val, answers = directory / "val", directory / "answers"
    ensemble_arguments = ensure_predictions("val"), answers, MEMBERS
    holdout_arguments = directory / "holdout", ensure_predictions("holdout")
    yield (
        "combine_models, four members",
        partial(combine_models, *ensemble_arguments, "gated", *holdout_arguments, val),
    )
    yield (
        "score_model",
        partial(score_model, val, [answers], directory / "result", "vqa2", [0], {}),
    )
    comparison_arguments = (val, [answers] * len(MEMBERS), directory / "gains", "vqa2", MEMBERS)
    yield "compare_models", partial(compare_models, *comparison_arguments, labels={})
    gqa_questions, gqa_answers = (directory / "gqa_submission", directory / "gqa_answers")
    write_answers(gqa_answers, gqa_questions, 2 ** len(MEMBERS) - 1)
    yield (
        "write_submission, GQA",
        partial(write_submission, gqa_questions, gqa_answers, directory / "submission", "gqa"),
    )
