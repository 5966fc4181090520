"""Scene graphs in which objects, attributes and predicates are all nodes (HAN, section 3.1)."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from relvqa.datasets.images import check_bad_image_count, find_missing_images
from relvqa.datasets.partitioning import get_shard_index
from relvqa.datasets.scenes import Scene, read_scenes
from relvqa.graphs.prior import FrequencyPrior
from relvqa.graphs.symbolic import (
    ATTRIBUTE,
    OBJECT,
    PREDICATE,
    SymbolicGraph,
    write_symbolic_graphs,
)
from relvqa.io.files import read_image_ids
from relvqa.regions.imported.labels import create_missing_labels_error
from relvqa.regions.store import NO_ATTRIBUTE, NO_LABEL, RegionStore
from relvqa.settings.han import SceneGraphSettings


def flatten_scene(scene: Scene, regions: Sequence[int] = ()) -> SymbolicGraph:
    """Edges run from an object to each attribute, and from subject to predicate to object."""
    assert scene.size
    normalized_boxes_O4 = (np.array(scene.boxes).reshape(-1, 4) / np.tile(scene.size, 2)).clip(0, 1)
    graph = SymbolicGraph(scene.image_id, boxes=normalized_boxes_O4.tolist(), regions=list(regions))
    for name in scene.names:
        graph.add_node(name, OBJECT)
    for object_index, attributes in enumerate(scene.attributes):
        for attribute in attributes:
            graph.add_edge(object_index, graph.add_node(attribute, ATTRIBUTE))
    for relation in scene.relations:
        node = graph.add_node(relation.predicate, PREDICATE)
        graph.add_edge(relation.subject, node)
        graph.add_edge(node, relation.object)
    return graph


def predict_scene_graphs(
    regions: Path, prior: Path, graphs: Path, settings: SceneGraphSettings
) -> None:
    store = RegionStore([regions])
    for image_id in store.image_ids:
        metadata = store.read_metadata(image_id)
        # NO_LABEL with a nonzero confidence is the background class, not a missing label.
        if NO_LABEL in metadata["labels"][metadata["label_confidences"] == 0]:
            raise create_missing_labels_error(
                f"image {image_id} was imported into {regions} without any"
            )
    write_symbolic_graphs(
        graphs, build_detected_graphs(store, FrequencyPrior(prior, settings), settings)
    )


def build_detected_graphs(
    store: RegionStore, prior: FrequencyPrior, settings: SceneGraphSettings
) -> Iterator[SymbolicGraph]:
    """Take objects and attributes from the detector, and relations from `prior`."""
    labels, attributes = store.extractor.label_names, store.extractor.attribute_names

    def build_graph(image_id: str) -> SymbolicGraph:
        metadata = store.read_metadata(image_id)
        ranked = (-metadata["label_confidences"]).argsort(kind="stable")
        ranked = ranked[metadata["labels"][ranked] != NO_LABEL][: settings.max_objects]
        selected = ranked[metadata["label_confidences"][ranked] >= settings.confidence]
        is_confident = metadata["attribute_confidences"] >= settings.attribute_confidence
        attribute_ids = np.where(is_confident, metadata["attributes"], NO_ATTRIBUTE)[selected]
        scene = Scene(
            image_id,
            store.get_image_size(image_id),
            [labels[label] for label in metadata["labels"][selected]],
            metadata["boxes"][selected].tolist(),
            [[attributes[index]] if index >= 0 else [] for index in attribute_ids],
            relations=[],
        )
        scene.relations = prior.predict_relations(scene)
        return flatten_scene(scene, selected.tolist())

    return map(build_graph, store.image_ids)


def copy_scene_graphs(scenes: Path, image_id_table: Path, shards: list[Path]) -> None:
    """Write the annotated graphs of the images in `image_id_table` to `shards`."""
    required_ids = read_image_ids(image_id_table)
    shard_graphs: list[list[SymbolicGraph]] = [[] for _ in shards]
    for scene in read_scenes(scenes):
        if scene.image_id in required_ids:
            shard_graphs[get_shard_index(scene.image_id, len(shards))].append(flatten_scene(scene))
    available_ids = (graph.id for graphs in shard_graphs for graph in graphs)
    check_bad_image_count(
        find_missing_images(required_ids, available_ids, ["the scene graphs"]),
        len(required_ids),
        max_fraction=0,
    )
    for path, graphs in zip(shards, shard_graphs, strict=True):
        write_symbolic_graphs(path, graphs)
