"""Question tokenization, and a model's word and answer vocabularies."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from itertools import batched
from pathlib import Path
from typing import Literal, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import regex

from relvqa.io.files import CHUNK_ROWS, read_document, write_document

PADDING_INDEX, UNKNOWN_INDEX = 0, 1
SPECIAL_TOKENS = ["<padding>", "<unknown>"]
MAX_QUESTION_LENGTH = 1000  # in characters
# Version 1 drops combining marks and splits only at spaces and punctuation. Stored models need it.
TokenizerVersion = Literal[1, 2]
TOKENIZER_VERSION: TokenizerVersion = 2
# Unlike that of `re`, the \w of `regex` includes combining marks. A word cannot start with one.
LETTER_RUN = r"[\p{L}\p{N}_][\w\p{N}]*"
EMOJI = r"(?=\p{Emoji_Presentation}|\p{Extended_Pictographic}\uFE0F)\X"
# GloVe and spaCy both have vectors for "'s" and "n't" as words of their own.
CLITIC = r"n't\b|'(?:s|re|ve|ll|d|m)\b"
RUN_PATTERNS: dict[TokenizerVersion, re.Pattern[str] | regex.Pattern[str]] = {
    1: re.compile(rf"\w+?(?=n't\b)|{CLITIC}|\w+"),
    2: regex.compile(rf"{LETTER_RUN}?(?=n't\b)|{CLITIC}|{LETTER_RUN}|{EMOJI}"),
}
# Letters of scripts written without spaces: Han, kana, Thai, Lao, Khmer, Myanmar and others.
UNSPACED_LETTER = regex.compile(r"[[\p{Word_Break=Other}\p{Word_Break=Katakana}]&&\p{L}]", regex.V1)
UNSPACED_TOKENS_PER_WORD = 4  # generous for Chinese, and enough for Thai's graphemes
WORD_BOUNDARY = regex.compile(r"\b", regex.WORD)  # as defined by Unicode's UAX #29


def normalize_text(text: str) -> str:
    normalized = unicodedata.normalize("NFKC", text).replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
    return " ".join(normalized.split())


def split_words(text: str, version: TokenizerVersion = TOKENIZER_VERSION) -> list[str]:
    runs = split_runs(text, version)
    return runs if version == 1 else [word for run in runs for word in segment_run(run)]


def split_runs(text: str, version: TokenizerVersion) -> list[str]:
    """Split at spaces, punctuation and English clitics, and convert to lower case."""
    return RUN_PATTERNS[version].findall(normalize_text(text).lower())


def segment_run(run: str) -> list[str]:
    """Split a run in an unspaced script into graphemes, keeping katakana and Latin words whole."""
    return [*filter(None, WORD_BOUNDARY.split(run))] if UNSPACED_LETTER.search(run) else [run]


def insert_spaces(text: str) -> str:
    """Separate the tokens of unspaced scripts, for a tokenizer that splits at spaces."""

    def separate_tokens(run: regex.Match[str]) -> str:
        return f" {' '.join(segment_run(run[0]))} " if UNSPACED_LETTER.search(run[0]) else run[0]

    return " ".join(regex.sub(LETTER_RUN, separate_tokens, text).split())


def split_texts(
    texts: pa.Array, version: TokenizerVersion = TOKENIZER_VERSION
) -> tuple[np.ndarray, pa.Array]:
    """Vectorized `split_words`: return each word's index into `texts`, and the words.

    No word spans a space, so each distinct space-delimited fragment is tokenized only once.
    """
    split_fragments = pc.ascii_split_whitespace(texts)
    fragments = split_fragments.flatten().dictionary_encode()
    tokenized = (split_words(fragment, version) for fragment in fragments.dictionary.to_pylist())
    words_by_fragment = pa.array(tokenized, pa.list_(pa.string()))
    words = words_by_fragment.take(fragments.indices)
    rows_W = split_fragments.value_parent_indices().take(words.value_parent_indices())
    return rows_W.to_numpy(), words.flatten()


def find_question_error(question: str) -> str | None:
    """Return why `question` is invalid, as the predicate of an error message, or None."""
    if len(question) > MAX_QUESTION_LENGTH:
        return f"is longer than {MAX_QUESTION_LENGTH} characters"
    if question.encode(errors="replace").decode() != question:
        return "is not UTF-8 text"
    return None if split_runs(question, TOKENIZER_VERSION) else "has no words"


def estimate_tokens_per_word(token_counts: Counter[str]) -> int:
    """Return the factor that keeps `max_words` a word limit when tokens are graphemes."""
    unspaced_count = sum(
        count for token, count in token_counts.items() if UNSPACED_LETTER.match(token)
    )
    unspaced_fraction = unspaced_count / max(1, token_counts.total())
    return round(1 + (UNSPACED_TOKENS_PER_WORD - 1) * unspaced_fraction)


def sort_by_frequency(items: Iterable[str], min_count: int = 1) -> list[str]:
    """Return the distinct `items` (or a Counter's keys) by descending count, then by value."""
    ranked = sorted((-count, item) for item, count in Counter(items).items() if count >= min_count)
    return [item for _, item in ranked]


@dataclass(frozen=True)
class Vocabulary:
    words: list[str]
    answers: list[str]
    tokenizer_version: TokenizerVersion = 1  # older vocabularies and model cards omit this key
    tokens_per_word: int = 1  # above 1 if the training questions are in an unspaced script

    @classmethod
    def load(cls, path: Path) -> Self:
        document = read_document(path, "vocabulary")
        return cls(**{key: document[key] for key in cls.__match_args__ if key in document})

    def save(self, path: Path) -> None:
        write_document(path, "vocabulary", **asdict(self))

    def split_words(self, text: str) -> list[str]:
        """Tokenize `text` as the training questions were tokenized."""
        return split_words(text, self.tokenizer_version)

    def get_token_limit(self, max_words: int) -> int:
        return max_words * self.tokens_per_word

    def encode(self, questions: Sequence[str], max_words: int) -> np.ndarray:
        """Return padded word indices, one row per question. An empty question is UNKNOWN_INDEX."""
        vocabulary_words = pa.array(self.words)
        token_limit = self.get_token_limit(max_words)
        tokens_QT = np.full((len(questions), token_limit), PADDING_INDEX, np.int32)
        tokens_QT[:, 0] = UNKNOWN_INDEX
        for chunk_index, chunk in enumerate(batched(questions, CHUNK_ROWS)):
            # Arrow rejects lone surrogates, which command-line arguments may contain.
            texts = [text.encode(errors="replace") for text in chunk]
            rows_W, words = split_texts(pa.array(texts, pa.string()), self.tokenizer_version)
            positions_W = np.arange(len(rows_W)) - rows_W.searchsorted(rows_W)
            word_ids_W = pc.index_in(words, vocabulary_words).fill_null(UNKNOWN_INDEX).to_numpy()
            is_kept_W = positions_W < token_limit
            tokens_QT[chunk_index * CHUNK_ROWS + rows_W[is_kept_W], positions_W[is_kept_W]] = (
                word_ids_W[is_kept_W]
            )
        return tokens_QT
