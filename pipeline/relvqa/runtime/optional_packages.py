"""Checks for optional dependencies, with the commands that install them."""

import shlex
from importlib.metadata import distributions
from importlib.util import find_spec
from typing import Literal

from relvqa.errors import InputError

DETECTRON2_URL = "git+https://github.com/facebookresearch/detectron2.git"
PACKAGES = {
    "detectron2": ("Detectron2", f"pip install --no-build-isolation {DETECTRON2_URL}"),
    "spacy": ("spaCy", "pip install spacy"),
}


def require_package(package: Literal["detectron2", "spacy"], model: str | None = None) -> None:
    """Raise InputError if `package` or the spaCy `model` is not installed. Imports neither."""
    missing = []
    # A directory of that name, such as a clone, is a namespace package and has no origin.
    if not getattr(find_spec(package), "origin", None):
        missing.append(PACKAGES[package])
    if model and not any(distributions(name=model)):
        download_command = f"python -m spacy download {shlex.quote(model)}"
        missing.append((f"The spaCy model {model}", download_command))
    if missing:
        names, commands = zip(*missing, strict=True)
        raise InputError(f"{names[0]} is not installed. Run: {' && '.join(commands)}")
