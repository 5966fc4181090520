"""The data set, region source and model family of docs/extending.md, applied to a clone."""

import json
import re
from pathlib import Path

from PIL import Image

GUIDE = Path(__file__).parents[2] / "docs" / "extending.md"
COLORS = ["red", "green", "blue"]


def apply_recipes(clone):
    """Append each code block to the file that its first line names."""
    blocks = re.findall(r"```python\n# (pipeline/\S+)\n(.*?)```", GUIDE.read_text(), re.DOTALL)
    assert len(blocks) == 6
    for name, code in blocks:
        with (clone / name).open("a") as file:
            file.write(code)


def write_colors(directory):
    (directory / "images").mkdir(parents=True)
    for split, image_ids in {"train": range(1, 31), "val": range(31, 37)}.items():
        records = []
        for image_id in image_ids:
            color = COLORS[image_id % len(COLORS)]
            Image.new("RGB", (8, 6), color).save(directory / f"images/{image_id}.png")
            records.append(
                {"image": str(image_id), "question": "Is it red or blue?", "answer": color}
            )
        (directory / f"{split}.json").write_text(json.dumps(records))


def test_the_three_recipes_train_score_and_export(unbuilt_project, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(unbuilt_project.add_source().parent))
    apply_recipes(unbuilt_project.directory)
    write_colors(unbuilt_project.directory / "data/colors")
    unbuilt_project.edit_params(
        data={"name": "toy", "root": "data", "dataset": "colors"},
        detector={"kind": "mean_color"},
        regions={"min_count": 1},
        variants={"unbiased": {"like": "linear", "model": {"bias": False}}},
        ensemble={"members": ["unbiased"]},
        train={"epochs": 30, "learning_rate": 0.3, "decay_after": 30, "loss": "softmax"},
        compute={"shards": 1},
    )
    export = unbuilt_project.directory / "artifacts/exports/colors_all"
    unbuilt_project.run("snakemake", "results/colors_val_all.json", "artifacts/exports/colors_all")
    assert unbuilt_project.read("results/colors_val_all.json")["accuracy"] == 100
    command = "ask", "--model", export, "data/colors/images/31.png", "Is it red or blue?", "--json"
    [reply] = json.loads(unbuilt_project.run("relvqa", *command))["replies"]
    assert reply["answers"][0]["text"] == "green"
