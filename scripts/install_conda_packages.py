"""Install Detectron2 and spaCy's English model, which PyPI lacks, into the running Python.

Usage: python scripts/install_conda_packages.py micromamba|mamba|conda

conda-forge has neither for Python 3.14, but the files that relvqa uses are pure Python and data.
They are unpacked in a temporary prefix and copied from there.
"""

import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

SPECS = ["detectron2=0.6=cpu*", "spacy-model-en_core_web_lg=3.8"]
DIRECTORY_NAMES = ["detectron2", "en_core_web_lg", "en_core_web_lg-3.8.0.dist-info"]
EMPTY_EXTENSION = "# relvqa calls none of the compiled (rotated-box and deformable) operators.\n"


def install_packages(conda_command: str, site_packages: Path) -> None:
    with tempfile.TemporaryDirectory() as directory:
        prefix = Path(directory) / "prefix"
        options = ["--yes", "--quiet", "--no-deps", "--override-channels", "--channel=conda-forge"]
        subprocess.run([conda_command, "create", *options, "--prefix", prefix, *SPECS], check=True)
        ignore = shutil.ignore_patterns("__pycache__", "_C.*.so")
        for name in DIRECTORY_NAMES:
            source = next(prefix.rglob(f"{name}/"))
            shutil.copytree(source, site_packages / name, ignore=ignore, dirs_exist_ok=True)
    (site_packages / "detectron2/_C.py").write_text(EMPTY_EXTENSION)


if __name__ == "__main__":
    install_packages(sys.argv[1], Path(sysconfig.get_path("purelib")))
