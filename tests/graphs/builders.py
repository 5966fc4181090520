"""Small random scenes and questions, processed by the real stages into a store's files."""

from pathlib import Path

from relvqa.datasets.scenes import Relation, Scene
from relvqa.datasets.vocabulary import Vocabulary
from relvqa.graphs.lexicon import embed_symbols
from relvqa.graphs.scene_graphs import flatten_scene
from relvqa.graphs.symbolic import WORD, SymbolicGraph, write_symbolic_graphs
from relvqa.graphs.walks import sample_hyperedges
from relvqa.settings.han import WalkSettings

NAMES = ["cat", "dog", "cup", "hat", "bus", "pen"]
COLORS = ["red", "blue", "green", "pink"]
VOCABULARY = Vocabulary([], [*NAMES, *COLORS])
WORDS = [*NAMES, *COLORS, "on", "near", "color", "what"]
WALK_SETTINGS = WalkSettings(count=12, steps=3, epsilon=0.05, start_epsilon=1.0, seed=0)


def make_random_scene(image_id, random, object_count):
    corners = [(random.uniform(0, 60), random.uniform(0, 60)) for _ in range(object_count)]
    pairs = [(s, o) for s in range(object_count) for o in range(object_count) if s != o]
    scene = Scene(
        image_id,
        (100, 100),
        random.sample(NAMES, object_count),
        [(x, y, x + random.uniform(5, 40), y + random.uniform(5, 40)) for x, y in corners],
        [random.sample(COLORS, 1 + n % 2) for n in range(object_count)],
        [Relation(s, random.choice(["on", "near"]), o) for s, o in pairs if random.random() < 0.3],
    )
    return scene, flatten_scene(scene, range(object_count))


def make_chain_parse(text):
    """Return a parse in which each word is the head of the next."""
    word_count = len(words := text.split())
    return SymbolicGraph(
        text, words, [WORD] * word_count, [*range(word_count - 1)], [*range(1, word_count)]
    )


def write_symbols(scenes, questions, walks=WALK_SETTINGS):
    """Write the files of a SymbolStore, with one-hot word vectors."""
    for name, graphs in ("scenes", scenes), ("parses", map(make_chain_parse, set(questions))):
        write_symbolic_graphs(Path(name), graphs)
        if walks:
            sample_hyperedges(Path(name), Path(name), walks)
    rows = (f"{word} {' '.join(str(int(word == w)) for w in WORDS)}\n" for word in WORDS)
    Path("glove").write_text("".join(rows))
    VOCABULARY.save(Path("vocabulary"))
    files = {"lexicon": Path("lexicon"), "parses": [Path("parses")], "scenes": [Path("scenes")]}
    graphs = files["parses"] + files["scenes"]
    embed_symbols(graphs, Path("vocabulary"), files["lexicon"], "", Path("glove"))
    return files
