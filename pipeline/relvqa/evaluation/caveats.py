"""The fields of a result that qualify its score, and their text in tables and reports."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from relvqa.io.files import read_document

Labels = dict[str, str | bool | list[str]]  # the fields of a result that come from the settings


class Caveat(NamedTuple):
    label: str  # shown beside the score
    explanation: str  # shown once, under the table


def label_detector_overlap(detector_kind: str, image_sets: Collection[str]) -> dict[str, str]:
    """Return a result label if the detector was trained on some images of `image_sets`.

    The published detector was trained on Visual Genome, which overlaps COCO's val and contains
    GQA's. Imported features do not record their extractor, but COCO's are usually that detector's.
    """
    if detector_kind == "published" and {"coco_val", "gqa_val"} & {*image_sets}:
        return {"detector_saw_val": "published detector"}
    if detector_kind == "imported" and "coco_val" in image_sets:
        return {"detector_saw_val": "imported features, if they are bottom-up features"}
    return {}


def read_bad_images(paths: Iterable[Path]) -> list[str]:
    """Return the error message of each missing or unreadable image."""
    return [
        error for path in paths for error in read_document(path, "bad_images")["images"].values()
    ]


def list_caveats(result: Mapping[str, Any]) -> Iterator[Caveat]:
    if result.get("scene_graphs") == "oracle":
        yield Caveat("oracle", "The model read the ground-truth scene graphs.")
    if result.get("seen_in_training"):
        yield Caveat("seen in training", "The model was trained on the scored questions.")
    if origin := result.get("answer_vocabulary"):
        yield Caveat("answers from val", f"The answer vocabulary is {origin}.")
    if regions := result.get("detector_saw_val"):
        explanation = f"The detector was trained on some of the scored images ({regions})."
        yield Caveat("detector saw val", explanation)
    if count := result.get("images_also_in_training"):
        label = f"{count:,} training image{'s' * (count > 1)}"
        yield Caveat(label, "Scored images that also have other questions in the training split.")
    if count := result.get("excluded_training_rows"):
        label = f"{count:,} row{'s' * (count > 1)} excluded"
        yield Caveat(label, "Training rows that repeat a val or test row were not trained on.")
    if count := len(result.get("bad_images", [])):
        label = f"{count:,} bad image{'s' * (count > 1)}"
        yield Caveat(label, "Missing or unreadable, in the training or the scored split.")


def list_footnotes(results: Collection[Mapping[str, Any]]) -> list[str]:
    """Return one footnote for each distinct caveat of `results`, and their pretrained models."""
    distinct = dict.fromkeys(caveat for result in results for caveat in list_caveats(result))
    footnotes = [f"{caveat.label}: {caveat.explanation}" for caveat in distinct]
    names = dict.fromkeys(
        name for result in results for name in result.get("pretrained_models", [])
    )
    return [*footnotes, f"pretrained models: {', '.join(names)}."] if names else footnotes
