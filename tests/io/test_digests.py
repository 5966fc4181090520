import hashlib
import shutil
from pathlib import Path
from unittest import mock

import pytest

from relvqa.io.digests import digest_path


def test_directory_digest_depends_on_content_and_reads_only_changed_files():
    directory = Path("directory")
    directory.mkdir()
    for name in "abc":
        (directory / name).write_text(name)
    original_digest = digest_path(directory)
    assert digest_path(shutil.copytree(directory, Path("copy"))) == original_digest
    with mock.patch("hashlib.file_digest", wraps=hashlib.file_digest) as file_digest:
        assert (digest_path(directory), file_digest.call_count) == (original_digest, 0)
        (directory / "a").write_text("longer")
        assert digest_path(directory) != original_digest
        assert file_digest.call_count == 1
    (directory / "a").write_text("a")
    assert digest_path(directory) == original_digest
    (directory / "b").unlink()
    assert digest_path(directory) != original_digest


@pytest.mark.parametrize("content", [b"", b'{"a": ["1', b"\0\xff", b"[]"])
def test_corrupt_digest_cache_is_discarded_once(content, caplog):
    path = Path("file")
    path.write_text("a")
    expected = digest_path(path)
    for cache_path in Path("work/digests").iterdir():
        cache_path.write_bytes(content)
    assert digest_path(path) == expected
    assert "Discarding the damaged digest cache work/digests/" in caplog.text
    caplog.clear()
    assert (digest_path(path), caplog.text) == (expected, "")
