"""Check that question ids are unique within a file and match between files."""

from collections.abc import Iterable
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from relvqa.errors import InputError

Id = str | int  # a question or image id, as typed in a user's JSON file


def index_by_question_id[T](records: Iterable[tuple[str, T]], path: Path) -> dict[str, T]:
    records_by_id: dict[str, T] = {}
    for question_id, record in records:
        if question_id in records_by_id:
            raise InputError(f"{path}: question {question_id} appears more than once.")
        records_by_id[question_id] = record
    return records_by_id


def check_ids_covered(
    ids: Iterable[str], path: Path, other_ids: Iterable[str], other_path: Path
) -> None:
    """Raise InputError unless `other_ids` contains all of `ids`."""
    if missing_ids := set(ids).difference(other_ids):
        raise InputError(
            f"{other_path} lacks {len(missing_ids)} of the questions in {path}, "
            f"such as {min(missing_ids)}."
        )


def check_unique_ids(ids: pa.ChunkedArray, path: Path) -> None:
    if len(ids.unique()) < len(ids):
        index_by_question_id(((question_id, None) for question_id in ids.to_pylist()), path)


def find_matching_rows(
    ids: pa.ChunkedArray, path: Path, other_ids: pa.ChunkedArray, other_path: Path
) -> pa.ChunkedArray:
    """Return the index in `other_ids` of each of the unique `ids`; the sets must be equal."""
    rows = pc.index_in(ids, other_ids)
    if rows.null_count or len(ids) != len(other_ids):  # convert to Python only on failure
        check_unique_ids(other_ids, other_path)
        check_ids_covered(ids.to_pylist(), path, other_ids.to_pylist(), other_path)
        check_ids_covered(other_ids.to_pylist(), other_path, ids.to_pylist(), path)
    return rows
