"""Small random inputs."""

import base64
import json
from pathlib import Path

import numpy as np
import torch
from torch.testing import assert_close

from relvqa.regions.store import COLUMNS, Extractor, ImageRegions, write_shard
from relvqa.settings.model import ModelSettings
from relvqa.structures.batch import Batch, Regions

FEATURE_WIDTH, WORD_COUNT, LABEL_COUNT, ANSWER_COUNT = 10, 20, 5, 7
SMALL_SETTINGS = ModelSettings(width=12, heads=3, geometry_width=16, glimpses=2)


def make_random_boxes(*shape):
    return (100 * torch.rand(*shape, 2, 2)).sort(dim=-2).values.flatten(-2)


def make_regions(boxes, size=(100, 100)):
    boxes = torch.as_tensor(boxes, dtype=torch.float32)[None]
    is_real = torch.ones(boxes.shape[:2], dtype=torch.bool)
    return Regions(torch.zeros(*is_real.shape, 1), boxes, torch.tensor([size]).float(), is_real)


def make_random_batch(
    counts=(5, 3, 1), image_indices=(0, 0, 0, 1, 2, 2), lengths=(4, 1, 6, 2, 3, 6)
):
    """Return a float64 batch whose padding holds random values."""
    image_count, max_count = len(counts), max(counts)
    regions = Regions(
        torch.randn(image_count, max_count, FEATURE_WIDTH).double(),
        make_random_boxes(image_count, max_count).double(),
        torch.full((image_count, 2), 100.0),
        torch.arange(max_count) < torch.tensor(counts)[:, None],
    )
    edges = torch.randint(LABEL_COUNT, (image_count, max_count, max_count)) * (
        torch.rand(image_count, max_count, max_count) < 0.6
    )
    tokens = torch.randint(1, WORD_COUNT, (len(lengths), max(lengths)))
    edges = (edges * regions.get_pair_mask()).to(torch.uint8)
    return Batch(regions, edges, tokens, torch.tensor(lengths), torch.tensor(image_indices))


def extract_question(batch, question):
    """Return a batch of only the question at index `question`, without padding."""
    image = int(batch.image_Q[question])
    count, length = int(batch.regions.is_real_IR[image].sum()), int(batch.lengths_Q[question])
    features, boxes, sizes, is_real = (field[image : image + 1] for field in batch.regions)
    return Batch(
        Regions(features[:, :count], boxes[:, :count], sizes, is_real[:, :count]),
        batch.edges_IRS[image : image + 1, :count, :count],
        batch.tokens_QT[question : question + 1, :length],
        torch.tensor([length]),
        torch.tensor([0]),
    )


def randomize_parameters(module):
    """Convert to float64 and evaluation mode, and perturb every parameter so that none is 0."""
    for parameter in module.double().parameters():
        parameter.data += 0.2 * torch.randn_like(parameter)
    return module.eval()


def assert_same_function(actual, expected, module, *inputs):
    assert_close(actual, expected)
    leaves = [*inputs, *(p for p in module.parameters() if p.requires_grad)]
    output_gradient = torch.randn_like(actual)
    gradients = [
        torch.autograd.grad(y, leaves, output_gradient, retain_graph=True)
        for y in (actual, expected)
    ]
    assert_close(*gradients)
    assert all(gradient.any() for gradient in gradients[0])


def write_store(path, images, fingerprint="one"):
    """`images` maps each id to its features and boxes."""
    width = next(iter(images.values()))[0].shape[1] if images else FEATURE_WIDTH

    def make_entry(image_id, features, boxes):
        arrays = {name: np.arange(len(boxes)) for name in COLUMNS}
        arrays |= {"features": np.asarray(features), "boxes": np.asarray(boxes)}
        return ImageRegions(image_id, (100, 80), arrays)

    entries = (make_entry(image_id, *arrays) for image_id, arrays in images.items())
    write_shard(Path(path), Extractor(fingerprint, width, [], []), entries)
    return Path(path)


def make_random_images(counts):
    return {
        str(n): (torch.randn(c, FEATURE_WIDTH), make_random_boxes(c)) for n, c in enumerate(counts)
    }


def write_json(name, value):
    Path(name).write_text(json.dumps(value))
    return Path(name)


def make_annotation(question_id, answers, question_type="what"):
    return {
        "question_id": question_id,
        "question_type": question_type,
        "answer_type": "other",
        "multiple_choice_answer": answers[0],
        "answers": [{"answer": answer} for answer in answers],
    }


def make_tsv_row(image_id, **overrides):
    """Return a row with two regions of three features, for an image of height 80 and width 100."""
    fields = {
        "img_id": image_id,
        "img_h": 80,
        "img_w": 100,
        "objects_id": np.array([2, 0], "<i8"),
        "objects_conf": np.array([0.75, 0.5], "<f4"),
        "attrs_id": np.array([1, 0], "<i8"),
        "attrs_conf": np.array([0.5, 0], "<f4"),
        "num_boxes": 2,
        "boxes": np.array([[0, 0, 10, 20], [-5, 5, 120, 90]], "<f4"),
        "features": np.arange(6, dtype="<f4"),
    } | overrides
    return format_tsv_line(fields.values())


def format_tsv_line(values):
    texts = (
        base64.b64encode(value.tobytes()).decode() if isinstance(value, np.ndarray) else str(value)
        for value in values
    )
    return "\t".join(texts) + "\r\n"
