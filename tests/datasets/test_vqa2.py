import json
import zipfile
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file
from tests.builders import make_annotation, write_json

from relvqa.datasets.build_vocabulary import build_vocabulary, embed_vocabulary
from relvqa.datasets.targets import build_dense_targets, build_targets
from relvqa.datasets.vg_questions import read_vg_questions
from relvqa.datasets.vocabulary import SPECIAL_TOKENS, Vocabulary, split_words
from relvqa.datasets.vqa2 import read_vqa2
from relvqa.errors import InputError
from relvqa.io.files import read_table
from relvqa.orchestration.raw_files import RawFiles
from relvqa.settings.data import DownloadSettings

ANSWERS = ["Two"] * 4 + ["the cat"] * 3 + ["dog"] * 2 + ["007"]
TABLE = Path("table.parquet")


def write_questions(ids):
    questions = [
        {"question_id": index, "image_id": index // 2, "question": "What's in the café?"}
        for index in ids
    ]
    return write_json("questions.json", {"questions": questions})


def write_annotations(ids):
    rotated = [
        make_annotation(index, ANSWERS[index % 10 :] + ANSWERS[: index % 10]) for index in ids
    ]
    return write_json("annotations.json", {"annotations": rotated})


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "zip"])
def test_questions_are_joined_with_annotations_in_any_encoding(encoding):
    path = write_questions([9, 4])
    text = json.dumps(json.loads(path.read_text()), ensure_ascii=False, indent=1)
    if encoding == "zip":
        with zipfile.ZipFile(path := Path("questions.zip"), "w") as archive:
            archive.writestr("questions.json", text)
            archive.writestr("__MACOSX/._questions.json", "")
    else:
        path.write_text(text, encoding, newline="\r\n")
    read_vqa2(path, TABLE, write_annotations([4, 9]))
    table = read_table(TABLE, "questions").to_pydict()
    assert (table["question_id"], table["image_id"]) == (["9", "4"], ["4", "2"])
    assert table["answer"] == ["007", "cat"]
    assert table["question"][0] == "What's in the café?"


@pytest.mark.parametrize(
    ("question_ids", "annotation_ids", "message"),
    [
        ([1, 1], [1], "question 1 appears more than once"),
        ([1, 2], [1], r"annotations\.json lacks 1 .* such as 2"),
        ([1], [1, 3], r"questions\.json lacks 1 .* such as 3"),
        ([], [], r"questions\.json: .*length >= 1"),
    ],
)
def test_mismatched_files_name_the_question(question_ids, annotation_ids, message):
    with pytest.raises(InputError, match=message):
        read_vqa2(write_questions(question_ids), TABLE, write_annotations(annotation_ids))


def test_top_level_arrays_and_unlabeled_splits_are_read():
    read_vqa2(write_questions([9, 4]), TABLE, write_annotations([4, 9]))
    wrapped = read_table(TABLE, "questions")
    for name in "questions", "annotations":
        write_json(f"{name}.json", json.loads(Path(f"{name}.json").read_text())[name])
    read_vqa2(Path("questions.json"), TABLE, Path("annotations.json"))
    assert read_table(TABLE, "questions") == wrapped
    read_vqa2(Path("questions.json"), TABLE)
    assert read_table(TABLE, "questions") == wrapped.select(["question_id", "image_id", "question"])


def test_visual_genome_adds_only_in_vocabulary_answers_for_fit_images():
    read_vqa2(write_questions(range(100)), TABLE, write_annotations(range(100)))
    Vocabulary(SPECIAL_TOKENS, ["cat"]).save(Path("v"))
    images = [{"image_id": 500 + index, "coco_id": index or None} for index in range(60)]
    qas = [
        {"qa_id": index, "question": "Who?", "answer": answer}
        for index, answer in enumerate(["A cat.", "Owl."])
    ]
    pairs = write_json("pairs.json", [{"id": 500 + index, "qas": qas} for index in range(60)])
    read_vg_questions(pairs, write_json("images.json", images), [TABLE], Path("extra"))
    build_targets([TABLE], Path("v"), Path("fit"), Path("holdout"), 0.2, Path("extra"))
    fit, holdout = (read_table(Path(name), "examples").to_pylist() for name in ("fit", "holdout"))
    added = [row for row in fit + holdout if row["question_id"].startswith("vg")]
    fit_image_ids = {row["image_id"] for row in fit if row not in added}
    assert sorted(row["image_id"] for row in added) == sorted(fit_image_ids - {"0"})
    assert all(row in fit and row["target_answers"] == [0] for row in added)


def test_invalid_record_reports_its_json_path():
    path = write_json("bad.json", {"questions": [{"question_id": 1, "image_id": 1}]})
    with pytest.raises(InputError, match=r"bad\.json: .*`question`.*questions\[0\]"):
        read_vqa2(path, TABLE, write_annotations([1]))


def test_vocabulary_vectors_and_soft_targets():
    read_vqa2(write_questions(range(100)), TABLE, write_annotations(range(100)))
    Path("glove.txt").write_text("what 1 2\nzebra 3 4\n")
    vocabulary, vectors, fit, holdout = map(Path, ["v.json", "vectors", "fit", "holdout"])
    build_vocabulary([TABLE], [TABLE], vocabulary, 11)
    embed_vocabulary(vocabulary, vectors, "", Path("glove.txt"))
    actual = Vocabulary.load(vocabulary)
    assert actual == Vocabulary(
        [*SPECIAL_TOKENS, "'s", "café", "in", "the", "what"],
        ["2", "cat", "dog"],
        tokenizer_version=2,
    )
    assert load_file(vectors)["vectors"][-2:].tolist() == [[0, 0], [1, 2]]

    build_targets([TABLE], vocabulary, fit, holdout, 0.2)
    fit_table, holdout_table = read_table(fit, "examples"), read_table(holdout, "examples")
    assert len(fit_table) + len(holdout_table) == 100
    assert not {*fit_table["image_id"].to_pylist()} & {*holdout_table["image_id"].to_pylist()}
    np.testing.assert_allclose(
        build_dense_targets(holdout_table.slice(3, 2), 3), [[1, 0.9, 0.6]] * 2
    )


def test_clitics_are_separate_tokens():
    text = "Isn\N{RIGHT SINGLE QUOTATION MARK}t the man's T-shirt 'red'?"
    assert split_words(text) == ["is", "n't", "the", "man", "'s", "t", "shirt", "red"]


def test_empty_long_and_unknown_questions_are_encoded():
    vocabulary = Vocabulary([*SPECIAL_TOKENS, "a"], [])
    tokens = vocabulary.encode(["?", "a " * 99, "猫 a"], max_words=3)
    assert tokens.tolist() == [[1, 0, 0], [2, 2, 2], [1, 2, 0]]


def test_the_official_archives_are_found_and_read(real_data):
    raw = RawFiles({"vqa2": real_data / "vqa2-text"}, DownloadSettings())
    questions = raw.locate("vqa2", "v2_OpenEnded_mscoco_train2014_questions.json")
    read_vqa2(questions, TABLE, raw.locate("vqa2", "v2_mscoco_train2014_annotations.json"))
    assert len(read_table(TABLE, "questions")) == 60_586


def test_ids_may_be_strings_and_only_answers_are_required():
    questions = [{"question_id": "007", "image_id": "00c0ffee", "question": "Which paint?"}]
    answers = [{"answer": answer} for answer in ("plum", "Teal", "teal")]
    annotations = write_json("a.json", [{"question_id": "007", "answers": answers}])
    read_vqa2(write_json("q.json", questions), TABLE, annotations)
    [row] = read_table(TABLE, "questions").to_pylist()
    # As for the image's file name, leading zeros are dropped.
    assert (row["question_id"], row["image_id"], row["answer"]) == ("007", "c0ffee", "teal")
