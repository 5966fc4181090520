from pathlib import Path

import pytest

from relvqa.datasets.word_vectors import load_word_vectors, read_glove_vectors
from relvqa.errors import InputError


def read_vectors(text):
    Path("glove.txt").write_bytes(text.encode())
    return read_glove_vectors(Path("glove.txt"), ["at", "cat", "absent"]).tolist()


@pytest.mark.parametrize(
    "text",
    [
        "cat 1 2\nat 3 4\n",
        "\ufeffcat 1 2 \r\n\r\nat\t3\t4",
        "3 2\ncat 1 2\nat 3 4\ncat 9 9\n",
        "cat 1 2\nat name@domain.com 9 9\nat 3 4\n",
    ],
)
def test_glove_format_variants_are_read(text):
    assert read_vectors(text) == [[3, 4], [1, 2], [0, 0]]


@pytest.mark.parametrize("line", ["at 3", "at 3 x", "at 3 nan", "at 3 4 5"])
def test_invalid_line_is_reported(line):
    with pytest.raises(InputError, match="line 2: expected a word and 2 numbers"):
        read_vectors(f"cat 1 2\n{line}\n")


def test_file_without_matching_words_is_rejected():
    with pytest.raises(InputError, match="no vector for any word"):
        read_vectors("dog 1 2\n")


def test_spacy_has_vectors_for_real_words_only():
    vectors, source = load_word_vectors(["cat", "<unknown>"], "en_core_web_lg", None)
    assert source.startswith("en_core_web_lg 3.")
    assert vectors.shape == (2, 300)
    assert vectors.any(axis=1).tolist() == [True, False]
    with pytest.raises(InputError, match="not installed"):
        load_word_vectors(["cat"], "en_core_web_none", None)
