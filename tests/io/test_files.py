import json
import random
import tempfile
import tracemalloc
import zipfile
from pathlib import Path

import msgspec
import pytest

from relvqa.errors import InputError
from relvqa.io import files
from relvqa.io.files import read_json, read_records, read_text, stream_list

PATH = Path("file.json")


class Note(msgspec.Struct):
    texts: list[str]


@pytest.mark.parametrize("is_zipped", [False, True])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
def test_records_are_decoded_across_chunk_boundaries(encoding, is_zipped, monkeypatch):
    monkeypatch.setattr(files, "CHUNK_BYTES", 5)
    rng = random.Random(0)
    texts = ["".join(rng.choices('a{}[],"\\é猫😀', k=8)) for _ in range(20)]
    records = {text: {"texts": [text], "other": {text: 1}} for text in texts}

    def write_file(value):
        PATH.write_text(json.dumps(value, ensure_ascii=False), encoding)
        with zipfile.ZipFile("file.zip", "w") as archive:
            archive.write(PATH)
        return Path("file.zip") if is_zipped else PATH

    expected = {text: Note([text]) for text in texts}
    assert read_records(write_file(records), Note) == expected
    for document in [*records.values()], {"notes": [*records.values()]}:
        assert list(stream_list(write_file(document), Note, "notes")) == [*expected.values()]


@pytest.mark.parametrize(
    "text", ["", '[{"texts": []}', '[{"texts": []}, {}]', '[{"texts": ["a", 1]}]', "[1]", "{}"]
)
def test_stream_list_and_read_json_raise_the_same_error(text):
    PATH.write_text(text)
    with pytest.raises(InputError) as buffered:
        read_json(PATH, list[Note])
    with pytest.raises(InputError) as streamed:
        list(stream_list(PATH, Note))
    assert str(streamed.value) == str(buffered.value)


def test_duplicate_key_is_detected_when_escaped():
    PATH.write_text('{"a": 1, "\\u0061": 2}')
    with pytest.raises(InputError, match="record a appears more than once"):
        read_records(PATH, int)


@pytest.mark.parametrize("suffix", [b"\xe9 more", b"\xc3"])
def test_invalid_utf8_reports_the_byte_offset(suffix, monkeypatch):
    monkeypatch.setattr(files, "CHUNK_BYTES", 4)
    PATH.write_bytes(b"\xef\xbb\xbf12345678" + suffix)
    with pytest.raises(InputError, match=r"is not UTF-8 text: .* at byte 11\."):
        read_text(PATH)


def test_unwritable_temporary_directory_is_reported(monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", "missing")
    PATH.write_text("{}")
    with pytest.raises(InputError, match=r"Cannot unpack file\.json in missing: .* TMPDIR"):
        read_records(PATH, int)


def test_streaming_does_not_load_the_file_into_memory():
    PATH.write_text(json.dumps([{"texts": ["a" * 100_000]}] * 300))
    tracemalloc.start()
    record_count = sum(1 for _ in stream_list(PATH, Note))
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert record_count == 300
    assert peak_bytes < PATH.stat().st_size / 4
