from pathlib import Path

from tests.builders import write_json
from tests.regions.imported.builders import FEATURE_WIDTH, LAYOUTS, make_random_features
from tests.workflow.conftest import Project

from relvqa.regions.store import RegionStore


def test_features_without_labels_fail_only_hans_plan():
    images = make_random_features([2, 3])
    LAYOUTS["adaptive"](images)
    questions = {
        image.id: {"imageId": image.id, "question": "Which?", "answer": "a"} for image in images
    }
    for split in "train", "val":
        write_json(f"{split}_balanced_questions.json", questions)
    write_json("train_sceneGraphs.json", {})
    project = Project(Path("project").absolute())
    Project(Path()).run("relvqa", "init", "project")
    project.edit_params(
        data={"name": "mine", "gqa": str(Path.cwd()), "dataset": "gqa"},
        detector={"kind": "imported", "imported": {"feature_width": FEATURE_WIDTH}},
        compute={"shards": 1},
    )
    error_output = project.run(
        "snakemake", "results/gqa_val_han.json", "--dry-run", expect_failure=True
    )
    assert "train.hdf5, image 2 has no object labels" in error_output
    assert "take han out of ensemble.members" in error_output
    assert "Traceback" not in error_output

    shard = "artifacts/regions/gqa_val/000.h5"
    project.run("snakemake", shard)
    assert RegionStore([project.directory / shard]).image_ids == ["1", "2"]
