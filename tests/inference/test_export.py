import errno
import json
import shutil
from pathlib import Path

import pyarrow as pa
import pytest

from relvqa.cli import export as command
from relvqa.errors import InputError
from relvqa.inference.export import export_model
from relvqa.inference.manifest import StageSettings, read_manifest
from relvqa.io.digests import digest_value
from relvqa.settings.params import Params
from relvqa.settings.render import render_params

WEIGHTS_PATH, MANIFEST_PATH = Path("export/members/imp/weights"), Path("export/export.json")
DETECTOR_CONFIG = json.dumps({"settings": {"model": "my-detr"}})


@pytest.fixture(autouse=True)
def _write_export(_isolate_test):
    for name in "model", "detr":
        Path(name).mkdir()
    Path("model/weights").write_text("123")
    Path("detr/detector.json").write_text(DETECTOR_CONFIG)
    labels = {"name": "imp", "dataset": "own", "data": "mine"}
    files = [Path("model")], Path("export")
    export_model(*files, labels, ["imp"], {"imp": 3}, StageSettings(), detector=Path("detr"))


@pytest.fixture
def _project_is_built(monkeypatch):
    monkeypatch.setattr(command, "get_export_path", lambda name, dataset: Path("export"))
    monkeypatch.setattr(command, "update_export", lambda target: None)


def test_extra_files_in_an_export_are_ignored():
    Path("export/README").touch()
    manifest = read_manifest(Path("export"))
    assert (manifest.weights, manifest.calibration) == ({"imp": 1}, None)


def test_detector_is_copied_unchanged():
    assert Path("export/detector/detector.json").read_text() == DETECTOR_CONFIG


def test_a_version_1_export_keeps_its_constant_weights_and_arithmetic_mean():
    content = {"name": "all", "dataset": "own", "data": "mine", "weights": {"a": 0.9, "b": 0.1}}
    content |= {"calibration": None, "stages": StageSettings().model_dump(), "files": {}}
    header = {"format": "export", "version": 1, "checksum": digest_value(content)}
    MANIFEST_PATH.write_text(json.dumps(header | content))
    manifest = read_manifest(Path("export"))
    assert manifest.compute_weights(pa.array(["Why?"])).tolist() == [[0.9, 0.1]]
    assert manifest.exponent == 1


def make_manifest_edit(**changes):
    return lambda: MANIFEST_PATH.write_text(
        json.dumps(json.loads(MANIFEST_PATH.read_text()) | changes)
    )


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (MANIFEST_PATH.unlink, "export is not an exported model"),
        (WEIGHTS_PATH.unlink, "weights is missing"),
        (lambda: WEIGHTS_PATH.write_text("124"), "weights is damaged"),
        (lambda: MANIFEST_PATH.write_text("{"), "export.json is damaged"),
        (lambda: MANIFEST_PATH.write_text("[]"), "export.json is damaged"),
        (lambda: MANIFEST_PATH.write_text("{}"), "not a relvqa export"),
        (make_manifest_edit(version=99), "format 99.*Upgrade relvqa"),
        (make_manifest_edit(weights={"imp": 0.7}), "export.json is damaged"),
        (make_manifest_edit(exponent=0.5), "export.json is damaged"),
        (make_manifest_edit(files={}), "export.json is damaged"),
    ],
)
def test_corruption_error_names_the_file(corrupt, message):
    corrupt()
    with pytest.raises(InputError, match=message):
        read_manifest(Path("export"))


@pytest.mark.usefixtures("_project_is_built")
def test_exporting_overwrites_nothing():
    for existing_path in None, Path("model"), Path("model/weights"), Path():
        with pytest.raises(InputError, match="exists already"):
            command.copy_export(existing_path, "all", None)
    Path("empty").mkdir()
    for available_path in Path("empty"), Path("new/directory"):
        assert read_manifest(command.copy_export(available_path, "all", None)).name == "imp"


@pytest.mark.usefixtures("_project_is_built")
def test_full_disk_leaves_no_partial_export(monkeypatch):
    def raise_disk_full(source, target):
        target.touch()
        raise OSError(errno.ENOSPC, "No space left")

    initial_paths = {*Path().iterdir()}
    monkeypatch.setattr(shutil, "copyfile", raise_disk_full)
    with pytest.raises(OSError, match="No space"):
        command.copy_export(Path("new"), "all", None)
    assert {*Path().iterdir()} == initial_paths


def test_names_are_checked_before_snakemake_starts():
    with pytest.raises(InputError, match="not a project"):
        command.get_export_path()
    Path("params.yaml").write_text(render_params(Params()))
    for name in "img", "imp+imp", "regat+han", "":
        with pytest.raises(InputError, match=r"no model .* regat, all, question"):
            command.get_export_path(name)
    with pytest.raises(InputError, match="no data set vqa"):
        command.get_export_path("all", "vqa")
