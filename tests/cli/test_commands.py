import json
import subprocess
import sys
from pathlib import Path

import pytest
from tests.builders import make_annotation, write_json

from relvqa.cli.project import build_preset_params
from relvqa.errors import InputError
from relvqa.settings.params import load_params


def relvqa(*arguments):
    return subprocess.run(["relvqa", *arguments], capture_output=True, text=True)


def test_help_imports_nothing_that_is_slow():
    script = "import sys; from relvqa.cli.main import main; sys.argv[1:] = ['--help']; main()"
    process = subprocess.run(
        [sys.executable, "-X", "importtime", "-c", script], capture_output=True
    )
    imported = {line.split()[-1].partition(b".")[0] for line in process.stderr.splitlines()}
    assert b"Usage" in process.stdout
    assert b"typer" in imported
    assert not imported & {*b"dvc h5py numpy PIL pyarrow pydantic snakemake spacy torch".split()}


def test_score_prints_json_and_nothing_else():
    write_json("a.json", {"annotations": [make_annotation(1, ["x"] * 2 + ["y"] * 8)]})
    write_json("p.json", [{"question_id": "1", "answer": "x"}])
    process = relvqa(
        "score", "--annotations", "a.json", "--predictions", "p.json", "--per-question"
    )
    scores = json.loads(process.stdout)
    assert (scores["accuracy"], scores["by_question"], process.stderr) == (60, {"1": 60}, "")


def test_score_takes_gqas_files():
    write_json("q.json", {"07": {"imageId": "n1", "question": "What?", "answer": "t-shirt"}})
    write_json("p.json", [{"questionId": "07", "prediction": "t-shirt"}])
    process = relvqa(
        "score", "--dataset", "gqa", "--annotations", "q.json", "--predictions", "p.json"
    )
    assert json.loads(process.stdout)["accuracy"] == 100


def test_an_error_is_one_line():
    process = relvqa("score", "--annotations", "absent.json", "--predictions", "p.json")
    assert process.returncode == 1
    assert process.stderr.startswith("Error: Cannot read absent.json")
    assert process.stderr.count("\n") == 1


def test_init_with_invalid_data_creates_no_files():
    assert "needs --data" in relvqa("init", "p", "--preset", "sample").stderr
    assert "no directory vqa2/" in relvqa("init", "p", "--preset", "sample", "--data", ".").stderr
    assert not Path("p").exists()


def test_init_again_switches_the_preset_and_keeps_a_backup():
    assert relvqa("init", "p").returncode == 0
    for path in "p/Snakefile", "p/params.yaml":
        Path(path).write_text("mine")
    for name in "vqa2", "vg":
        Path("data", name).mkdir(parents=True)
    assert relvqa("init", "p", "--preset", "sample", "--data", "data").returncode == 0
    assert load_params(Path("p/params.yaml")).data.root == str(Path("data").resolve())
    assert Path("p/Snakefile").read_text() == Path("p/params.1.bak").read_text() == "mine"
    assert "analytics = false" in Path("p/.dvc/config").read_text()


def test_own_data_without_visual_genome_excludes_the_models_that_need_it():
    Path("q.csv").touch()
    own = "--questions", "q.csv", "--images", "."
    assert "--preset sample" in relvqa("init", "p", *own).stderr
    assert "results/own_val_all.json" in relvqa("init", "p", "--preset", "detr", *own).stdout
    assert load_params(Path("p/params.yaml")).ensemble.members == ["imp", "spa"]


def test_a_glove_file_excludes_han_only_where_spacy_is_absent(monkeypatch):
    Path("data/vqa2").mkdir(parents=True)
    with pytest.raises(InputError, match="is not a file"):
        build_preset_params("sample", Path("data"), glove=Path("glove.txt"))
    Path("glove.txt").touch()
    settings = build_preset_params("paper", Path("data"), glove=Path("glove.txt"))
    assert settings.vocabulary.glove == str(Path("glove.txt").resolve())
    assert "han" in settings.ensemble.members
    monkeypatch.setitem(sys.modules, "spacy", None)
    settings = build_preset_params("detr", Path("data"), glove=Path("glove.txt"))
    assert settings.ensemble.members == ["imp", "sem", "spa"]
