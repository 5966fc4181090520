"""Dependency trees of questions, from spaCy. An edge runs from a head to its dependent."""

import logging
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from relvqa.datasets.partitioning import get_shard_index
from relvqa.datasets.vocabulary import (
    MAX_QUESTION_LENGTH,
    TOKENIZER_VERSION,
    TokenizerVersion,
    insert_spaces,
    normalize_text,
)
from relvqa.datasets.word_vectors import load_spacy
from relvqa.graphs.symbolic import WORD, SymbolicGraph, write_symbolic_graphs
from relvqa.io.files import read_table
from relvqa.runtime.progress import track_progress

if TYPE_CHECKING:
    from spacy.language import Language
    from spacy.tokens import Doc

log = logging.getLogger(__name__)

MAX_WORD_COUNT = 64  # later words are ignored
SEGMENTING_LANGUAGES = {"ja", "th", "zh"}  # their spaCy tokenizers need no spaces


def parse_questions(
    questions: Path,
    graphs: Path,
    shard_index: int,
    shard_count: int,
    spacy_model: str,
    existing_parses: Path | None = None,
) -> None:
    """Parse one shard of the distinct questions, reusing those in `existing_parses`."""
    texts = read_table(questions, "questions", ["question"])["question"].unique().to_pylist()
    shard_texts = {text for text in texts if get_shard_index(text, shard_count) == shard_index}
    rows = read_table(existing_parses, "symbolic_graphs").to_pylist() if existing_parses else []
    trees = [msgspec.convert(row, SymbolicGraph) for row in rows if row["id"] in shard_texts]
    unparsed_texts = sorted(shard_texts - {tree.id for tree in trees})
    log.info("Parsing %d of %d distinct questions.", len(unparsed_texts), len(shard_texts))
    if unparsed_texts:
        trees += track_progress(
            build_dependency_trees(load_parser(spacy_model), unparsed_texts),
            "questions",
            len(unparsed_texts),
        )
    write_symbolic_graphs(graphs, trees)


def load_parser(spacy_model: str) -> "Language":
    return load_spacy(spacy_model, "tok2vec", "parser")


def build_dependency_trees(
    parser: "Language", questions: list[str], version: TokenizerVersion = TOKENIZER_VERSION
) -> Iterator[SymbolicGraph]:
    texts = (normalize_text(text[:MAX_QUESTION_LENGTH]) for text in questions)
    if version > 1 and parser.lang not in SEGMENTING_LANGUAGES:
        texts = (insert_spaces(text) for text in texts)
    return map(build_dependency_tree, questions, parser.pipe(texts))


def build_dependency_tree(question: str, parse: "Doc") -> SymbolicGraph:
    """Nodes are the words in their order, without punctuation."""
    tree = SymbolicGraph(question)
    words = list(islice((token for token in parse if not token.is_punct), MAX_WORD_COUNT))
    nodes = {word.i: tree.add_node(word.lower_, WORD) for word in words}
    for word in words:
        if head := next((token for token in word.ancestors if token.i in nodes), None):
            tree.add_edge(nodes[head.i], nodes[word.i])
    return tree
