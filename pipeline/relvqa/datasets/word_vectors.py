"""Load the spaCy model and pretrained word vectors. An unknown word gets a zero vector."""

import hashlib
import io
from pathlib import Path
from typing import Any

import numpy as np

from relvqa.errors import InputError
from relvqa.io.archives import open_binary
from relvqa.runtime.optional_packages import require_package


def load_spacy(model: str, *components: str) -> Any:
    """Load `model` with only the listed `components`, and with memory-mapped vectors."""
    require_package("spacy", model)
    import spacy

    # Both are slow to load: the string store only maps hashes to text, and few vectors are read.
    skipped_data = ["strings", "vectors"]
    unused_components = {*spacy.info(model)["components"]} - {*components}
    language = spacy.load(model, exclude=[*unused_components, *skipped_data])
    if (path := language.path / "vocab/vectors").exists():
        language.vocab.vectors.from_disk(path.parent, exclude=skipped_data)
        language.vocab.vectors.data = np.load(path, mmap_mode="r")
    return language


def load_word_vectors(
    words: list[str], spacy_model: str, glove: Path | None
) -> tuple[np.ndarray, str]:
    """Return the vectors and a source identifier; different sources are incompatible."""
    if glove:
        with open_binary(glove) as file:  # the digest is the same zipped or extracted
            digest = hashlib.file_digest(file, "sha256").hexdigest()  # type: ignore[call-overload]
        return read_glove_vectors(glove, words), f"GloVe file {digest[:12]}"
    return get_spacy_vectors(load_spacy(spacy_model), spacy_model, words)


def get_spacy_vectors(language: Any, name: str, words: list[str]) -> tuple[np.ndarray, str]:
    if not (width := language.vocab.vectors_length):
        raise InputError(f"The spaCy model {name} has no word vectors. Try en_core_web_lg.")
    vectors = np.array([*map(language.vocab.get_vector, words)], np.float32).reshape(-1, width)
    return vectors, f"{name} {language.meta['version']}"


def read_glove_vectors(path: Path, words: list[str]) -> np.ndarray:
    """Read one word and its vector per line, after an optional word2vec header."""
    vectors_by_word: dict[str, np.ndarray] = {}
    required_words, width = set(words), 0
    with open_binary(path) as file:
        for line_number, line in enumerate(io.TextIOWrapper(file, "utf-8-sig", "replace"), 1):
            tokens = line.split(maxsplit=1)
            if not tokens or (width and tokens[0] not in required_words):
                continue
            word, *values = line.split()
            if not width and len(values) == 1 and (word + values[0]).isdigit():
                continue
            width = width or len(values)
            # glove.840B has a few entries of several words, such as "at name@domain.com".
            if len(values) > width and not _is_number(values[0]):
                continue
            if not values or len(values) != width or not all(map(_is_number, values)):
                expected = f"{width} numbers" if width else "a vector"
                raise InputError(f"{path}, line {line_number}: expected a word and {expected}.")
            vectors_by_word.setdefault(word, np.array(values, np.float32))
    if not required_words & vectors_by_word.keys():
        raise InputError(f"{path} has no vector for any word in the questions.")
    return np.stack([vectors_by_word.get(word, np.zeros(width, np.float32)) for word in words])


def _is_number(text: str) -> bool:
    try:
        return abs(float(text)) < 1e38
    except ValueError:
        return False
