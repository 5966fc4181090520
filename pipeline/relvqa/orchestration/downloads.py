"""Downloads one file with curl: `python -m relvqa.orchestration.downloads URL FILE`."""

import re
import shutil
import subprocess
import sys
import time
import zipfile
from collections.abc import Iterator
from pathlib import Path

from relvqa.errors import InputError
from relvqa.io.archives import ZIP_ERRORS, find_unsupported_feature
from relvqa.io.digests import digest_file, digest_value
from relvqa.io.download_catalog import detect_placeholder
from relvqa.runtime.error_reporting import exit_with_parent, report_errors
from relvqa.runtime.progress import track_progress

CURL = ["curl", "--fail", "--location", "--silent", "--show-error", "--connect-timeout", "30"]
IDLE_TIMEOUT_OPTIONS = ["--speed-limit", "1", "--speed-time", "120"]
INTERRUPTED_EXIT_CODES, RANGE_ERROR_EXIT_CODE = {18, 28, 56}, 33
MEGABYTE = 10**6


def check_download_sizes(urls: dict[Path, str]) -> str:
    """Return a summary of the sizes. Raise InputError for a dead URL or too little disk space."""
    sizes = {path: _fetch_size(url) for path, url in urls.items()}
    remaining = {
        path: max(0, size - _get_partial_size(path, urls[path])) for path, size in sizes.items()
    }
    parents = {path: next(filter(Path.exists, path.absolute().parents)) for path in remaining}
    for directory in {*parents.values()}:
        device, free_bytes = directory.stat().st_dev, shutil.disk_usage(directory).free
        required_bytes = sum(
            size for path, size in remaining.items() if parents[path].stat().st_dev == device
        )
        if required_bytes > free_bytes:
            raise InputError(
                f"The downloads need {_format_size(required_bytes)}, "
                f"but {directory} has {_format_size(free_bytes)} free."
            )
    summary = f"The downloads need {_format_size(sum(remaining.values()))} of disk space:"
    lines = (
        f"  {path}: {_format_size(size) if size else 'unknown size'}"
        for path, size in sizes.items()
    )
    return "\n".join([summary, *lines])


def download_file(url: str, path: Path) -> None:
    """Resume any partial download. `path` is created only once it is complete and verified."""
    partial_path, size = _get_partial_path(path, url), _fetch_size(url)
    path.parent.mkdir(parents=True, exist_ok=True)
    command = [*CURL, *IDLE_TIMEOUT_OPTIONS, "--continue-at", "-", "--output", str(partial_path)]
    while not size or _get_partial_size(path, url) != size:
        offset = _get_partial_size(path, url)
        with subprocess.Popen(
            [*command, url], stderr=subprocess.PIPE, text=True, preexec_fn=exit_with_parent
        ) as curl:
            megabytes = _poll_megabytes(curl, partial_path, offset)
            for _ in track_progress(megabytes, "MB", size // MEGABYTE, offset // MEGABYTE):
                pass
            cause = curl.communicate()[1].strip()
        if not curl.returncode:
            break
        has_progressed = _get_partial_size(path, url) > offset
        if curl.returncode == RANGE_ERROR_EXIT_CODE and offset:
            partial_path.unlink()
        elif curl.returncode not in INTERRUPTED_EXIT_CODES or not has_progressed:
            raise _create_download_error(url, cause)
    _verify_download(partial_path, url, path)
    partial_path.replace(path)


def _verify_download(partial_path: Path, url: str, path: Path) -> None:
    """No checksums are published, so check the format, and record the first download's digest."""
    with partial_path.open("rb") as file:
        placeholder = detect_placeholder(file.read(512))
    digest = digest_file(partial_path)
    checksum_path = path.with_name(f"{path.name}.sha256")
    if placeholder or not partial_path.stat().st_size:
        description = f"{placeholder}, not the file" if placeholder else "an empty file"
    elif path.suffix == ".zip" and not _is_valid_zip(partial_path):
        description = "a damaged archive"
    elif checksum_path.exists() and digest not in checksum_path.read_text():
        description = f"a file whose SHA-256 has changed; to accept it, delete {checksum_path}"
    else:
        checksum_path.write_text(f"{digest}  {path.name}\n")
        return
    partial_path.unlink()
    raise InputError(f"{url} returned {description}.")


def _is_valid_zip(path: Path) -> bool:
    """Check the CRC of each readable member. The user can extract the others with another tool."""
    try:
        with zipfile.ZipFile(path) as archive:
            for member in archive.infolist():
                if not find_unsupported_feature(member):
                    with archive.open(member) as file:
                        while file.read(MEGABYTE):
                            pass
    except ZIP_ERRORS:
        return False
    return True


def _poll_megabytes(curl: subprocess.Popen[str], partial_path: Path, offset: int) -> Iterator[int]:
    """Yield once for each megabyte that curl writes after `offset`."""
    previous_count = offset // MEGABYTE
    while curl.poll() is None:
        time.sleep(0.1)
        count = partial_path.stat().st_size // MEGABYTE if partial_path.exists() else 0
        yield from range(previous_count, count)
        previous_count = count


def _fetch_size(url: str) -> int:
    """Return the Content-Length of `url`, or 0 if the server does not send one."""
    # Headers are parsed here because --write-out has %header{} only from curl 7.84.
    command = [*CURL, "--head", "--no-fail", "--write-out", "%{response_code}", url]
    result = subprocess.run(command, capture_output=True, text=True, errors="replace")
    responses, _, status = result.stdout.rpartition("\n")
    if result.returncode or status in ("404", "410"):
        raise _create_download_error(url, result.stderr.strip() or f"HTTP status {status}")
    final_headers = responses.strip().rpartition("\n\n")[2]  # redirects come first
    match = re.search(r"(?im)^content-length:\s*(\d+)", final_headers)
    return int(match[1]) if match and status == "200" else 0  # some servers reject only HEAD


def _create_download_error(url: str, cause: str) -> InputError:
    return InputError(f"Cannot download {url}: {cause}. Set another URL in download.addresses.")


def _get_partial_path(path: Path, url: str) -> Path:
    return path.with_name(f".{path.name}.{digest_value(url)[:8]}.partial")


def _get_partial_size(path: Path, url: str) -> int:
    partial_path = _get_partial_path(path, url)
    return partial_path.stat().st_size if partial_path.exists() else 0


def _format_size(byte_count: int) -> str:
    if byte_count >= 10**9:
        return f"{byte_count / 10**9:.1f} GB"
    return f"{byte_count / MEGABYTE:.1f} MB"


if __name__ == "__main__":
    exit_with_parent()
    with report_errors():
        download_file(sys.argv[1], Path(sys.argv[2]))
