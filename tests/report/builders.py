"""A page about one image, built by the real jobs, and a browser to load it."""

import shutil
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pytest
from PIL import Image
from playwright.sync_api import sync_playwright
from tests.explain.builders import IMAGE_SIZE, make_member

import relvqa
from relvqa.datasets.images import IMAGE_SCHEMA
from relvqa.evaluation.results import compare_models, score_model
from relvqa.io.files import read_document, write_table
from relvqa.models.serialization import save_model_directory
from relvqa.report.gallery import explain_answers
from relvqa.report.page import write_page
from relvqa.report.sample import sample_gallery

TEMPLATE = Path(relvqa.__file__).parent / "workflow/report/page"


def write_questions(rows):
    """`rows` are a question, its answer, its type and what "imp" says. "baseline" says "cat"."""
    questions, answers, types, predicted = map(list, zip(*rows, strict=True))
    ids = list(map(str, range(len(rows))))
    table = {
        "question_id": ids,
        "image_id": ["0"] * len(ids),
        "question": questions,
        "answer": answers,
    }
    table |= {"accepted": [[answer] for answer in answers], "credits": [[1.0]] * len(ids)}
    table |= {"question_type": types, "answer_type": ["other"] * len(ids)}
    write_table(Path("questions"), pa.table(table), "questions")
    for name, model_answers in ("baseline", ["cat"] * len(ids)), ("imp", predicted):
        table = pa.table(
            {"question_id": ids, "answers": [{name: answer} for answer in model_answers]}
        )
        write_table(Path(f"{name}.answers"), table, "answers")


def write_gallery(names=("baseline", "imp"), has_images=True):
    Image.new("RGB", IMAGE_SIZE, "teal").save("0.png")
    records = [{"image_id": "0", "folder": 0, "file": "0.png", "sha256": ""}]
    write_table(Path("images"), pa.Table.from_pylist(records, IMAGE_SCHEMA), "images")
    files = [*map(Path, ["sample", "pictures", "gallery"])]
    sample_gallery(
        Path("questions"), *files[:2], [Path()] * has_images, [Path("images")] * has_images
    )
    stores = {}
    for name in names:
        save_model_directory(Path(name), *make_member(name)[:2])
        # Image "0" belongs in the first of two shards, so the second need not exist.
        stores[f"regions_{name}"] = [Path("regions").rename("000.h5"), Path("001.h5")]
    answers = [Path(f"{name}.answers") for name in names]
    explain_answers(*files, "own", [*names], 2, [*map(Path, names)], answers, **stores)
    return read_document(Path("gallery"), "result")


def write_report(data="mine", classifier=None, seeds=(0,), **labels):
    names, questions, labels = ["baseline", "imp"], Path("questions"), {"data": data, **labels}
    runs = [[Path(f"{name}.answers")] * len(seeds) for name in names]
    results, curves = ([Path(f"{name}.{kind}") for name in names] for kind in ("json", "csv"))
    for name, answers, result, curve in zip(names, runs, results, curves, strict=True):
        score_model(questions, answers, result, "own", [*seeds], labels | {"model": name})
        curve.write_text("epoch,loss\n1,2.5\n2,1.5\n")
    compare_models(questions, runs[0] + runs[1], Path("gains"), "own", names, labels)
    page = Path("report.html").absolute()
    write_page(
        TEMPLATE, results, Path("gains"), curves, Path("gallery"), page, "own", "val", classifier
    )
    return page


@contextmanager
def launch_chromium():
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-gpu"])


@contextmanager
def open_page(browser, path, width=1280):
    """Fails if the page asks for any other file, logs anything, or is wider than the window."""
    tab, events = browser.new_page(viewport={"width": width, "height": 800}, offline=True), []
    tab.set_default_timeout(120_000)
    tab.on("request", lambda request: events.append(request.url))
    for event in "console", "pageerror", "dialog":
        tab.on(event, lambda payload: events.append(payload))
    tab.goto(path.as_uri())
    yield tab
    assert events == [path.as_uri()]
    assert tab.evaluate("[...document.images].every(image => image.naturalWidth)")
    assert tab.evaluate("document.documentElement.scrollWidth") == width
    tab.close()
