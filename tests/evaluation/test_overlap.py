from pathlib import Path

from relvqa.datasets.own import read_own
from relvqa.evaluation.caveats import list_caveats
from relvqa.evaluation.results import score_model
from relvqa.io.files import read_document


def test_a_result_counts_the_overlap_with_training(monkeypatch):
    rows = ["image,question,answer,split", "a,Who,x,train", "a,Why,x,train", "a,Why,x,val"]
    Path("q.csv").write_text("\n".join(rows))
    read_own(Path("q.csv"), Path(), *map(Path, ["train", "val", "test"]), 0.2, "photos")
    monkeypatch.setattr("relvqa.evaluation.results.read_answers", lambda *_: {"model": ["x"]})
    score_model(Path("val"), [Path("answers")], Path("result"), "own", [0], {})
    result = read_document(Path("result"), "result")
    assert (result["excluded_training_rows"], result["images_also_in_training"]) == (1, 1)
    labels = [caveat.label for caveat in list_caveats(result)]
    assert labels == ["1 training image", "1 row excluded"]
