import logging
from pathlib import Path

import pyarrow as pa

from relvqa.graphs.parses import (
    MAX_WORD_COUNT,
    build_dependency_trees,
    load_parser,
    parse_questions,
)
from relvqa.io.files import read_table, write_table

QUESTION = "Is the Man wearing a red hat?"


def run_parser(name, questions, existing_parses=None):
    write_table(Path("questions"), pa.table({"question": questions}), "questions")
    parse_questions(Path("questions"), Path(name), 0, 1, "en_core_web_lg", existing_parses)
    return {row["id"]: row for row in read_table(Path(name), "symbolic_graphs").to_pylist()}


def test_each_distinct_question_is_parsed_once_into_a_tree(caplog):
    caplog.set_level(logging.INFO, "relvqa")
    long_question = "why " * 9999
    trees = run_parser("train", [QUESTION, "?", "", long_question, "猫は?", QUESTION])
    words, sources, targets = (trees[QUESTION][k] for k in ("symbols", "sources", "targets"))
    assert words == ["is", "the", "man", "wearing", "a", "red", "hat"]
    edges = {
        (words[source], words[target]) for source, target in zip(sources, targets, strict=True)
    }
    assert edges >= {("wearing", "hat"), ("hat", "red"), ("man", "the")}
    assert len(set(targets)) == len(targets) == 6
    assert trees[""]["symbols"] == trees["?"]["symbols"] == []
    assert len(trees[long_question]["symbols"]) == MAX_WORD_COUNT

    assert run_parser("val", [QUESTION], Path("train")) == {QUESTION: trees[QUESTION]}
    assert caplog.messages == [
        "Parsing 5 of 5 distinct questions.",
        "Parsing 0 of 1 distinct questions.",
    ]


def test_unspaced_text_has_a_node_for_each_token_except_in_version_1():
    parser, questions = load_parser("en_core_web_lg"), ["红门、在哪\uff1f", "สีแดง?", "বিল কোথায়?"]
    symbols = {
        version: [
            " ".join(tree.symbols) for tree in build_dependency_trees(parser, questions, version)
        ]
        for version in (1, 2)
    }
    assert symbols[1] == ["红门、在哪", "สีแดง", "বিল কোথায়"]
    assert symbols[2] == ["红 门 在 哪", "สี แ ด ง", "বিল কোথায়"]
