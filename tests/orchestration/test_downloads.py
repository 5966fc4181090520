import hashlib
import io
import random
import shutil
import zipfile
from pathlib import Path
from types import SimpleNamespace

import pytest
from tests.http_server import serve_files

from relvqa.errors import InputError
from relvqa.orchestration.downloads import check_download_sizes, download_file

TARGET = Path("my data/é.zip")


def make_archive(seed=0):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr(zipfile.ZipInfo("a"), random.Random(seed).randbytes(300_000))
    return file.getvalue()


def test_interrupted_download_resumes_within_a_run_and_across_runs():
    with serve_files({"a": make_archive()}, truncate_after=[100_000, 0, 50]) as server:
        url = f"{server.url}/a"
        with pytest.raises(InputError, match="Cannot download"):
            download_file(url, TARGET)
        assert not TARGET.exists()
        assert (
            check_download_sizes({TARGET: url})
            == f"The downloads need 0.2 MB of disk space:\n  {TARGET}: 0.3 MB"
        )
        download_file(url, TARGET)
    assert server.request_offsets == [0, 100_000, 100_000, 100_050]
    assert TARGET.read_bytes() == make_archive()
    assert hashlib.sha256(make_archive()).hexdigest() in Path(f"{TARGET}.sha256").read_text()
    assert len([*TARGET.parent.iterdir()]) == 2


def test_download_restarts_if_the_server_does_not_support_ranges():
    with serve_files({"a": make_archive()}, truncate_after=[100], supports_ranges=False) as server:
        download_file(f"{server.url}/a", TARGET)
    assert TARGET.read_bytes() == make_archive()


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (None, "HTTP status 404. Set another URL in download.addresses"),
        (b"", "an empty file"),
        (b" <!DOCTYPE html><p>For sale", "a web page"),
        (b"\xef\xbb\xbf<!-- moved --><html>", "a web page"),
        (b"version https://git-lfs.github.com/spec/v1\n", "a Git LFS pointer"),
        (make_archive()[:-9], "a damaged archive"),
        (make_archive()[:999] + b"flip" + make_archive()[1003:], "a damaged archive"),
        (make_archive(seed=1), "SHA-256 has changed"),
    ],
    ids=range(8),
)
def test_invalid_download_is_deleted(data, message):
    with serve_files({"good": make_archive(), "bad": data}) as server:
        download_file(f"{server.url}/good", TARGET)
        TARGET.unlink()
        with pytest.raises(InputError, match=message):
            download_file(f"{server.url}/bad", TARGET)
    assert [path.suffix for path in TARGET.parent.iterdir()] == [".sha256"]


def test_insufficient_disk_space_is_reported_before_any_download(monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=500_000))
    with (
        serve_files({"a": make_archive()}) as server,
        pytest.raises(InputError, match=r"need 0\.6 MB"),
    ):
        check_download_sizes(dict.fromkeys([TARGET, Path("other.zip")], f"{server.url}/a"))
    assert not server.request_offsets


def test_archive_with_an_unsupported_method_is_kept_for_manual_extraction():
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr("a", "content")
        archive.getinfo("a").compress_type = 9  # Deflate64
    with serve_files({"a": file.getvalue()}) as server:
        download_file(f"{server.url}/a", TARGET)
    assert TARGET.read_bytes() == file.getvalue()


@pytest.mark.parametrize(
    ("final_header", "expected"),
    [("content-length: 300000", "0.3 MB"), ("Server: caf\\351", "unknown size")],
)
def test_size_comes_from_the_final_response_on_curl_7_81(final_header, expected, monkeypatch):
    """The mock prints a redirect and, like curl before 7.84, does not expand %header{}."""
    redirect = r"HTTP/1.1 302 Found\r\nContent-Length: 900000\r\n\r\n"
    (curl := Path("curl")).write_text(
        f"#!/bin/sh\nprintf '{redirect}HTTP/2 200\\r\\n{final_header}\\r\\n\\r\\n'\n"
        'while [ "$1" != --write-out ]; do shift; done\n'
        "printf %s \"$2\" | sed 's/%{response_code}/200/'\n"
    )
    curl.chmod(0o755)
    monkeypatch.setenv("PATH", str(Path.cwd()), prepend=":")
    assert check_download_sizes({TARGET: "http://127.0.0.1/a"}).endswith(f"{TARGET}: {expected}")
