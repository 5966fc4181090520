from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
import torch
from torch.nn.functional import normalize
from torch.testing import assert_close

from relvqa.datasets.vocabulary import SPECIAL_TOKENS, Vocabulary
from relvqa.errors import InputError
from relvqa.graphs.encode_words import write_words
from relvqa.graphs.symbolic import SymbolicGraph, write_symbolic_graphs
from relvqa.graphs.word_store import align_heads
from relvqa.io.files import write_table
from relvqa.models.serialization import load_model_directory
from relvqa.models.similarity.layers import multiply_per_image
from relvqa.models.similarity.relations import build_phrases, propagate_mass
from relvqa.regions.store import COLUMNS, Extractor, ImageRegions, write_shard
from relvqa.settings.compute import ComputeSettings
from relvqa.settings.families import SIMILARITY_VARIANTS
from relvqa.settings.params import Params, validate_params
from relvqa.structures.grid import GRID_REGION_COUNT
from relvqa.training.inputs import InputStores
from relvqa.training.loader import VqaDataset
from relvqa.training.repeat_weights import weight_repeated_answers
from relvqa.training.train import train_model

WIDTH, IMAGE_COUNT = 32, 48
ANSWERS = ["cat", "dog", "red fox", "owl"]
WORDS = ["what", "is", "this", "animal", "here"]
QUESTIONS = ["What is this?", "What animal is this here?", "Is this a quokka or an owl?"]
SETTINGS = {"architecture": "similarities", "detector": {"kind": "image_text"}}


class RandomEncoder:
    source = "random"

    def encode_strings(self, strings):
        return torch.randn(len(strings), WIDTH)


def create_examples(image_ids, questions, answers=None, scores=None):
    columns = {"image_id": list(map(str, image_ids)), "question": questions}
    targets = {"target_answers": answers, "target_scores": scores} if answers else {}
    return pa.table(columns | targets)


def write_stores():
    """One window of image i shows answer i % 4. The image "missing" has no regions."""
    vectors, new_words = {}, ["a", "quokka", "or", "an"]
    write_words(Path("words"), [*ANSWERS, *WORDS, *new_words], RandomEncoder(), vectors)
    vocabulary = Vocabulary([*SPECIAL_TOKENS, *WORDS], ANSWERS, 2)
    vocabulary.save(Path("vocabulary"))
    features = torch.randn(IMAGE_COUNT, GRID_REGION_COUNT, WIDTH)
    for index, image in enumerate(features):
        image[10 + index] += 4 * vectors[ANSWERS[index % 4]]
    images = [(str(index), rows) for index, rows in enumerate(features)]
    write_shard(
        Path("regions"),
        Extractor("random", WIDTH, [], []),
        (
            ImageRegions(
                image_id,
                (14, 14),
                {name: np.zeros((len(rows), *shape)) for name, (_, shape) in COLUMNS.items()}
                | {"features": rows.numpy()},
            )
            for image_id, rows in [*images, ("missing", torch.zeros(0, WIDTH))]
        ),
    )
    chains = [(question, vocabulary.split_words(question)) for question in QUESTIONS]
    write_symbolic_graphs(
        Path("parses"),
        (
            SymbolicGraph(q, w, [4] * len(w), [*range(len(w) - 1)], [*range(1, len(w))])
            for q, w in chains
        ),
    )
    for name, ids in ("fit", range(32)), ("holdout", range(32, IMAGE_COUNT)):
        examples = create_examples(
            ids,
            [QUESTIONS[i // 4 % 2] for i in ids],
            [[i % 4, (i + 1) % 4] for i in ids],
            [[1.0, 0.3]] * len(ids),
        )
        write_table(Path(name), examples, "examples")


def train_variant(like, min_steps):
    """Return the network, a function that loads a batch, and the last row of the curve."""
    write_stores()
    training = {"epochs": 1, "min_steps": min_steps, "batch_size": 16}
    params = Params(**SETTINGS, similarity={"width": 8}, similarity_train=training)
    variant, stores = params.get_variant(like), {"words": Path("words")}
    stores |= {"regions": [Path("regions")]} if variant.list_inputs().regions else {}
    stores |= {"parses": [Path("parses")]} if variant.list_inputs().dependency_heads else {}
    Path("scratch").mkdir()
    paths = map(Path, ["fit", "holdout", "vocabulary", "model", "curve"])
    train_model(*paths, variant, 0, compute=ComputeSettings(), scratch=Path("scratch"), **stores)
    card, network = load_model_directory(Path("model"))

    def load_batch(image_ids, questions):
        dataset = VqaDataset(create_examples(image_ids, questions), card, InputStores(**stores))
        groups = np.unique(list(map(str, image_ids)), return_inverse=True)[1]
        return dataset[np.stack([np.arange(len(questions)), groups], axis=1)].batch

    return network, load_batch, Path("curve").read_text().split()[-1].split(",")


@pytest.mark.parametrize("like", SIMILARITY_VARIANTS)
def test_a_variant_learns_and_ignores_padding_and_the_rest_of_its_batch(like):
    network, load_batch, (epoch, _, accuracy) = train_variant(like, min_steps=19)
    assert epoch == "10"
    assert float(accuracy) < 50 if like == "question" else float(accuracy) > 80
    image_ids, questions = [40, "missing", 40, 41], [*QUESTIONS, QUESTIONS[0]]
    logits = network(load_batch(image_ids, questions))
    assert logits.isfinite().all()
    for row, image_id, question in zip(logits, image_ids, questions, strict=True):
        assert_close(network(load_batch([image_id], [question]))[0], row, atol=1e-4, rtol=1e-4)


def test_similarities_follow_their_equation_for_known_and_new_words():
    network, load_batch, _ = train_variant("baseline", min_steps=0)
    space, batch = network.space, load_batch([40], QUESTIONS[2:])
    words = batch.words.vectors_SE[batch.words.indices_QT[0]]
    words = normalize(normalize(normalize(words) - space.text_mean_E) @ space.whitening_EE)

    def compute_similarities(image_id):
        features = load_batch([image_id], QUESTIONS[:1]).regions.features_IRF[0].float()
        regions = normalize(normalize(features) - space.region_mean_RE) / space.deviation
        competition = (1.5 * space.answers_AE @ regions.T).exp().sum(dim=0).log() / 1.5
        return words @ regions.T - 0.7 * (competition - space.competition_mean)

    inputs, expected = space(batch), compute_similarities(40)
    assert_close(inputs.words_QTR[0], expected)
    peaks = torch.stack([compute_similarities(i)[:, 10:].amax(dim=1) for i in range(32)])
    standardized = (expected[:, 10:].amax(dim=1) - peaks.mean(dim=0)) / peaks.std(0, correction=0)
    assert_close(inputs.word_summaries_QTK[0, :, 0], standardized, atol=5e-3, rtol=5e-3)


def test_batched_products_match_loops():
    left, right, images = torch.randn(5, 2, 3), torch.randn(4, 3, 6), torch.tensor([2, 0, 2, 2, 3])
    assert_close(multiply_per_image(left, right, images), left @ right[images])
    sources, labels, edges = torch.rand(3), torch.rand(2), torch.rand(3, 3, 2)
    mass = sum(sources[r] * labels[k] * edges[r, :, k] for r in range(3) for k in range(2))
    actual = propagate_mass(sources[None, None], labels[None, None], edges)[0, 0]
    assert_close(actual, (mass + 0.02).log() + 1)


def test_a_phrase_is_a_word_and_its_three_nearest_ancestors():
    heads, is_real = torch.tensor([[-1, 0, 1, 2, 3, -1]]), torch.arange(6)[None] < 5
    phrases = [row.nonzero()[:, 0].tolist() for row in build_phrases(heads, is_real)[0]]
    assert phrases == [[0], [0, 1], [0, 1, 2], [0, 1, 2, 3], [1, 2, 3, 4], []]


def test_words_that_the_parser_tokenizes_differently_have_no_head():
    words, symbols = ["i", "cannot", "see", "it"], ["i", "can", "not", "see", "it"]
    assert align_heads(words, symbols, [3, 3, 3, 3], [0, 1, 2, 4]) == [2, -1, -1, 2]


def test_repeated_rare_answers_are_down_weighted_by_their_top_answer():
    answers = [[1], [2, 1], [3], [], *[[0]] * 5]
    scores = [[1.0], [0.3, 0.9], [1.0], [], *[[1.0]] * 5]
    examples = create_examples([0, 0, 0, 0, 0, 0, 1, 2, 3], [""] * 9, answers, scores)
    weighted = weight_repeated_answers(examples, 1)["target_scores"].to_pylist()
    expected = [[0.75], [0.225, 0.675], [1.5], [], *[[1.0]] * 5]
    assert weighted == [pytest.approx(row) for row in expected]


def test_the_architecture_changes_neither_the_papers_variants_nor_sem():
    for name in "sem", "bilstm", "imp.ban", "han.row4":
        assert Params(**SETTINGS).get_variant(name) == Params().get_variant(name)
    with pytest.raises(InputError, match="similarities requires image_text"):
        validate_params({"architecture": "similarities"}, Path("params.yaml"))
    variants = {"mine": {"like": "imp", "model": {"widht": 8}}}
    with pytest.raises(InputError, match=r"variants\.mine\.model\.widht: .* width"):
        validate_params(SETTINGS | {"variants": variants}, Path("params.yaml"))
