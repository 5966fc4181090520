"""The region source registry, keyed by `detector.kind`. See docs/extending.md."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

from relvqa.settings.datasets import VISUAL_GENOME
from relvqa.settings.stage import Files, RawData, Stage, make_name_type

LABEL_FILENAMES = {"labels": "objects_vocab.txt", "attributes": "attributes_vocab.txt"}


class RegionSource(NamedTuple):
    """A detector's stage writes the directory `detector`, whose detector.json has its `kind`."""

    rule: str  # the name of the stage's rule
    stage: Stage | None  # None if regions are imported; its list_inputs takes the RawData
    loader: str | None  # module:name; takes that directory, and returns a Detector
    # The name that results and exports give its pretrained weights; never a local path.
    get_pretrained_name: Callable[[RawData], str | None] = lambda raw: None
    needs_detectron2: bool = False
    is_trained: bool = False  # whether the stage gets compute.detector_threads and a GPU
    needs_network: bool = False  # whether the stage must run on the node that submits jobs

    @property
    def has_detector(self) -> bool:
        return self.stage is not None


def _list_training_inputs(raw: RawData) -> Files:
    shards = range(raw.params.compute.shards)
    return {
        "objects": f"artifacts/data/{VISUAL_GENOME}/objects.parquet",
        "images": [f"artifacts/data/images/{VISUAL_GENOME}/{shard:03}.parquet" for shard in shards],
    }


def _get_training_arguments(raw: RawData) -> dict[str, Any]:
    return {
        "image_directories": lambda wildcards: raw.locate_genome_images(),
        "network": raw.params.detector.faster_rcnn,
        "settings": raw.params.detector.training,
        "compute": raw.params.compute,
    }


def _list_published_inputs(raw: RawData) -> Files:
    label_paths = {
        key: raw.resolve_setting(f"detector.published.{key}")
        if getattr(raw.params.detector.published, key)
        else raw.locate("detector", filename)
        for key, filename in LABEL_FILENAMES.items()
    }
    return {"weights": raw.resolve_setting("detector.published.weights"), **label_paths}


def _list_hub_inputs(raw: RawData) -> Files:
    directory = raw.resolve_setting(f"detector.{raw.params.detector.kind}.model")
    return {"model_directory": directory} if raw.exists(directory) else {}


def _get_hub_name(raw: RawData) -> str:
    if inputs := _list_hub_inputs(raw):
        return inputs["model_directory"].name
    settings = getattr(raw.params.detector, raw.params.detector.kind)
    return f"{settings.model}@{settings.revision}" if settings.revision else settings.model


REGION_SOURCES: dict[str, RegionSource] = {
    "faster_rcnn": RegionSource(
        rule="train_detector",
        stage=Stage(
            "relvqa.regions.train_detector:train_detector",
            _list_training_inputs,
            _get_training_arguments,
            mem_mb=16000,
        ),
        loader="relvqa.regions.faster_rcnn:FasterRCNN.load",
        needs_detectron2=True,
        is_trained=True,
    ),
    "published": RegionSource(
        rule="convert_detector",
        stage=Stage(
            "relvqa.regions.published:convert_detector",
            _list_published_inputs,
            lambda raw: raw.params.detector.published.model_dump(
                include={"short_side", "long_side", "proposals"}
            ),
        ),
        loader="relvqa.regions.faster_rcnn:FasterRCNN.load",
        get_pretrained_name=lambda raw: raw.resolve_setting("detector.published.weights").name,
        needs_detectron2=True,
    ),
    "huggingface": RegionSource(
        rule="fetch_detector",
        stage=Stage(
            "relvqa.regions.huggingface:fetch_detector",
            _list_hub_inputs,
            lambda raw: {"settings": raw.params.detector.huggingface},
        ),
        loader="relvqa.regions.huggingface:Detr",
        get_pretrained_name=_get_hub_name,
        needs_network=True,
    ),
    "image_text": RegionSource(
        rule="fetch_encoder",
        stage=Stage(
            "relvqa.regions.image_text:fetch_encoder",
            _list_hub_inputs,
            lambda raw: {"settings": raw.params.detector.image_text},
            mem_mb=3000,
        ),
        loader="relvqa.regions.image_text:GridEncoder",
        get_pretrained_name=_get_hub_name,
        needs_network=True,
    ),
    "imported": RegionSource(
        rule="import_regions",
        stage=None,
        loader=None,
        get_pretrained_name=lambda raw: f"{raw.params.detector.imported.name} (imported features)",
    ),
}

if TYPE_CHECKING:
    RegionSourceName = str
else:
    RegionSourceName = make_name_type(REGION_SOURCES.keys)
