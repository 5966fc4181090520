"""Embeds the words and answers of a split with the image-text encoder."""

import logging
from collections.abc import Iterable
from itertools import batched
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa
import torch
from torch import Tensor

from relvqa.datasets.vocabulary import Vocabulary, split_texts
from relvqa.graphs.word_store import read_vectors
from relvqa.io.files import read_batches, write_table
from relvqa.runtime.progress import track_progress

if TYPE_CHECKING:
    from relvqa.regions.image_text import TextEncoder

BATCH_SIZE = 16

log = logging.getLogger(__name__)


def encode_words(
    questions: list[Path],
    vocabulary: Path,
    detector: Path,
    words: Path,
    existing_words: Path | None = None,
) -> None:
    """Strings in `existing_words`, the training split's output, are not encoded again."""
    from relvqa.regions.image_text import TextEncoder  # transformers is slow to import

    loaded_vocabulary = Vocabulary.load(vocabulary)
    strings = {*loaded_vocabulary.answers}
    for path in questions:
        for batch in read_batches(path, "questions", ["question"]):
            _, tokens = split_texts(batch["question"], loaded_vocabulary.tokenizer_version)
            strings.update(tokens.unique().to_pylist())
    cache = dict(zip(*read_vectors(existing_words), strict=True)) if existing_words else {}
    log.info("Encoding %d of %d strings.", len(strings - cache.keys()), len(strings))
    write_words(words, strings, TextEncoder(detector), cache)


def write_words(
    path: Path, strings: Iterable[str], encoder: "TextEncoder", cache: dict[str, Tensor]
) -> None:
    """Write the vectors of `strings` and of the padding string, and add new ones to `cache`."""
    symbols = sorted({"", *strings})
    batches = list(batched((symbol for symbol in symbols if symbol not in cache), BATCH_SIZE))
    for batch in track_progress(batches, "batches", len(batches)):
        cache.update(zip(batch, encoder.encode_strings(batch), strict=True))
    vectors_SE = torch.stack([cache[symbol] for symbol in symbols]).numpy()
    column = pa.FixedSizeListArray.from_arrays(vectors_SE.ravel(), vectors_SE.shape[1])
    table = pa.table({"symbol": symbols, "vector": column})
    write_table(path, table, "lexicon", source=encoder.source)
