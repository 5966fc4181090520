"""The dataset registry: splits, readers, images and scorers. See docs/extending.md."""

from collections.abc import Callable, Mapping
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from relvqa.settings.stage import Files, RawData, Stage, make_name_type

VISUAL_GENOME = "vg"  # a directory, an image set, and a training split of vqa2plus


class Source(NamedTuple):
    """The files of one or more datasets, and how they are read and scored."""

    # Its list_inputs takes the RawData and a split, and returns at least `questions`.
    reader: Stage
    scorer: str  # module:name of a Scorer
    # The directories of a split's images; None if `image_sets` names another source's.
    locate_images: Callable[[RawData, str], list[Path]] | None = None
    image_sets: Mapping[str, list[str]] = MappingProxyType({})  # by default, {source}_{split}
    # Split -> earlier splits that may contain its images, whose regions it then reuses.
    overlaps: Mapping[str, list[str]] = MappingProxyType({})
    submission: str | None = None  # module:name; builds a record from a question id and answer
    list_scorer_inputs: Callable[[RawData, str], Files] = lambda raw, split: {}
    # The id type that matches its images to Visual Genome's; None if they cannot overlap.
    genome_ids: Literal["coco", "gqa"] | None = None
    # module:name; takes the RawData at planning time, and returns additional reader inputs.
    migration: str | None = None
    reads_all_splits: bool = False  # one job, with an output for each split instead of `table`
    names_images_by_path: bool = False  # instead of by a file's stem
    has_scene_graphs: bool = False
    drops_rare_answers: bool = False  # by vocabulary.min_answer_count


class Dataset(NamedTuple):
    """A target's {dataset}: the training and evaluation splits of one source."""

    source: str
    training_splits: list[str]
    scored_splits: list[str]  # the first is the default target's
    unlabeled_splits: list[str]  # only a test server can score these
    allows_val_answers: bool = False  # whether vocabulary.answers_from_val applies


def list_splits(source: str) -> list[str]:
    """Return the splits that the source's reader writes."""
    datasets = [dataset for dataset in DATASETS.values() if dataset.source == source]
    splits = (
        split
        for dataset in datasets
        for split in (*dataset.training_splits, *dataset.scored_splits, *dataset.unlabeled_splits)
    )
    return [split for split in dict.fromkeys(splits) if split != VISUAL_GENOME]


def get_source(dataset: str) -> Source:
    return SOURCES[DATASETS[dataset].source]


COCO_SPLITS = {
    "train": "train2014",
    "val": "val2014",
    "testdev": "test-dev2015",
    "test": "test2015",
}


def _list_vqa2_files(raw: RawData, split: str) -> Files:
    stem = f"mscoco_{COCO_SPLITS[split]}"
    files = {"questions": raw.locate("vqa2", f"v2_OpenEnded_{stem}_questions.json")}
    if split not in DATASETS["vqa2"].unlabeled_splits:
        files["annotations"] = raw.locate("vqa2", f"v2_{stem}_annotations.json")
    return files


def _list_vqacp2_files(raw: RawData, split: str) -> Files:
    keys = "questions", "annotations"
    return {key: raw.locate("vqacp2", f"vqacp_v2_{split}_{key}.json") for key in keys}


def _list_gqa_files(raw: RawData, split: str) -> Files:
    data = raw.params.data
    subset = data.gqa_training if split == "train" else data.gqa_evaluation
    subset = "all" if split == "submission" else "balanced" if data.is_generated else subset
    stem = f"{split}_{subset}_questions"
    names = [f"{stem}.json"]
    if stem == "train_all_questions" and not raw.exists(raw.directories["gqa"] / names[0]):
        names = [f"{stem}/{stem}_{index}.json" for index in range(10)]
    return {"questions": [raw.locate("gqa", name) for name in names]}


def _list_gqa_choices(raw: RawData, split: str) -> Files:
    choices = raw.locate("gqa", f"{split}_choices.json")
    return {"choices": choices} if raw.is_available(choices) else {}


def _list_own_files(raw: RawData, split: str) -> Files:
    return {name: raw.resolve_setting(f"data.own_{name}") for name in ("questions", "images")}


def _get_own_arguments(raw: RawData) -> dict[str, Any]:
    def get_directory_name(wildcards: Any) -> str:
        return raw.resolve_setting("data.own_images").name

    return {"val_fraction": raw.params.data.own_val, "directory_name": get_directory_name}


SOURCES: dict[str, Source] = {
    "vqa2": Source(
        reader=Stage("relvqa.datasets.vqa2:read_vqa2", _list_vqa2_files),
        scorer="relvqa.evaluation.vqa_score:VqaScorer",
        locate_images=lambda raw, split: [raw.locate("vqa2", COCO_SPLITS[split])],
        image_sets={split: [f"coco_{split.removesuffix('dev')}"] for split in COCO_SPLITS},
        submission="relvqa.datasets.vqa2:make_prediction",
        genome_ids="coco",
        drops_rare_answers=True,
    ),
    "vqacp2": Source(
        reader=Stage("relvqa.datasets.vqa2:read_vqa2", _list_vqacp2_files),
        scorer="relvqa.evaluation.vqa_score:VqaScorer",
        image_sets={split: ["coco_train", "coco_val"] for split in ("train", "test")},
        submission="relvqa.datasets.vqa2:make_prediction",
        genome_ids="coco",
        drops_rare_answers=True,
    ),
    "gqa": Source(
        reader=Stage(
            "relvqa.datasets.gqa:read_gqa",
            _list_gqa_files,
            lambda raw: {"is_answered": lambda wildcards: wildcards.split != "submission"},
        ),
        scorer="relvqa.evaluation.gqa_score:GqaScorer",
        locate_images=lambda raw, split: [raw.locate("gqa", "images")],
        overlaps={"submission": ["val", "testdev"]},
        submission="relvqa.datasets.gqa:Prediction",
        list_scorer_inputs=_list_gqa_choices,
        genome_ids="gqa",
        has_scene_graphs=True,
    ),
    "own": Source(
        reader=Stage("relvqa.datasets.own:read_own", _list_own_files, _get_own_arguments, 4000),
        migration="relvqa.datasets.own_split:list_migration_inputs",
        scorer="relvqa.evaluation.own_score:OwnScorer",
        locate_images=lambda raw, split: [raw.resolve_setting("data.own_images")],
        overlaps={"val": ["train"], "test": ["train", "val"]},
        submission="relvqa.datasets.vqa2:make_prediction",
        reads_all_splits=True,
        names_images_by_path=True,
    ),
}
DATASETS: dict[str, Dataset] = {
    "vqa2": Dataset("vqa2", ["train"], ["val"], ["testdev", "test"], allows_val_answers=True),
    "vqa2plus": Dataset("vqa2", ["train", "val", VISUAL_GENOME], ["val"], ["testdev", "test"]),
    "vqacp2": Dataset("vqacp2", ["train"], ["test"], []),
    "gqa": Dataset("gqa", ["train"], ["val", "testdev"], ["submission"]),
    "own": Dataset("own", ["train"], ["val", "test"], []),
}

if TYPE_CHECKING:
    DatasetName = str
    SourceName = str
else:
    DatasetName = make_name_type(DATASETS.keys)
    SourceName = make_name_type(SOURCES.keys)
