"""The frequency prior: how often objects of two names are related by each predicate.

As in the FREQ+OVERLAP baseline of Zellers et al. (2018), pairs whose boxes intersect (the "meet"
column) are counted separately from those whose boxes do not.

O objects, P pairs, N the objects of many scenes, R their relations, T rows of the prior's table,
C distinct constraint masks.
"""

from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from relvqa.datasets.scenes import SCENES_PER_ROW_GROUP, Relation, Scene
from relvqa.graphs.predicates import (
    boxes_intersect,
    compute_satisfied_constraints,
    parse_constraints,
)
from relvqa.io.files import read_batches, read_image_ids, read_table, read_table_header, write_table
from relvqa.settings.han import SceneGraphSettings

PAIR_PSEUDOCOUNT = 2  # smoothing: added to each pair count, so one occurrence gives p < 1
PRIOR_SCHEMA = pa.schema(
    {
        "subject": pa.string(),
        "object": pa.string(),
        "meet": pa.bool_(),
        "predicate": pa.string(),
        "probability": pa.float32(),
    }
)
PAIR_COLUMNS = ["subject", "object", "meet"]
OCCURRENCE_SCHEMA = PRIOR_SCHEMA.remove(PRIOR_SCHEMA.get_field_index("probability"))


class PairIndex:
    """Vectorized lookup of object pairs in a table of distinct pairs."""

    def __init__(self, pairs: pa.Table) -> None:
        names = {*pairs["subject"].unique().to_pylist(), *pairs["object"].unique().to_pylist()}
        self._name_ids = {name: name_id for name_id, name in enumerate(names, 1)}
        subjects_P, objects_P = (
            self._encode_name_array(pairs[role].combine_chunks()) for role in PAIR_COLUMNS[:2]
        )
        keys_P = self._compute_keys(subjects_P, objects_P, pairs["meet"].to_numpy())
        self._order_P = np.append(keys_P.argsort(), -1)
        self._keys_P = np.append(np.sort(keys_P), np.iinfo(int).max)

    def find_rows(self, scene: Scene) -> np.ndarray:
        """Return a [subject, object] matrix of the pairs' rows in the table, with -1 if absent."""
        boxes_O4 = np.array(scene.boxes).reshape(-1, 4)
        return self._look_up_rows(
            self._compute_scene_keys(self._encode_names(scene.names), boxes_O4)
        )

    def count_pairs(self, scenes: pa.RecordBatch) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows of the indexed pairs that occur in `scenes`, and their counts."""
        names_N, boxes_N4, offsets = _flatten_objects(scenes)
        name_ids_N = self._encode_name_array(names_N)
        keys = [
            self._compute_scene_keys(name_ids_N[start:stop], boxes_N4[start:stop]).ravel()
            for start, stop in pairwise(offsets)
        ]
        keys_P, counts_P = np.unique(np.concatenate(keys), return_counts=True)
        rows_P = self._look_up_rows(keys_P)
        return rows_P[rows_P >= 0], counts_P[rows_P >= 0]

    def _encode_names(self, names: list[str]) -> np.ndarray:
        return np.array([self._name_ids.get(name, 0) for name in names], int)

    def _encode_name_array(self, names: pa.Array) -> np.ndarray:
        encoded = names.dictionary_encode()
        return self._encode_names(encoded.dictionary.to_pylist())[encoded.indices.to_numpy()]

    def _compute_scene_keys(self, name_ids_O: np.ndarray, boxes_O4: np.ndarray) -> np.ndarray:
        keys_OO = self._compute_keys(
            name_ids_O[:, None], name_ids_O, boxes_intersect(boxes_O4[:, None], boxes_O4)
        )
        np.fill_diagonal(keys_OO, -1)
        return keys_OO

    def _look_up_rows(self, keys: np.ndarray) -> np.ndarray:
        positions = self._keys_P.searchsorted(keys)
        return np.where(self._keys_P[positions] == keys, self._order_P[positions], -1)

    def _compute_keys(
        self, subject_ids: np.ndarray, object_ids: np.ndarray, intersects: np.ndarray
    ) -> np.ndarray:
        return 2 * (subject_ids * (len(self._name_ids) + 1) + object_ids) + intersects


def count_prior(scenes: Path, evaluated_images: Path, prior: Path) -> None:
    excluded_ids = pa.array(read_image_ids(evaluated_images), pa.string())

    def read_training_batches() -> Iterator[pa.RecordBatch]:
        for batch in read_batches(scenes, "scenes", batch_size=SCENES_PER_ROW_GROUP):
            # An image without relation annotations provides no negative examples.
            is_annotated = pc.greater(batch["relations"].value_lengths(), 0)
            if filtered := batch.filter(
                pc.and_not(is_annotated, pc.is_in(batch["image_id"], excluded_ids))
            ):
                yield filtered

    occurrences = pa.Table.from_batches(
        map(_list_occurrences, read_training_batches()), OCCURRENCE_SCHEMA
    )
    predicate_counts = occurrences.group_by(OCCURRENCE_SCHEMA.names).aggregate([([], "count_all")])
    order = [
        ("count_all", "descending"),
        *((name, "ascending") for name in OCCURRENCE_SCHEMA.names),
    ]
    ranked = predicate_counts.sort_by(order)
    pairs, pair_indices_T = _group_by_pair(ranked)
    index, pair_counts_P = PairIndex(pairs), np.zeros(len(pairs), int)
    for rows, counts in map(index.count_pairs, read_training_batches()):
        pair_counts_P[rows] += counts
    probabilities_T = ranked["count_all"].to_numpy() / (
        pair_counts_P[pair_indices_T] + PAIR_PSEUDOCOUNT
    )
    columns = [*ranked.select(OCCURRENCE_SCHEMA.names).columns, probabilities_T.astype("f4")]
    write_table(prior, pa.table(columns, schema=PRIOR_SCHEMA), "prior")


def _flatten_objects(scenes: pa.RecordBatch) -> tuple[pa.Array, np.ndarray, np.ndarray]:
    """Return the concatenated names and boxes of `scenes`, and each scene's offset."""
    offsets = np.append(0, scenes["names"].value_lengths().to_numpy().cumsum())
    boxes_N4 = scenes["boxes"].flatten().flatten().to_numpy().reshape(-1, 4)
    return scenes["names"].flatten(), boxes_N4, offsets


def _list_occurrences(scenes: pa.RecordBatch) -> pa.RecordBatch:
    """Return a row for each relation between two different objects."""
    names_N, boxes_N4, offsets = _flatten_objects(scenes)
    relations_R = scenes["relations"].flatten()
    scene_offsets_R = offsets[scenes["relations"].value_parent_indices().to_numpy()]
    subjects_R, objects_R = (
        scene_offsets_R + relations_R.field(role).to_numpy() for role in PAIR_COLUMNS[:2]
    )
    intersects_R = boxes_intersect(boxes_N4[subjects_R], boxes_N4[objects_R])
    columns = (
        names_N.take(subjects_R),
        names_N.take(objects_R),
        intersects_R,
        relations_R.field("predicate"),
    )
    return pa.record_batch(list(columns), schema=OCCURRENCE_SCHEMA).filter(subjects_R != objects_R)


def _group_by_pair(table: pa.Table) -> tuple[pa.Table, np.ndarray]:
    """Return the distinct pairs, and the pair index of each row of `table`."""
    indexed = table.select(PAIR_COLUMNS).append_column("row", pa.array(np.arange(len(table))))
    pairs = indexed.group_by(PAIR_COLUMNS).aggregate([("row", "list")])
    rows = pairs["row_list"].combine_chunks()
    pair_indices_T = np.empty(len(table), int)
    pair_indices_T[rows.flatten().to_numpy()] = rows.value_parent_indices().to_numpy()
    return pairs.select(PAIR_COLUMNS), pair_indices_T


class FrequencyPrior:
    """Predicts for each pair the most frequent predicate that is consistent with its boxes."""

    def __init__(self, path: Path, settings: SceneGraphSettings) -> None:
        table = read_table(path, "prior")
        table = table.filter(table["probability"].to_numpy() >= settings.min_probability)
        pairs, pair_indices_T = _group_by_pair(table)
        self._index = PairIndex(pairs)
        self._predicates = table["predicate"].to_pylist()
        self._probabilities_T = table["probability"].to_numpy()
        self._max_relation_count = settings.max_relations

        # A model exported with a version 1 prior was trained on unconstrained graphs.
        is_constrained = read_table_header(path, "prior")["version"] > 1
        masks = {name: is_constrained * parse_constraints(name) for name in set(self._predicates)}
        masks_T = np.array([masks[name] for name in self._predicates], int)
        self._masks_C, mask_indices_T = np.unique(masks_T, return_inverse=True)
        # Rows are sorted by descending count, so the lowest is the best. len(table) means none.
        self._best_rows_PC = np.full((len(pairs), len(self._masks_C)), len(table))
        np.minimum.at(self._best_rows_PC, (pair_indices_T, mask_indices_T), np.arange(len(table)))

    def predict_relations(self, scene: Scene) -> list[Relation]:
        """Return the most probable relations between the objects of `scene`."""
        pair_indices_OO, row_count = self._index.find_rows(scene), len(self._predicates)
        endpoints_P2 = np.argwhere(pair_indices_OO >= 0)
        boxes_O4 = np.array(scene.boxes).reshape(-1, 4)
        satisfied_P = compute_satisfied_constraints(*boxes_O4[endpoints_P2.T])
        rows_P = self._best_rows_PC[pair_indices_OO[pair_indices_OO >= 0]].min(
            axis=1, where=(self._masks_C & ~satisfied_P[:, None]) == 0, initial=row_count
        )
        endpoints_P2, rows_P = endpoints_P2[rows_P < row_count], rows_P[rows_P < row_count]
        selected = (-self._probabilities_T[rows_P]).argsort(kind="stable")[
            : self._max_relation_count
        ]
        return [
            Relation(subject_index, self._predicates[row], object_index)
            for (subject_index, object_index), row in zip(
                endpoints_P2[selected].tolist(), rows_P[selected], strict=True
            )
        ]
