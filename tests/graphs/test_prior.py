import random
from collections import Counter
from itertools import permutations
from pathlib import Path

import pyarrow as pa
import pytest

from relvqa.datasets.scenes import Relation, Scene, read_scenes, write_scenes
from relvqa.graphs import prior
from relvqa.io.files import FORMAT_VERSIONS, read_table, write_table
from relvqa.settings.han import SceneGraphSettings


def make_random_scene(seed, predicates="xyz"):
    rng = random.Random(seed)
    names = rng.choices("abcé", k=rng.randrange(6))
    corners = [(rng.randrange(6), rng.randrange(6)) for _ in names]
    endpoints = [rng.choices(range(len(names)), k=2) for _ in range(rng.randrange(4)) if names]
    relations = [Relation(subject, rng.choice(predicates), other) for subject, other in endpoints]
    boxes = [(x, y, x + 2, y + 2) for x, y in corners]
    return Scene(str(seed), None, names, boxes, [[]] * len(names), relations)


def get_pair_key(scene, subject_index, object_index):
    gaps = (
        abs(a - b)
        for a, b in zip(scene.boxes[subject_index], scene.boxes[object_index], strict=True)
    )
    return scene.names[subject_index], scene.names[object_index], max(gaps) <= 2


@pytest.mark.parametrize("excluded_count", [0, 30, 200])
def test_prior_matches_a_reference_count(excluded_count, monkeypatch):
    monkeypatch.setattr(prior, "SCENES_PER_ROW_GROUP", 7)
    scenes = list(map(make_random_scene, range(200)))
    write_scenes(Path("scenes"), scenes)
    assert list(read_scenes(Path("scenes"))) == scenes
    evaluated = pa.array(map(str, range(excluded_count)), pa.string())
    write_table(Path("evaluated"), pa.table({"image_id": evaluated}), "images")
    prior.count_prior(Path("scenes"), Path("evaluated"), Path("prior"))

    pair_counts, relation_counts, expected = Counter(), Counter(), []
    for scene in (scene for scene in scenes[excluded_count:] if scene.relations):
        pair_counts.update(
            get_pair_key(scene, *endpoints)
            for endpoints in permutations(range(len(scene.names)), 2)
        )
        non_loops = (r for r in scene.relations if r.subject != r.object)
        relation_counts.update(
            (get_pair_key(scene, r.subject, r.object), r.predicate) for r in non_loops
        )
    for (key, predicate), count in sorted(
        relation_counts.items(), key=lambda item: (-item[1], item[0])
    ):
        expected.append([*key, predicate, pytest.approx(count / (pair_counts[key] + 2))])
    rows = read_table(Path("prior"), "prior").to_pylist()
    assert [list(row.values()) for row in rows] == expected


# The boxes of `make_random_scene` have equal sizes, so corners and centers have the same order.
CONDITIONS = {
    "to the left of": lambda subject, other: subject[0] < other[0],
    "to the right of": lambda subject, other: subject[0] > other[0],
    "on top of": lambda subject, other: subject[1] < other[1],
    "above": lambda subject, other: subject[1] < other[1],
    "under": lambda subject, other: subject[1] > other[1],
    "inside": lambda subject, other: subject == other,
    "near": lambda subject, other: True,
}


@pytest.mark.parametrize("min_probability", [0.001, 0.03, 1])
def test_each_pair_gets_the_most_frequent_predicate_that_its_boxes_allow(min_probability):
    scenes = [make_random_scene(seed, list(CONDITIONS)) for seed in range(400)]
    write_scenes(Path("scenes"), scenes[:300])
    write_table(Path("evaluated"), pa.table({"image_id": ["none"]}), "images")
    prior.count_prior(Path("scenes"), Path("evaluated"), Path("prior"))
    rows = read_table(Path("prior"), "prior").to_pylist()
    settings = SceneGraphSettings(min_probability=min_probability)
    frequency_prior, predicted = prior.FrequencyPrior(Path("prior"), settings), set()
    for scene in scenes[300:]:
        expected = set()
        for subject, other in permutations(range(len(scene.names)), 2):
            candidates = [
                row
                for row in rows
                if (row["subject"], row["object"], row["meet"])
                == get_pair_key(scene, subject, other)
                and row["probability"] >= min_probability
                and CONDITIONS[row["predicate"]](scene.boxes[subject], scene.boxes[other])
            ]
            if candidates:
                best = max(candidates, key=lambda row: row["probability"])
                expected.add(Relation(subject, best["predicate"], other))
        assert set(frequency_prior.predict_relations(scene)) == expected
        predicted |= {relation.predicate for relation in expected}
    assert (predicted >= {"to the left of", "to the right of", "under"}) == (min_probability < 1)


@pytest.mark.parametrize(("version", "expected_pairs"), [(1, [(0, 1), (1, 0)]), (2, [(0, 1)])])
def test_a_version_1_prior_keeps_its_unconstrained_graphs(version, expected_pairs, monkeypatch):
    table = pa.table(
        [["cup"], ["cup"], [False], ["to the left of"], [0.5]], schema=prior.PRIOR_SCHEMA
    )
    with monkeypatch.context() as patch:
        patch.setitem(FORMAT_VERSIONS, "prior", version)
        write_table(Path("prior"), table, "prior")
    scene = Scene("0", (9, 9), ["cup", "cup"], [(0, 0, 2, 2), (5, 0, 7, 2)], [[], []], [])
    relations = prior.FrequencyPrior(Path("prior"), SceneGraphSettings()).predict_relations(scene)
    assert relations == [Relation(s, "to the left of", o) for s, o in expected_pairs]
