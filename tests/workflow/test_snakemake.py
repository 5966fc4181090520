import os
import random
import re
import shutil

import pytest
from filelock import FileLock
from PIL import Image

AFTER_TRAINING = {"train_model", "predict", "combine_models", "score_model"}


def list_planned_trainings(project):
    return set(re.findall(r"train_model/vqa2/(\w+)/", project.run("snakemake", "--dry-run")))


def test_the_main_target_scores_the_ensemble(built_project):
    result = built_project.read()
    assert (result["data"], result["questions"]) == ("demo", 36)
    assert list(result["members"]) == ["imp", "sem", "spa", "han"]
    assert result["combinations"].keys() >= {"imp+sem", "spa+han", "imp+sem+spa"}
    assert result["accuracy"] == result["combinations"]["imp+sem+spa+han"]
    assert result["scene_graphs"] == "predicted"
    assert result["pretrained_models"] == ["glove.txt", "en_core_web_lg"]
    for name in "table.txt", "report.html":
        text = (built_project.directory / "results" / name).read_text()
        assert "pretrained models: glove.txt, en_core_web_lg." in text
    assert result["weighting"] == "gated"
    assert round(sum(result["weights"].values()), 3) == 1
    for name, accuracy in result["members"].items():
        assert built_project.read(f"results/vqa2_val_{name}.json")["accuracy"] == accuracy
    assert (
        f"{result['accuracy']:.2f}" in (built_project.directory / "results/table.txt").read_text()
    )


def test_a_gain_is_over_the_question_alone(built_project):
    question_only = built_project.read("results/vqa2_val_question.json")["accuracy"]
    comparison = built_project.read("results/vqa2_val_gains.json")
    assert comparison["over"] == "question"
    assert list(comparison["gains"]) == ["baseline", "imp", "sem", "spa", "han", "all"]
    for name, entry in comparison["gains"].items():
        gain = built_project.read(f"results/vqa2_val_{name}.json")["accuracy"] - question_only
        assert entry["gain"] == pytest.approx(gain, abs=0.02)
        assert entry["interval"][0] <= entry["gain"] <= entry["interval"][1]


def test_modification_times_and_metadata_trigger_no_rerun(project):
    for name in ".snakemake", ".git", "work":
        shutil.rmtree(project.directory / name)
    generator = random.Random(0)
    for path in project.directory.rglob("*"):
        os.utime(path, (generator.uniform(1e9, 3e9),) * 2)
    assert "Nothing to be done" in project.run("snakemake")


def test_a_setting_reruns_only_what_it_affects(project):
    project.edit_params(compute={"training_threads": 2})
    assert project.list_planned_rules() == set()
    project.edit_params(train={"learning_rate": 0.001})
    assert project.list_planned_rules() == AFTER_TRAINING
    project.edit_params(spatial={"max_distance": 0.3})
    assert project.list_planned_rules() == AFTER_TRAINING | {"label_spatial"}


def test_a_model_setting_retrains_only_the_variants_that_read_it(project):
    project.edit_params(model={"glimpses": 2, "geometry_width": 8})
    assert list_planned_trainings(project) == {"imp"}
    project.edit_params(model={"fusion": "ban"})
    assert list_planned_trainings(project) == {"baseline", "imp", "sem", "spa"}


def test_an_edited_module_reruns_only_the_rules_that_import_it(project, monkeypatch):
    source = project.add_source()
    monkeypatch.setenv("PYTHONPATH", str(source.parent))

    def plan_after_appending(line, module):
        with (source / module).open("a") as file:
            file.write(f"{line}\n")
        return project.list_planned_rules("results")

    tables = {"tabulate_results", "explain_answers", "write_page"}
    assert plan_after_appending("# a comment", "regions/extract.py") == set()
    assert plan_after_appending("x = 1", "report/table.py") == tables
    reports = tables | {"compare_models", "summarize_for_dvc"}
    assert plan_after_appending("x = 1", "models/regat/ban.py") == tables
    assert plan_after_appending("x = 1", "models/regat/butd.py") == AFTER_TRAINING | reports
    assert list_planned_trainings(project) == {"baseline", "imp", "sem", "spa"}
    assert "extract_regions" in plan_after_appending("x = 1", "regions/detections.py")


def test_an_edited_result_is_scored_again(project):
    before = project.read()
    (project.directory / project.result).write_text("{}")
    assert project.list_planned_rules() == {"score_model"}
    project.run("snakemake")
    assert project.read() == before


def test_forcing_a_rule_reuses_downstream_jobs_with_unchanged_inputs(project):
    computed = project.run_and_list_computed(
        "snakemake", project.result, "--forcerun", "build_targets"
    )
    assert computed == {"build_targets/vqa2"}


def test_variants_and_seeds_have_their_own_paths(project):
    project.edit_params(
        variants={"my_ban": {"like": "spa", "model": {"fusion": "ban"}}}, seeds=[0, 7]
    )
    project.run("snakemake", "results/vqa2_val_my_ban.json")
    assert list(project.read("results/vqa2_val_my_ban.json")["by_seed"]) == ["0", "7"]
    card = project.read("artifacts/models/vqa2/my_ban/seed7/model/model.json")
    assert (card["seed"], card["variant"]["model"]["fusion"]) == (7, "ban")


def test_moved_data_and_one_changed_image_extract_one_shard(project):
    data = shutil.move(
        project.directory / "artifacts/data/generated", project.directory / "raw data"
    )
    project.edit_params(data={"name": "mine", "root": "raw data"})
    image = min((data / "vqa2/val2014").glob("*.jpg"))
    Image.open(image).rotate(90).save(image)
    computed = project.run_and_list_computed("snakemake", "results/vqa2_val_baseline.json")
    assert [log.split("/")[1] for log in computed if log.startswith("extract")] == ["coco_val"]
    assert not [log for log in computed if log.startswith("train")]
    assert project.read("results/vqa2_val_baseline.json")["data"] == "mine"

    for image_path in sorted(image.parent.glob("*.jpg"))[:2]:
        image_path.write_bytes(b"")
    output = project.run("snakemake", expect_failure=True)
    assert output.splitlines()[-1].startswith("Error: At least 2 of 6 images")
    assert output.endswith(f"raw data/vqa2/val2014/{image.name}: it is empty.\n")
    assert "Traceback" not in output

    (data / "vg/attributes.json").unlink()
    assert "raw data/vg/attributes.json is missing" in project.run("snakemake", expect_failure=True)


def test_invalid_settings_stop_the_run_at_load_time(project):
    assert "params.yaml alone" in project.run(
        "snakemake", "--config", "epochs=1", expect_failure=True
    )
    project.edit_params(train={"epoch": 3})
    output = project.run("snakemake", expect_failure=True)
    assert "train.epoch: no such setting" in output
    assert "Traceback" not in output


def test_a_second_run_is_refused(project):
    project.edit_params(train={"epochs": 2})
    with FileLock(project.directory / "work/lock"):
        assert "another run" in project.run("snakemake", expect_failure=True)
    assert project.read()["questions"] == 36


def test_jobs_run_through_a_cluster_executor(project):
    project.edit_params(train={"epochs": 2})
    submit = project.directory / "submit.sh"
    submit.write_text('sh "$*" >/dev/null 2>&1 &\necho $!\n')
    cluster = "--executor", "cluster-generic", "--cluster-generic-submit-cmd", "sh submit.sh"
    polling_options = "--jobs", "2", "--seconds-between-status-checks", "1"
    project.run("snakemake", "results/vqa2_val_spa.json", *cluster, *polling_options)
    card = project.read("artifacts/models/vqa2/spa/seed0/model/model.json")
    assert card["variant"]["train"]["epochs"] == 2
    assert "Nothing to be done" in project.run("snakemake", "results/vqa2_val_spa.json")
