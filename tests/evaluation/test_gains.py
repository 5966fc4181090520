from pathlib import Path

import pyarrow as pa

from relvqa.evaluation.results import compare_models
from relvqa.io.files import read_document, write_table


def test_each_gain_is_the_difference_from_the_first_model():
    ids = list(map(str, range(40)))
    questions = {"question_id": ids, "image_id": ids, "answers": [["yes"] * 10] * 40}
    write_table(Path("questions"), pa.table(questions), "questions")
    correct_counts = {"question": 10, "better": 30, "worse": 4}
    for model, count in correct_counts.items():
        answers = [{model: "yes" if index < count else "no"} for index in range(40)]
        write_table(Path(model), pa.table({"question_id": ids, "answers": answers}), "answers")
    models = list(correct_counts)
    compare_models(Path("questions"), [*map(Path, models)], Path("gains"), "vqa2", models, {})
    gains = read_document(Path("gains"), "result")["gains"]
    assert {model: row["gain"] for model, row in gains.items()} == {"better": 50, "worse": -15}
    assert 30 < gains["better"]["interval"][0] < 50 < gains["better"]["interval"][1] < 70
    assert -30 < gains["worse"]["interval"][0] < -15 < gains["worse"]["interval"][1] < 0
