import math

import pytest
import torch
from tests.builders import make_random_boxes, make_random_images, make_regions, write_store

from relvqa.regions.store import RegionStore
from relvqa.relations.spatial import SPATIAL_LABELS, label_spatial, spatial_relations
from relvqa.relations.store import GraphStore
from relvqa.settings.relations import SpatialSettings

OPPOSITE = torch.tensor([0, 2, 1, 3, 8, 9, 10, 11, 4, 5, 6, 7], dtype=torch.uint8)


def compute_labels(boxes):
    return spatial_relations(make_regions(boxes), SpatialSettings())[0]


def compute_reference_label(a, b):
    def is_inside(p, q):
        return p != q and q[0] <= p[0] and q[1] <= p[1] and p[2] <= q[2] and p[3] <= q[3]

    if is_inside(a, b) or is_inside(b, a):
        return 1 if is_inside(a, b) else 2
    intersection = math.prod(max(0, min(a[k + 2], b[k + 2]) - max(a[k], b[k])) for k in (0, 1))
    union = sum((box[2] - box[0]) * (box[3] - box[1]) for box in (a, b)) - intersection
    right, up = (a[0] + a[2] - b[0] - b[2]) / 2, (b[1] + b[3] - a[1] - a[3]) / 2
    if (union and intersection / union >= 0.5) or right == up == 0:
        return 3
    if math.hypot(right, up) > math.hypot(100, 100) / 2:
        return 0
    return 4 + round(math.degrees(math.atan2(up, right)) / 45) % 8


@pytest.fixture(params=[(seed, step) for seed in range(5) for step in (0.01, 20)])
def boxes(request):
    """The coarse grid produces many ties."""
    seed, step = request.param
    torch.manual_seed(seed)
    return (make_random_boxes(30) / step).round() * step


def test_labels_match_the_reference(boxes):
    indexed_boxes = list(enumerate(boxes.tolist()))
    expected = [
        [compute_reference_label(a, b) * (i != j) for j, b in indexed_boxes]
        for i, a in indexed_boxes
    ]
    assert compute_labels(boxes).tolist() == expected


def test_the_reverse_edge_has_the_opposite_label(boxes):
    assert compute_labels(boxes).T.equal(OPPOSITE[compute_labels(boxes).long()])


def test_labels_follow_the_boxes_under_permutation(boxes):
    order = torch.randperm(len(boxes))
    assert compute_labels(boxes[order]).equal(compute_labels(boxes)[order][:, order])


@pytest.mark.parametrize(
    ("box", "name"),
    [
        ([12, 12, 18, 18], "inside"),
        ([0, 0, 30, 30], "covers"),
        ([10, 10, 20, 20], "overlaps"),
        ([14, 0, 16, 30], "overlaps"),
        ([30, 10, 40, 20], "right of"),
        ([10, 0, 20, 5], "above"),
        ([0, 20, 10, 30], "below left of"),
        ([90, 90, 100, 100], "none"),
    ],
)
def test_an_edge_reads_from_subject_to_object(box, name):
    assert SPATIAL_LABELS[compute_labels([box, [10, 10, 20, 20]])[0, 1]] == name


def test_stored_graphs_are_padded_with_no_edge(tmp_path):
    shard = write_store("regions.h5", make_random_images([4, 0, 9]))
    label_spatial(shard, tmp_path / "graphs.parquet", SpatialSettings())
    graphs, order = GraphStore([tmp_path / "graphs.parquet"]), ["2", "1", "0"]
    edges = graphs.read(order)
    assert graphs.label_names == SPATIAL_LABELS
    assert edges.equal(spatial_relations(RegionStore([shard]).read(order), SpatialSettings()))
    assert edges[2, :4, :4].any()
    assert not edges[1].any()
    assert not edges[2, 4:].any()
