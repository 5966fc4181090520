import csv
from pathlib import Path

import pyarrow as pa
import pytest
from scipy.stats import ttest_ind

from relvqa.io.files import write_document, write_table
from relvqa.report import paper_tables
from relvqa.settings.papers import Row, Table

ROWS = [Row(["BAN", "baseline"], "b", "question", 65.51), Row(["BAN", "imp"], "i", "b", 65.93)]
TABLE = Table("Title", "vqa2", "val", ["Fusion", "Model"], ROWS, is_grid=True)
CORRECT_COUNTS = {
    "question": [0, 0, 0],
    "b": [20, 22, 24],
    "i": [30, 31, 35],
}  # of 40, for each seed
SPECIAL_TEXT = "=a|b_ 50% <i>\n{x}"


def build_outputs(data="mine", bad=None, **labels):
    ids = list(map(str, range(40)))
    questions = {"question_id": ids, "image_id": ids[:20] * 2, "answers": [["yes"] * 10] * 40}
    types = {"answer_type": [SPECIAL_TEXT] * 40, "question_type": ["is"] * 40}
    write_table(Path("questions"), pa.table(questions | types), "questions")
    answers = []
    for model, counts in CORRECT_COUNTS.items():
        for count in counts:
            predicted = [{model: "yes" if n < count else "no"} for n in range(40)]
            answers.append(Path(f"answers{len(answers)}"))
            write_table(
                answers[-1], pa.table({"question_id": ids, "answers": predicted}), "answers"
            )
    files = map(Path, ["questions", "questions", "md", "csv", "tex"])
    paper_tables.build_table(
        *files, TABLE, list(CORRECT_COUNTS), {"data": data, **labels}, answers, bad_images=bad
    )
    with Path("csv").open(newline="") as file:
        return list(csv.DictReader(file)), Path("md").read_text(), Path("tex").read_text()


def test_the_statistics_are_over_seeds_and_paired_over_images():
    (question_only, baseline, imp), markdown, _ = build_outputs()
    assert (question_only["model"], question_only["accuracy"], question_only["gain"]) == (
        "question",
        "0.0",
        "",
    )
    assert (baseline["accuracy"], baseline["deviation"], imp["gain"]) == ("55.0", "5.0", "25.0")
    expected = ttest_ind(CORRECT_COUNTS["i"], CORRECT_COUNTS["b"], equal_var=False).pvalue
    assert float(imp["p"]) == pytest.approx(expected, rel=0.05)
    assert 5 < float(imp["gain_low"]) < 25 < float(imp["gain_high"]) < 45
    assert float(imp["low"]) < 80 < float(imp["high"])
    assert "| BAN | 55.00 ± 5.00 | 80.00 ± 6.61 |" in " ".join(markdown.split())


def test_published_scores_need_the_complete_data(monkeypatch):
    assert not any("65.93" in str(text) for text in build_outputs())
    monkeypatch.setitem(paper_tables.OFFICIAL_QUESTION_COUNTS, ("vqa2", "val"), (40, 40))
    assert all("65.93" in str(text) for text in build_outputs())
    monkeypatch.setitem(paper_tables.OFFICIAL_QUESTION_COUNTS, ("vqa2", "val"), (41, 40))
    assert not any("65.93" in str(text) for text in build_outputs())


def test_caveats_are_listed_under_the_table():
    write_document(Path("bad"), "bad_images", images={"1": "it is empty"})
    rows, *texts = build_outputs(bad=[Path("bad")], detector_saw_val="published detector")
    assert rows[0]["table_caveats"] == "detector saw val, 1 bad image"
    for text in texts:
        assert "1 bad image: Missing" in text
        assert "trained on some of the scored images (published detector)" in text


def test_users_text_stays_text():
    rows, markdown, latex = build_outputs(data=SPECIAL_TEXT)
    assert f"answer: {SPECIAL_TEXT}" in rows[0]
    assert markdown.count(r"=a\|b\_ 50% \<i\> {x}") == 2
    assert latex.count(r"b\_ 50\% \textless{}i\textgreater{} \{x\}") == 2
