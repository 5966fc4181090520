from collections import Counter
from itertools import pairwise
from pathlib import Path
from random import Random

import numpy as np
import pytest
from msgspec.structs import replace
from scipy.stats import chisquare
from tests.graphs.builders import WALK_SETTINGS, make_chain_parse, make_random_scene

from relvqa.graphs import walks as walks_module
from relvqa.graphs.symbolic import MAX_NODE_COUNT, SymbolicGraph, write_symbolic_graphs
from relvqa.io.files import read_table

GRAPHS = [make_random_scene(str(n), Random(n), n % 6)[1] for n in range(30)]


def sample_walks(graphs, **overrides):
    """Return the sample count of each walk, by graph id."""
    write_symbolic_graphs(Path("graphs"), graphs)
    walks_module.sample_hyperedges(
        Path("graphs"), Path("walks"), WALK_SETTINGS.model_copy(update=overrides)
    )
    return {
        row["id"]: dict(zip(map(tuple, row["walks"]), row["counts"], strict=True))
        for row in read_table(Path("walks"), "symbolic_graphs").to_pylist()
    }


@pytest.mark.parametrize(("epsilon", "start_epsilon"), [(0.02, 1.0), (0.1, 0.1), (0.6, 3.0)])
def test_frequencies_match_the_stated_probabilities(epsilon, start_epsilon):
    # Node 2 has an edge to every node; 4 is a sink and 5 has no out-edge. One edge is duplicated.
    edges = [(0, 3), (0, 1), (0, 1), (1, 4), (3, 0), (3, 2), *((2, n) for n in range(6))]
    adjacency = np.zeros((6, 6))
    adjacency[*zip(*edges, strict=True)] = 1
    endpoints = [*map(list, zip(*edges, strict=True))]
    copies = [SymbolicGraph(f"{n}x", [f"w{n}"] * 6, [4] * 6, *endpoints) for n in range(40)]
    walk_counts = sample_walks(
        GRAPHS + copies, count=2000, epsilon=epsilon, start_epsilon=start_epsilon
    )
    starts, transitions = np.zeros(6), np.zeros((6, 7))
    for graph in copies:
        for nodes, count in walk_counts[graph.id].items():
            starts[nodes[0]] += count
            for source, target in pairwise(nodes):
                transitions[source, target] += count * (source >= 0)

    def matches_distribution(counts, weights):
        return chisquare(counts, counts.sum() * weights / weights.sum()).pvalue > 0.001

    degrees = adjacency.sum(axis=1)
    assert matches_distribution(starts, degrees + start_epsilon)
    assert not matches_distribution(starts, degrees + 1.3 * start_epsilon)
    for node in range(4):
        weights = np.where(adjacency[node], (1 - epsilon) / degrees[node], epsilon)
        assert matches_distribution(transitions[node, :6], weights)
    assert not transitions[:4, 6].any()
    assert not transitions[4:, :6].any()


def test_walks_follow_edges_if_epsilon_is_zero():
    walk_counts = sample_walks(GRAPHS, epsilon=0.0)
    for graph in GRAPHS:
        steps = Counter(p for w in walk_counts[graph.id] for p in pairwise(w) if p[1] >= 0)
        assert steps.keys() <= {*zip(graph.sources, graph.targets, strict=True)}
        assert sum(walk_counts[graph.id].values()) == (WALK_SETTINGS.count if graph.symbols else 0)


def test_walks_depend_on_the_seed_and_the_graph_alone(monkeypatch):
    expected = sample_walks(GRAPHS)
    assert (
        sample_walks(GRAPHS[1::2]) | sample_walks(GRAPHS[::-2][::-1]) | sample_walks(GRAPHS[::2])
        == expected
    )
    assert sample_walks(GRAPHS, seed=1) != expected
    renamed = [replace(graph, id=f"copy of {graph.id}") for graph in GRAPHS]
    assert list(sample_walks(renamed).values()) == list(expected.values())
    monkeypatch.setattr(walks_module, "WALK_CHUNK_SIZE", 3 * WALK_SETTINGS.count)
    assert sample_walks(GRAPHS) == expected


@pytest.mark.parametrize(("nodes", "steps"), [(2, 3), (40, 16), (MAX_NODE_COUNT, 16)])
def test_equal_walks_are_merged_at_any_length(nodes, steps):
    graph = make_chain_parse(" ".join(["w"] * nodes))
    graph.add_edge(nodes - 1, 0)
    [walk_counts] = sample_walks([graph], count=500, steps=steps, epsilon=0.0).values()
    [starts] = sample_walks([graph], count=500, steps=0).values()
    assert walk_counts == {
        tuple((start + step) % nodes for step in range(steps + 1)): count
        for (start,), count in starts.items()
    }


def test_graphs_of_one_node_or_none():
    assert sample_walks(
        [make_chain_parse(""), make_chain_parse("a"), make_chain_parse("b")], steps=1
    ) == {
        "": {},
        "a": {(0, -1): 12},
        "b": {(0, -1): 12},
    }
    assert sample_walks([make_chain_parse("")]) == {"": {}}
    assert sample_walks([]) == {}
    assert sample_walks([make_chain_parse("a")], steps=0) == {"a": {(0,): 12}}
