from base64 import urlsafe_b64encode

import pyarrow.parquet as pq
import pytest
from tests.report.builders import launch_chromium, open_page


def test_the_gallery_shows_each_members_own_answers(built_project):
    cards = built_project.read("artifacts/answers/gallery.json")["cards"]
    assert {card["model"] for card in cards} == {"imp", "sem", "spa", "han"}
    for card in cards:
        path = built_project.directory / f"artifacts/answers/vqa2_val_{card['model']}/seed0.parquet"
        [row] = pq.read_table(path, filters=[("question_id", "=", card["question_id"])]).to_pylist()
        assert card["given"] == row["answers"][card["model"]]


def test_the_default_target_writes_the_page(built_project):
    with (
        launch_chromium() as browser,
        open_page(browser, built_project.directory / "results/report.html") as tab,
    ):
        assert "This is the demo" in tab.inner_text(".notice")
        last = tab.locator("#scores tr").last.inner_text()
        assert f"{built_project.read()['accuracy']:.2f}" in last
        assert "{:.1f} to {:.1f}".format(*built_project.read()["interval"]) in last
        assert tab.locator("#training img").count() == 2
        assert "hanging from" in tab.inner_text("#classifier")
        tab.select_option("[name=model]", "han")
        assert 0 < tab.locator("article:visible").count() < tab.locator("article").count()


def test_snakemakes_report_has_results_pictures_and_provenance(project):
    targets = "results", "results/graphs_coco_val.png"
    # A killed run leaves such a marker, and its job may afterwards be found to need no rerun.
    markers = project.directory / ".snakemake/incomplete"
    (markers / urlsafe_b64encode(project.result.encode()).decode()).write_text("{}")
    project.run("snakemake", *targets)
    assert "Missing metadata" not in project.run("snakemake", *targets, "--report")
    page = (project.directory / "report.html").read_text()
    names = "vqa2_val_all.json", "report.html", "graphs_coco_val.png", "train_model"
    assert all(name in page for name in names)


@pytest.mark.slow
@pytest.mark.parametrize(("dataset", "split"), [("vqacp2", "test"), ("gqa", "val")])
def test_other_data_sets_have_a_page_and_need_no_classifier(project, dataset, split):
    project.edit_params(data={"dataset": dataset}, ensemble={"members": ["spa"]})
    project.run("snakemake")
    page = (project.directory / "results/report.html").read_text()
    assert f"<h1>{dataset} {split} " in page
    assert "Relation classifier" not in page
    gallery = project.read("artifacts/answers/gallery.json")
    assert gallery["has_pictures"]
    assert page.count("<article") == len(gallery["cards"]) > 0
