import json
from pathlib import Path

import pytest
import torch
from tests.builders import FEATURE_WIDTH, make_random_batch, randomize_parameters, write_store
from tests.interruption import count_calls, interrupt_after, make_compute_arguments
from torch.testing import assert_close
from torchvision.ops import box_iou

from relvqa.datasets.scenes import Relation, Scene, write_scenes
from relvqa.errors import InputError
from relvqa.regions.store import RegionStore
from relvqa.relations.annotated import AnnotatedRegions
from relvqa.relations.classifier import RelationClassifier, label_semantic
from relvqa.relations.store import GraphStore
from relvqa.relations.train_classifier import (
    compute_precision_recall,
    find_best_threshold,
    train_classifier,
)
from relvqa.settings.relations import SemanticSettings
from relvqa.structures.boxes import encode_pair_layout

BOXES = torch.tensor([[0, 0, 20, 20], [30, 0, 50, 20], [0, 40, 20, 60], [60, 40, 90, 70]]).float()
SETTINGS = SemanticSettings(
    predicates=["Riding", "holding", "eating"], width=16, epochs=30, learning_rate=0.02, holdout=0.2
)


@pytest.fixture
def files():
    """A rider, a horse, a holder and a cup, in a different order in each image."""
    images, scenes = {}, []
    relations = [Relation(0, "rides", 1), Relation(2, "holding", 3), Relation(1, "near", 2)]
    for image_id in map(str, range(80)):
        order = torch.randperm(4)
        images[image_id] = torch.eye(4, FEATURE_WIDTH)[order], BOXES[order]
        scenes.append(Scene(image_id, None, [""] * 4, (BOXES + 1).tolist(), [[]] * 4, relations))
    write_scenes(Path("relations.parquet"), scenes)
    Path("aliases.txt").write_text("riding,rides\n")
    return Path("relations.parquet"), Path("aliases.txt"), write_store("regions.h5", images)


def test_classifier_equals_pooling_the_union_before_embedding():
    regions = make_random_batch(counts=(5, 3, 2)).regions
    regions = regions._replace(boxes_IR4=regions.boxes_IR4.float())
    model = randomize_parameters(
        RelationClassifier(FEATURE_WIDTH, 6, ["none", "a", "b"], "")
    ).float()
    expected = []
    for features, boxes, _, is_real in zip(*regions, strict=True):
        features, boxes = features[is_real].float(), boxes[is_real]
        union = torch.cat([boxes[:2, :2].amin(0), boxes[:2, 2:].amax(0)])
        overlap = box_iou(union[None], boxes)[0]
        inputs = features[1], features[0], overlap @ features / overlap.sum()
        embeddings = [model.embed_regions(x).chunk(3)[n] for n, x in enumerate(inputs)]
        embeddings.append(model.embed_layout(encode_pair_layout(boxes[1], boxes[0])))
        expected.append(model.classify(torch.cat(embeddings).relu()))
    outputs = model(regions, torch.full((3, 1), 1 * 5 + 0))[:, 0], torch.stack(expected)
    assert_close(*outputs)
    assert_close(*(torch.autograd.grad(y.square().sum(), [*model.parameters()]) for y in outputs))


def test_classifier_learns_aliased_directed_predicates(files):
    relations, aliases, regions = files
    train_classifier(
        relations,
        aliases,
        [regions],
        Path("model"),
        Path("report.json"),
        SETTINGS,
        **make_compute_arguments(),
    )
    report = json.loads(Path("report.json").read_text())
    perfect = {"precision": 100, "recall": 100, "pairs": report["images"]["test"]}
    absent = {"precision": None, "recall": None, "pairs": 0}
    assert report["by_predicate"] == {"riding": perfect, "holding": perfect, "eating": absent}

    label_semantic(regions, Path("model"), Path("graphs.parquet"), "float32")
    roles = RegionStore([regions]).read(["5"]).features_IRF[0].argmax(dim=0)[:4]
    edges = GraphStore([Path("graphs.parquet")]).read(["5"])[0][roles][:, roles]
    assert edges.tolist() == [[0, 1, 0, 0], [0, 0, 0, 0], [0, 0, 0, 2], [0, 0, 0, 0]]

    other_store = write_store("other.h5", {"0": (torch.eye(4, FEATURE_WIDTH), BOXES)}, "two")
    with pytest.raises(InputError, match="another extractor"):
        label_semantic(other_store, Path("model"), Path("no.parquet"), "float32")


def test_interrupted_training_resumes_to_identical_weights(files):
    def run_training(name, compute_arguments):
        settings = SETTINGS.model_copy(update={"epochs": 4})
        train_classifier(
            *files[:2], [files[2]], Path(name), Path("report"), settings, **compute_arguments
        )
        return Path(name, "weights.safetensors").read_bytes()

    with count_calls(torch.Tensor, "backward") as all_steps:
        expected = run_training("a", make_compute_arguments())
    compute_arguments = make_compute_arguments(checkpoint_seconds=0)
    with interrupt_after(3, torch.Tensor, "backward"):
        run_training("b", compute_arguments)
    with count_calls(torch.Tensor, "backward") as resumed_steps:
        assert run_training("b", compute_arguments) == expected
    assert resumed_steps.call_count == all_steps.call_count - 3


def test_integer_setting_selects_the_most_frequent_predicates(files):
    dataset = AnnotatedRegions(*files[:2], RegionStore([files[2]]), SemanticSettings(predicates=2))
    assert dataset.label_names == ["none", "holding", "near"]


def test_predicates_that_never_occur_are_an_error(files):
    settings = SETTINGS.model_copy(update={"predicates": ["juggling"]})
    with pytest.raises(InputError, match=r"semantic\.predicates"):
        train_classifier(
            *files[:2],
            [files[2]],
            Path("model"),
            Path("report.json"),
            settings,
            **make_compute_arguments(),
        )


@pytest.mark.parametrize("seed", range(10))
def test_the_threshold_has_the_best_f1(seed):
    torch.manual_seed(seed)
    probabilities = torch.randint(1, 10, (60,)) / 10
    labels, targets = torch.randint(1, 3, (60,)), torch.randint(3, (60,))

    def compute_f1(threshold):
        is_edge = probabilities > threshold
        return (
            2
            * int((is_edge & (labels == targets)).sum())
            / int(is_edge.sum() + (targets > 0).sum())
        )

    assert compute_f1(find_best_threshold(probabilities, labels, targets)) == max(
        compute_f1(n / 20) for n in range(20)
    )


def test_precision_and_recall_exclude_the_no_relation_class():
    predicted, targets = torch.tensor([0, 0, 1, 1, 1, 2]), torch.tensor([0, 1, 1, 0, 0, 1])
    scores = compute_precision_recall(predicted, targets, ["none", "a", "b"])
    assert (scores["precision"], scores["recall"]) == (25, 33.33)
    assert scores["by_predicate"]["b"] == {"precision": 0, "recall": None, "pairs": 0}
