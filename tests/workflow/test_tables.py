import csv
import re

import pytest


def list_planned_trainings(project, target):
    plan = project.run("snakemake", target, "--dry-run")
    return re.findall(r"train_model/(.*)/seed0", plan)


def test_a_model_that_tables_share_trains_once(built_project):
    planned = list_planned_trainings(built_project, "tables")
    assert len(planned) == len({*planned})
    on_vqa2 = {name.removeprefix("vqa2/") for name in planned if name.startswith("vqa2/")}
    # Of Table 1's 15 the main job has 4; Table 4 adds 7, and HAN's Table 2 adds 2.
    assert len(on_vqa2) == 11 + 7 + 2
    assert not on_vqa2 & {"spa", "spa.butd", "baseline.butd", "question"}
    assert "gqa/han.row4" in planned
    assert not {"gqa/han.num_hyperedges30", "gqa/han.steps3"} & {*planned}


def test_tables_without_data_are_reported_and_skipped(versioned_project):
    plan = versioned_project.run("snakemake", "tables", "--dry-run")
    assert re.findall(r"The table (\w+) is left out", plan) == ["regat_2", "regat_3"]


@pytest.mark.slow
def test_every_table_is_built_in_every_format(project):
    project.run("snakemake", "tables")
    directory, row_counts = project.directory / "results/tables", {}
    for path in directory.glob("*.csv"):
        rows = list(csv.DictReader(path.read_text().splitlines()))
        row_counts[path.stem] = len(rows)
        assert "published" not in rows[0]
        assert all("data: demo" in path.with_suffix(s).read_text() for s in (".md", ".tex"))
    regat = {"regat_1": 28, "regat_2": 6, "regat_3": 1, "regat_4": 13}
    assert row_counts == regat | {"han_1": 7, "han_2": 4, "han_figure_2": 8}
    rows = csv.DictReader((directory / "regat_1.csv").read_text().splitlines())
    accuracies = {row["Model"]: float(row["accuracy"]) for row in rows if row["Fusion"] == "BUTD"}
    assert accuracies["spa"] == project.read("results/vqa2_val_spa.json")["accuracy"]
