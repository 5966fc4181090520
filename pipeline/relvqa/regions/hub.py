"""Shared by the region sources that load a model from Hugging Face or from a local directory."""

from pathlib import Path

import transformers

from relvqa.errors import InputError

transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()


def resolve_revision(source: str | Path, revision: str | None, section: str) -> str:
    """Return the revision to request. `section` is the part of params.yaml that gives it."""
    if revision and Path(source).is_dir():
        raise InputError(
            f"{section}.revision is {revision}, but {source} is a local directory, "
            "which has no revisions."
        )
    return revision or "main"
