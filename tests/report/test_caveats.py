from pathlib import Path

import pytest
from tests.report.builders import write_gallery, write_questions, write_report

from relvqa.evaluation.caveats import label_detector_overlap
from relvqa.io.files import write_document
from relvqa.report.table import tabulate_results

LABELS = {
    "scene_graphs": "oracle",
    "seen_in_training": True,
    "answer_vocabulary": "from train and val",
    "detector_saw_val": "published detector",
}
EXPECTED = ["oracle", "seen in training", "answers from val", "detector saw val"]


def test_the_text_table_marks_each_row_and_explains_each_caveat_once():
    results = {"question": {"answer_vocabulary": LABELS["answer_vocabulary"]}}
    results["all"] = LABELS | {"bad_images": ["1.jpg is missing", "2.jpg is empty"]}
    for name, labels in results.items():
        write_document(Path(name), "result", model=name, data="mine", accuracy=1, **labels)
    write_document(Path("gains"), "result", gains={})
    tabulate_results([*map(Path, results)], Path("gains"), Path("table"))
    _, question, ensemble, _, *footnotes = Path("table").read_text().splitlines()
    assert "mine, answers from val " in question
    assert ", ".join(["mine", *EXPECTED, "2 bad images"]) in ensemble
    assert sorted(line.split(":")[0] for line in footnotes) == sorted([*EXPECTED, "2 bad images"])


def test_the_page_marks_each_row_and_explains_each_caveat_once():
    write_questions([("what is it", "cat", "unknown", "cat")])
    write_gallery([])
    page = write_report(**LABELS).read_text()
    for label in EXPECTED:
        assert page.count(f'<span class="caveat">{label}</span>') == 2
        assert page.count(f'<p class="note">{label}: ') == 1


@pytest.mark.parametrize(
    ("detector_kind", "image_sets", "is_labelled"),
    [
        ("published", ["coco_val"], True),
        ("published", ["coco_train", "coco_val"], True),
        ("published", ["gqa_val"], True),
        ("published", ["coco_test"], False),
        ("published", ["own_val"], False),
        ("imported", ["coco_val"], True),
        ("imported", ["gqa_val"], False),
        ("faster_rcnn", ["coco_val"], False),
    ],
)
def test_a_detector_that_saw_the_scored_images_is_labelled(detector_kind, image_sets, is_labelled):
    assert ("detector_saw_val" in label_detector_overlap(detector_kind, image_sets)) == is_labelled
