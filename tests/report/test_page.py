from pathlib import Path

import pytest
import torch
from tests.report.builders import (
    launch_chromium,
    open_page,
    write_gallery,
    write_questions,
    write_report,
)

from relvqa.io.files import write_document
from relvqa.relations.train_classifier import compute_precision_recall

ROWS = [
    ("what is it", "cat", "thing", "cat"),
    ("who is it", "dog", "thing", "dog"),
    ("what color", "red", "Colour", "red"),
    ("which color", "blue", "Colour", "red"),
]
SPECIAL_TEXTS = [
    "</script><script>console.log(1)</script>",
    '"><img src=x onerror="console.log(1)">',
    "' onfocus='console.log(1)' &amp; {{ 7 * 7 }} <!-- \\ %s",
    "猫は何色ですか 🐈 ما لون القطة",
    "W" * 3000,
]


@pytest.fixture(scope="module")
def browser():
    with launch_chromium() as chromium:
        yield chromium


def write_classifier(labels):
    scores = compute_precision_recall(
        torch.tensor([0, 1, 2, 2]), torch.tensor([0, 1, 1, 2]), labels
    )
    write_document(Path("classifier"), "result", images={"test": 3}, **scores)
    return Path("classifier")


def read_cells(tab, section):
    rows = tab.locator(f"#{section} tr").all()
    return [[text.strip() for text in row.locator("th, td").all_inner_texts()] for row in rows]


def test_the_tables_contain_the_results(browser):
    write_questions(ROWS)
    write_gallery()
    page = write_report("demo", write_classifier(["none", "on", "near"]), seeds=[0, 1])
    with open_page(browser, page) as tab:
        assert "not benchmark scores" in tab.inner_text(".notice")
        assert [(row[0], row[1], row[4]) for row in read_cells(tab, "scores")[1:]] == [
            ("baseline", "25.00 ± 0.00", ""),
            ("imp", "75.00 ± 0.00", "+50.0"),
        ]
        assert read_cells(tab, "types")[-2:] == [
            ["Colour", "0.0", "50.0"],
            ["thing", "50.0", "100.0"],
        ]
        assert read_cells(tab, "classifier")[2:] == [
            ["on", "0", "1", "1", "100.0", "50.0"],
            ["near", "0", "0", "1", "50.0", "100.0"],
        ]
        assert tab.locator("#training figcaption").all_inner_texts() == ["Training loss"]


def test_the_filters_combine(browser):
    write_questions(ROWS)
    write_gallery()
    with open_page(browser, write_report()) as tab:

        def select_filter(name, value):
            tab.select_option(f"[name={name}]", value=value)
            return sorted(tab.locator("article:visible h3").all_inner_texts())

        assert tab.locator(".notice, #classifier").count() == 0
        assert tab.inner_text("#count") == "8 of 8 answers"
        assert select_filter("type", "Colour") == ["what color"] * 2 + ["which color"] * 2
        assert select_filter("model", "imp") == ["what color", "which color"]
        assert select_filter("outcome", "wrong") == ["which color"]
        assert tab.inner_text("article:visible .given") == "✗ red"
        assert tab.inner_text("article:visible .expected") == "blue"
        assert tab.inner_text("#count") == "1 of 8 answers"
        tab.select_option("[name=outcome]", index=0)
        assert select_filter("type", "thing") == ["what is it", "who is it"]


@pytest.mark.parametrize("width", [1280, 360])
def test_any_text_stays_text(browser, width):
    controls = "a\x00b\x1b\u202ec\r\nd"
    write_questions([(text, text, text, f"{text}!") for text in [*SPECIAL_TEXTS, controls]])
    write_gallery(["imp"])
    page = write_report(SPECIAL_TEXTS[0], write_classifier(["none", *SPECIAL_TEXTS[1:3]]))
    with open_page(browser, page, width) as tab:
        assert SPECIAL_TEXTS[0] in tab.inner_text("h1")
        assert [row[0] for row in read_cells(tab, "classifier")[2:]] == SPECIAL_TEXTS[1:3]
        for text in *SPECIAL_TEXTS, "a\ufffdb\ufffd\ufffdc d":
            tab.select_option("[name=type]", value=text)
            elements = tab.locator("article:visible").locator("h3, .given bdi, .expected")
            assert elements.all_text_contents() == [text, f"{text}!", text]


def test_the_page_is_deterministic_with_an_empty_gallery():
    write_questions(ROWS)
    write_gallery([])
    first = write_report().read_text()
    assert first == write_report().read_text()
    assert "<article" not in first
