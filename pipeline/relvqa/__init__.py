"""Relation-aware visual question answering, from pixels to scores."""

import sys
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from relvqa.inference.model import Model

# The rules copied into a relvqa 0.1.0 project import modules that have since moved.
if "snakemake.workflow" in sys.modules and Path(".relvqa/Snakefile.base").exists():
    sys.exit("Error: This project holds the rules of relvqa 0.1.0. Run `relvqa upgrade`.")


def load(folder: str | PathLike[str]) -> "Model":
    """Load a directory that `relvqa export` wrote. Call the model with an image and a question."""
    from relvqa.inference.manifest import read_manifest

    manifest = read_manifest(Path(folder))  # first, since PyTorch takes seconds to import
    from relvqa.inference.model import Model

    return Model(Path(folder), manifest)
