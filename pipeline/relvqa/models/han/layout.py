"""Per-question indices of a batch's objects, attributes and predicates.

I images, Q questions, N entity positions (objects and attributes), O object positions,
X packed entities, Y packed objects, L edges.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from relvqa.graphs.symbolic import ATTRIBUTE, OBJECT, PREDICATE
from relvqa.models.packing import Packing, build_packing, compute_row_indices
from relvqa.structures.batch import Hypergraphs


class SceneLayout(NamedTuple):
    entities: Packing
    objects: Packing
    image_objects: Packing  # I, O; `objects` is Q, O
    symbols_QN: Tensor
    kinds_QN: Tensor  # 0 except on entities
    entity_index_Y: Tensor  # each object's index among the entities
    owner_index_X: Tensor  # each entity's object: itself, or the attribute's owner
    flat_index_Y: Tensor  # image * O + object
    triples_4L: Tensor  # image, subject, object, the predicate's symbol
    is_relation_L: Tensor  # False for the other edges, whose subject and object are 0


def build_scene_layout(scenes: Hypergraphs, image_Q: Tensor) -> SceneLayout:
    kinds_IN, (image_L, source_L, target_L) = scenes.kinds_GN, scenes.edges_3L
    (image_count, node_count), object_count = kinds_IN.shape, scenes.boxes_GO4.shape[1]
    is_entity_IN = (kinds_IN == OBJECT) | (kinds_IN == ATTRIBUTE)
    entity_count = int(is_entity_IN.sum(dim=1).max()) if kinds_IN.is_cpu else node_count
    kinds_QN = (kinds_IN * is_entity_IN)[image_Q, :entity_count]
    entities = build_packing(kinds_QN > 0)
    objects = build_packing(kinds_QN[:, :object_count] == OBJECT)

    # An attribute or a predicate has one edge in, from its object or its subject. The edges that
    # leave a predicate are written to an extra column, which is never read.
    is_relation_L = kinds_IN[image_L, source_L] == PREDICATE
    parents_IN = torch.arange(node_count + 1, device=image_Q.device).repeat(image_count, 1)
    child_L = target_L.masked_fill(is_relation_L, node_count)
    parents_IN.view(-1).scatter_(0, image_L * (node_count + 1) + child_L, source_L)
    subject_L, object_L = parents_IN[image_L, source_L] * is_relation_L, target_L * is_relation_L
    owner_QN = parents_IN[image_Q, :entity_count].clamp(max=object_count - 1)

    return SceneLayout(
        entities,
        objects,
        build_packing(kinds_IN[:, :object_count] == OBJECT),
        scenes.symbols_GN[image_Q, :entity_count],
        kinds_QN,
        objects.pack(compute_row_indices(entities)[:, :object_count]),
        entities.pack(compute_row_indices(objects).gather(1, owner_QN)),
        objects.broadcast(image_Q) * object_count + objects.indices_X % object_count,
        torch.stack([image_L, subject_L, object_L, scenes.symbols_GN[image_L, source_L]]),
        is_relation_L,
    )
