import subprocess
import sys
from pathlib import Path

import pytest

from relvqa.errors import InputError
from relvqa.runtime.optional_packages import require_package


def test_require_package_imports_nothing():
    script = (
        "import sys; from relvqa.runtime.optional_packages import require_package;"
        "require_package('detectron2'); require_package('spacy', 'en_core_web_lg');"
        "print(*{'detectron2', 'spacy', 'en_core_web_lg', 'torch'} & {*sys.modules})"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "\n"


def test_directory_with_the_package_name_is_not_an_installation(monkeypatch):
    Path("detectron2").mkdir()
    monkeypatch.delitem(sys.modules, "detectron2", raising=False)
    monkeypatch.setattr(sys, "path", [str(Path.cwd())])
    with pytest.raises(InputError, match=r"Detectron2 is not installed. Run: pip install "):
        require_package("detectron2")


def test_error_lists_install_commands_for_all_missing_packages(monkeypatch):
    with pytest.raises(
        InputError, match=r"model en_mine .* Run: python -m spacy download en_mine$"
    ):
        require_package("spacy", "en_mine")
    monkeypatch.setitem(sys.modules, "spacy", None)
    with pytest.raises(InputError, match=r"pip install spacy && python -m spacy download en_mine$"):
        require_package("spacy", "en_mine")
