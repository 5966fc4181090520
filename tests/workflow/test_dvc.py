import csv
import hashlib
import json
import re
import shutil
from itertools import permutations
from pathlib import Path

import pytest
from ruamel.yaml import YAML
from tests.workflow.conftest import Project

COMMANDS = ["snakemake", "dvc repro", "dvc exp run"]
WEIGHTS = {"ensemble": {"weights": {"imp": 0.25, "sem": 0.25, "spa": 0.5, "han": 0.25}}}


def list_executed_stages(output):
    return re.findall(r"Running stage '(\w+)'", output)


def test_dvc_reuses_what_snakemake_built(project):
    assert project.run_and_list_computed("dvc", "repro") == set()
    assert list_executed_stages(project.run("dvc", "repro")) == ["fingerprints"]


@pytest.mark.slow
@pytest.mark.parametrize(("first", "second"), list(permutations(COMMANDS, 2)))
def test_a_second_command_recomputes_nothing(versioned_project, first, second):
    versioned_project.edit_params(han={"num_hyperedges": 7})
    assert "train_model/vqa2/han/seed0" in versioned_project.run_and_list_computed(*first.split())
    result = versioned_project.read()
    assert versioned_project.run_and_list_computed(*second.split()) == set()
    assert versioned_project.read() == result
    assert versioned_project.read("results/hyperedges.json")[0]["num_hyperedges"] == 7


def test_each_stage_has_its_rules_outputs_and_follows_their_inputs(built_project):
    stages = YAML().load(built_project.directory / "dvc.yaml")["stages"]
    directories = [next(iter(stage["outs"][0])) for stage in stages.values()]
    for previous_output, (name, stage) in zip(directories, [*stages.items()][1:], strict=False):
        assert f"artifacts/fingerprints/{name}" in stage["deps"]
        assert any(path.startswith(previous_output) for path in stage["deps"])

    def list_phase_indices(paths):
        matches = (re.match(r"artifacts/\w+|results", path) for path in paths.split(", "))
        return [directories.index(match[0]) for match in matches if match]

    targets = "results", "results/gqa_val_all.json", "results/graphs_vg.png"
    plan = built_project.run("snakemake", *targets, "--dry-run", "--forceall", "--verbose")
    jobs = re.findall(r"rule (\w+):\n +input: (.*)\n +output: (.*)", plan)
    assert len({name for name, _, _ in jobs}) > 25
    for name, inputs, outputs in jobs:
        [phase] = set(list_phase_indices(outputs))
        assert len(list_phase_indices(outputs)) == len(outputs.split(", ")), name
        assert max(list_phase_indices(inputs), default=0) <= phase, name


def test_checking_out_an_older_commit_leaves_nothing_stale(versioned_project):
    first = versioned_project.read()
    versioned_project.edit_params(**WEIGHTS)
    assert "results" in list_executed_stages(versioned_project.run("dvc", "repro"))
    assert versioned_project.read()["weights"]["spa"] == 0.4
    assert versioned_project.list_planned_rules() == set()
    versioned_project.commit()

    versioned_project.git("checkout", "HEAD~")
    assert versioned_project.list_planned_rules() == {"combine_models", "score_model"}
    versioned_project.run("dvc", "checkout")
    assert versioned_project.read() == first
    assert versioned_project.list_planned_rules() == set()


@pytest.fixture
def clone(versioned_project):
    versioned_project.run(
        "dvc", "remote", "add", "--default", "local", str(Path("remote").absolute())
    )
    versioned_project.commit()
    versioned_project.run("dvc", "push")
    versioned_project.git("clone", ".", "../clone")
    clone = Project(Path("clone").absolute())
    clone.run("dvc", "pull")
    assert clone.read() == versioned_project.read()
    return clone


def test_a_clone_without_raw_data_works_on_what_it_pulled(clone):
    assert "Nothing to be done" in clone.run("snakemake")
    assert list_executed_stages(clone.run("dvc", "repro")) == ["fingerprints"]
    clone.edit_params(**WEIGHTS)
    assert "combine_models/vqa2_val_all/seed0" in clone.run_and_list_computed("snakemake")
    assert clone.read()["weights"]["spa"] == 0.4

    clone.edit_params(han_train={"learning_rate": 0.001})
    assert "explain_answers" in clone.run_and_list_computed("snakemake")
    assert clone.read("artifacts/answers/gallery.json")["has_pictures"]

    clone.edit_params(semantic={"epochs": 3})
    assert "relationship_alias.txt is missing" in clone.run("snakemake", expect_failure=True)
    clone.edit_params(semantic={"epochs": 2}, data={"root": "mistyped"})
    assert re.search("mistyped/.* is missing", clone.run("snakemake", expect_failure=True))


@pytest.mark.slow
def test_in_a_clone_one_changed_image_extracts_one_shard(versioned_project, clone):
    data = shutil.copytree(versioned_project.directory / "raw data", clone.directory / "raw data")
    first, second, *_ = sorted((data / "vqa2/val2014").glob("*.jpg"))
    shutil.copyfile(first, second)
    computed = clone.run_and_list_computed("dvc", "repro")
    assert [log.split("/")[1] for log in computed if log.startswith("extract")] == ["coco_val"]
    assert not [log for log in computed if log.startswith("train")]


def test_an_experiment_reruns_only_what_its_setting_affects(versioned_project):
    shutil.rmtree(versioned_project.directory / "work")
    computed = versioned_project.run_and_list_computed(
        "dvc", "exp", "run", "-S", "han.num_hyperedges=200"
    )
    walks = {log for log in computed if log.startswith("sample_hyperedges/han/scenes/")}
    assert len(walks) == 4
    assert {log.split("/")[0] for log in computed - walks} <= {
        *("train_model", "predict", "combine_models"),
        *("score_model", "compare_models", "tabulate_results", "summarize_for_dvc"),
        *("explain_answers", "write_page"),
    }
    models = {log.split("/")[2] for log in computed if log.startswith(("train", "predict"))}
    assert models == {"han"}
    workspace, *_ = csv.DictReader(
        versioned_project.run("dvc", "exp", "show", "--csv").splitlines()
    )
    assert workspace["han.num_hyperedges"] == "200"
    assert float(workspace["all"]) == versioned_project.read()["accuracy"]
    changes = json.loads(versioned_project.run("dvc", "metrics", "diff", "--all", "--json"))
    assert (
        changes["results/metrics.json"]["han"]["new"] == versioned_project.read()["members"]["han"]
    )
    assert versioned_project.list_planned_rules() == set()


@pytest.mark.slow
def test_a_queued_sweep_shares_regions_and_data_but_not_code(session_versioned_project):
    # DVC's queue accepts only ASCII project paths.
    project = session_versioned_project.copy("my project")
    source = project.add_source() / "report/dvc_files.py"
    project.commit()
    queue = "dvc", "exp", "run", "--queue", "--name"
    project.run(*queue, "few", "-S", "han.num_hyperedges=5")
    source.write_text(re.sub(r'\w+\[0\]\["data"\]', '"edited"', source.read_text()))
    project.run(*queue, "many", "-S", "han.num_hyperedges=50")
    project.git("checkout", ".")
    project.run("dvc", "exp", "run", "--run-all", "--jobs", "2")

    rows = csv.DictReader(project.run("dvc", "exp", "show", "--csv").splitlines())
    experiments = {row["Experiment"]: (row["han.num_hyperedges"], row["data"]) for row in rows}
    assert (experiments["few"], experiments["many"]) == (("5", "mine"), ("50", "edited"))
    logs = project.run("dvc", "queue", "logs", "few")
    assert "train_model/" in logs
    assert "extract_regions/" not in logs
    cached = {path.parent.name + path.name for path in project.directory.glob(".dvc/cache/*/*/*/*")}
    raw = {
        hashlib.md5(p.read_bytes()).hexdigest() for p in project.directory.glob("raw data/**/*.jpg")
    }
    assert cached
    assert raw
    assert not cached & raw

    [plots] = json.loads(project.run("dvc", "plots", "diff", "few", "many", "--json")).values()
    points = plots["Accuracy by image hyperedges"][0]["content"]["data"]["values"]
    assert {(p["rev"], p["num_hyperedges"]) for p in points} == {("few", 5), ("many", 50)}
    assert plots["results/curves/han.csv"][0]["revisions"] == ["few", "many"]

    project.run("dvc", "exp", "apply", "few")
    assert project.read("results/hyperedges.json")[0]["num_hyperedges"] == 5
    assert "Nothing to be done" in project.run("snakemake")
