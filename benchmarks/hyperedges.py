"""Hyperedge sampling on scene graphs, against random walks in a plain Python loop."""

import random
from collections import Counter
from collections.abc import Callable, Iterator

from harness import BenchmarkConfig, Result, measure_seconds
from synthetic import IMAGE_COUNTS, REGION_COUNT, SHARD_COUNT

from relvqa.datasets.scenes import Relation, Scene
from relvqa.graphs.scene_graphs import flatten_scene
from relvqa.graphs.symbolic import SymbolicGraph, write_symbolic_graphs
from relvqa.graphs.walks import append_walks, sample_hyperedges
from relvqa.io.files import read_table
from relvqa.settings.han import HanSettings, SceneGraphSettings, WalkSettings

BASELINE_GRAPH_COUNT = 500
NAME_COUNT, ATTRIBUTE_COUNT, PREDICATE_COUNT = 1600, 400, 50


def run_benchmark(config: BenchmarkConfig) -> Iterator[Result]:
    """The large size is one of VQA v2's shards, which is one job's input."""
    graph_count = (
        IMAGE_COUNTS["small"] if config.size == "small" else IMAGE_COUNTS["large"] // SHARD_COUNT
    )
    rng, settings = random.Random(config.seed), HanSettings().get_walk_settings("images")
    graphs = [make_scene_graph(str(index), rng) for index in range(graph_count)]
    config.directory.mkdir(parents=True, exist_ok=True)
    scenes, hypergraphs = (
        config.directory / "scenes.parquet",
        config.directory / "hypergraphs.parquet",
    )
    write_symbolic_graphs(scenes, graphs)
    table = read_table(scenes, "symbolic_graphs")
    baseline_rate = BASELINE_GRAPH_COUNT / measure_min_seconds(
        lambda: [sample_walks(graph, settings, rng) for graph in graphs[:BASELINE_GRAPH_COUNT]]
    )
    functions = {
        "Hyperedge sampling": lambda: append_walks(table, settings),
        "Hyperedge job, including file I/O": lambda: sample_hyperedges(
            scenes, hypergraphs, settings
        ),
    }
    for name, function in functions.items():
        yield Result(
            name,
            graph_count / measure_min_seconds(function),
            "graphs/s",
            "a Python loop of walks",
            baseline_rate,
        )


def measure_min_seconds(function: Callable[[], object]) -> float:
    """Return the best of five runs, since a single short run is dominated by scheduling noise."""
    return min(measure_seconds(function) for _ in range(5))


def make_scene_graph(image_id: str, rng: random.Random) -> SymbolicGraph:
    """Stay within the default limits of a predicted graph: 70 nodes and 77 edges on average."""
    objects = range(rng.randint(10, REGION_COUNT))
    corners = [(rng.uniform(0, 500), rng.uniform(0, 300)) for _ in objects]
    relation_count = rng.randint(len(objects) // 2, SceneGraphSettings().max_relations)
    scene = Scene(
        image_id,
        (640, 480),
        [f"object {rng.randrange(NAME_COUNT)}" for _ in objects],
        [(x, y, x + rng.uniform(9, 140), y + rng.uniform(9, 180)) for x, y in corners],
        [[f"attribute {rng.randrange(ATTRIBUTE_COUNT)}"] * (rng.random() < 0.7) for _ in objects],
        [
            Relation(subject, f"predicate {rng.randrange(PREDICATE_COUNT)}", target)
            for subject, target in (rng.sample(objects, 2) for _ in range(relation_count))
        ],
    )
    return flatten_scene(scene, objects)


def sample_walks(
    graph: SymbolicGraph, settings: WalkSettings, rng: random.Random
) -> Counter[tuple]:
    """Sample the same distribution step by step, with weights precomputed for each graph."""
    nodes = range(len(graph.symbols))
    neighbors: list[set[int]] = [set() for _ in nodes]
    for source, target in zip(graph.sources, graph.targets, strict=True):
        neighbors[source].add(target)
    start_weights = [len(adjacent) + settings.start_epsilon for adjacent in neighbors]
    transition_weights = [[settings.epsilon] * len(nodes) for _ in nodes]
    for weights, adjacent in zip(transition_weights, neighbors, strict=True):
        for node in adjacent:
            weights[node] = (1 - settings.epsilon) / len(adjacent)
    walks: Counter[tuple] = Counter()
    for _ in range(settings.count):
        path = rng.choices(nodes, start_weights)
        while len(path) <= settings.steps and neighbors[path[-1]]:
            path += rng.choices(nodes, transition_weights[path[-1]])
        walks[tuple(path)] += 1
    return walks
