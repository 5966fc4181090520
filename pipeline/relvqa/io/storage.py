"""The location of the main checkout, and atomic file writes."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def get_main_checkout() -> Path:
    """Return the main project directory, which has the raw data and work/.

    It differs from the working directory in a queued DVC experiment, which runs in a copy.
    """
    root = Path(os.environ.get("DVC_ROOT", ""))
    return Path() if root.resolve() == Path.cwd() else root


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a hidden temporary path, which replaces `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".{uuid.uuid4().hex}")
    try:
        yield temporary_path
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def write_text_atomically(path: Path, text: str) -> None:
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(text)
