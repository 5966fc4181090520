"""Read user text and JSON files, and read and write versioned JSON and Parquet files."""

import codecs
import json
import mmap
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from itertools import accumulate, chain
from pathlib import Path
from typing import Annotated, Any

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq

from relvqa.errors import InputError
from relvqa.io.archives import open_binary

FORMAT_VERSIONS = {
    "answers": 2,
    "bad_images": 1,
    "detector": 1,
    "examples": 1,
    "export": 2,
    "graphs": 1,
    "images": 1,
    "lexicon": 2,
    "model": 2,
    "objects": 1,
    "predictions": 1,
    "prior": 2,
    "questions": 1,
    "regions": 1,
    "relation_classifier": 1,
    "result": 1,
    "scenes": 1,
    "symbolic_graphs": 1,
    "vocabulary": 2,
}
CHUNK_BYTES, CHUNK_ROWS = 2**20, 50_000
RawRecordList = Annotated[list[msgspec.Raw], msgspec.Meta(min_length=1)]


def build_header(format_name: str, /, **details: Any) -> dict[str, Any]:
    """Return the header of a stored artifact: its format name, version and `details`."""
    return {"format": format_name, "version": FORMAT_VERSIONS[format_name], **details}


def parse_header(text: str | bytes, format_name: str, path: Path) -> dict[str, Any]:
    header = json.loads(text)
    if header.get("format") != format_name:
        raise InputError(f"{path} is not a relvqa {format_name} file.")
    if header["version"] > FORMAT_VERSIONS[format_name]:  # each reader migrates the older versions
        raise InputError(
            f"{path} has {format_name} format {header['version']}, but this relvqa reads "
            f"format {FORMAT_VERSIONS[format_name]}. Upgrade relvqa."
        )
    return header


def write_document(path: Path, format_name: str, /, **details: Any) -> None:
    path.write_text(json.dumps(build_header(format_name, **details), indent=2) + "\n")


def read_document(path: Path, format_name: str) -> dict[str, Any]:
    return parse_header(path.read_bytes(), format_name, path)


def attach_header(schema: pa.Schema, format_name: str, **details: Any) -> pa.Schema:
    return schema.with_metadata({"relvqa": json.dumps(build_header(format_name, **details))})


def write_table(path: Path, table: pa.Table, format_name: str, **details: Any) -> None:
    write_batches(path, [table], format_name, **details)


def write_batches(path: Path, chunks: Iterable[pa.Table], format_name: str, **details: Any) -> None:
    """Stream one or more `chunks` into a single Parquet table."""
    chunks = iter(chunks)
    first = next(chunks)
    schema = attach_header(first.schema, format_name, **details)
    with pq.ParquetWriter(path, schema, compression="zstd") as writer:
        for chunk in chain([first], chunks):
            writer.write_table(chunk.cast(schema))


def read_table_header(path: Path, format_name: str) -> dict[str, Any]:
    metadata: Mapping[bytes, bytes] = pq.read_schema(path).metadata or {}
    return parse_header(metadata.get(b"relvqa", b"{}"), format_name, path)


def read_table(path: Path, format_name: str, columns: list[str] | None = None) -> pa.Table:
    read_table_header(path, format_name)
    return pq.ParquetFile(path).read(columns)


def read_batches(
    path: Path, format_name: str, columns: list[str] | None = None, batch_size: int = CHUNK_ROWS
) -> Iterator[pa.RecordBatch]:
    read_table_header(path, format_name)
    return pq.ParquetFile(path, pre_buffer=False).iter_batches(batch_size, columns=columns)


def read_image_ids(*tables: Path) -> set[str]:
    columns = (pq.ParquetFile(path).read(["image_id"])["image_id"] for path in tables)
    return {image_id for column in columns for image_id in column.unique().to_pylist()}


def group_rows_by_image(table: pa.Table) -> dict[str, pa.Table]:
    sorted_table = table.sort_by("image_id").combine_chunks()
    counts = Counter(sorted_table["image_id"].to_pylist())
    end_offsets = accumulate(counts.values())
    return {
        image_id: sorted_table.slice(end - count, count)
        for (image_id, count), end in zip(counts.items(), end_offsets, strict=True)
    }


def read_text(path: Path) -> str:
    """Read a user's Unicode text file, which may be inside a zip archive."""
    return "".join(_iterate_text_chunks(path))


def read_json[T](path: Path, value_type: type[T]) -> T:
    """Read a user's JSON file, keeping only the fields that `value_type` declares."""
    return _decode(read_text(path), value_type, path)


def read_records[T](path: Path, record_type: type[T]) -> dict[str, T]:
    return dict(stream_records(path, record_type))


def stream_records[T](
    path: Path, record_type: type[T], is_sorted: bool = False
) -> Iterator[tuple[str, T]]:
    """Yield each key and record of a JSON object; errors name the invalid or duplicate key."""
    text, decoder = _map_as_utf8(path), msgspec.json.Decoder(record_type, strict=False)
    _check_unique_keys(text, path)
    records = _decode(text, dict[str, msgspec.Raw], path)
    for record_id in sorted(records) if is_sorted else records:
        try:
            yield record_id, decoder.decode(records[record_id])
        except msgspec.DecodeError as error:
            raise InputError(f"{path}, record {record_id}: {error}") from None


def stream_list[T](path: Path, record_type: type[T], field: str | None = None) -> Iterator[T]:
    """Yield the records of a JSON array, either at the top level or in the object's `field`."""
    container_type = (
        msgspec.defstruct("File", [(field, RawRecordList)]) | RawRecordList
        if field
        else RawRecordList
    )
    records = _decode(_map_as_utf8(path), container_type, path)
    list_path, decoder = "$", msgspec.json.Decoder(record_type, strict=False)
    if field and not isinstance(records, list):
        list_path, records = f"$.{field}", getattr(records, field)
    for index, record in enumerate(records):
        try:
            yield decoder.decode(record)
        except msgspec.DecodeError as error:
            cause, _, field_path = str(error).partition(" - at `$")
            json_path = f"{list_path}[{index}]{field_path.removesuffix('`')}"
            raise InputError(f"{path}: {cause} - at `{json_path}`") from None


def _iterate_text_chunks(path: Path) -> Iterator[str]:
    with open_binary(path) as file:
        data = file.read(CHUNK_BYTES)
        decoder = codecs.getincrementaldecoder(json.detect_encoding(data))()
        try:
            while data:
                yield decoder.decode(data)
                data = file.read(CHUNK_BYTES)
            yield decoder.decode(b"", final=True)
        except UnicodeDecodeError as error:
            byte_offset = file.tell() - len(error.object) + error.start
            raise InputError(
                f"{path} is not UTF-8 text: {error.reason} at byte {byte_offset}."
            ) from None


def _map_as_utf8(path: Path) -> mmap.mmap:
    """Transcode `path` to a memory-mapped UTF-8 temporary file, to keep it off the heap."""
    try:
        with tempfile.TemporaryFile() as temporary_file:
            temporary_file.writelines(map(str.encode, _iterate_text_chunks(path)))
            temporary_file.write(b"\n")  # an empty file cannot be mapped
            temporary_file.flush()
            return mmap.mmap(temporary_file.fileno(), 0, access=mmap.ACCESS_READ)
    except OSError as error:
        raise InputError(
            f"Cannot unpack {path} in {tempfile.gettempdir()}: {error}. Change TMPDIR."
        ) from None


def _check_unique_keys(text: mmap.mmap, path: Path) -> None:
    """Reject duplicate keys. msgspec keeps the last one, but passes each key to `dec_hook`."""

    class Key: ...

    seen_keys: set[str] = set()
    sentinel_key = Key()

    def record_key(_: type, name: str) -> Key:
        if name in seen_keys:
            raise InputError(f"{path}: record {name} appears more than once.")
        seen_keys.add(name)
        return sentinel_key

    _decode(text, dict[Key, msgspec.Raw], path, dec_hook=record_key)


def _decode(text: str | mmap.mmap, value_type: Any, path: Path, **options: Any) -> Any:
    try:
        return msgspec.json.decode(text, type=value_type, strict=False, **options)
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(f"{path}: {error}") from None
