from pathlib import Path

import pytest

from relvqa.graphs.store import Lexicon
from relvqa.inference.manifest import StageSettings
from relvqa.inference.preprocessing import Preprocessor
from relvqa.io.files import write_document


@pytest.mark.parametrize(
    ("stored", "expected"), [({}, ["", "红门"]), ({"tokenizer_version": 2}, ["", "红", "门"])]
)
def test_an_export_parses_with_the_tokenizer_of_its_members(stored, expected):
    Path("members/han").mkdir(parents=True)
    vocabulary = {"words": [], "answers": [], **stored}
    write_document(Path("members/han/model.json"), "model", vocabulary=vocabulary)
    Preprocessor(Path(), StageSettings(spacy_model="en_core_web_lg"), "").process_questions(
        ["红门"], Path()
    )
    assert Lexicon(Path("lexicon")).symbols.to_pylist() == expected
