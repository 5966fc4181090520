"""Settings for detectors, region selection and imported region features."""

from typing import Annotated, Self

from pydantic import Field, PositiveInt, model_validator

from relvqa.settings.region_sources import REGION_SOURCES, RegionSource, RegionSourceName
from relvqa.settings.section import Precision, Section, Seed


class ImportSettings(Section):
    name: str = Field(
        "bottom-up",
        description="Extractor identifier, which models check; change it with the extractor.",
    )
    feature_width: int = Field(2048, ge=1, le=65_536, description="Feature dimension of a region.")
    vqa2: list[str] = Field(
        [], description="COCO feature files or directories; default: the VQA v2 directory."
    )
    gqa: list[str] = Field(
        [], description="GQA feature files or directories; default: the GQA directory."
    )
    vg: list[str] = Field(
        [], description="Visual Genome feature files or directories; default: its directory."
    )
    labels: str | None = Field(
        None, description="Object label file; default: objects_vocab.txt in those directories."
    )
    attributes: str | None = Field(
        None,
        description="Attribute label file; default: attributes_vocab.txt in those directories.",
    )
    compare_statistics: bool = Field(
        True, description="Reject features whose statistics indicate different extractors."
    )
    npz_counts_background: bool | None = Field(
        None, description="Whether label id 0 of NPZ files is the background; null detects it."
    )


ImageSide = Annotated[int, Field(ge=32, le=4096)]


class RegionSettings(Section):
    min_count: int = Field(
        36, ge=1, le=100, description="Minimum regions per image; 10 for adaptive features."
    )
    max_count: int = Field(
        36, ge=1, le=100, description="Maximum regions per image; 100 for adaptive features."
    )
    confidence: float = Field(
        0.2,
        ge=0,
        le=1,
        description="Confidence threshold, applied between min_count and max_count.",
    )
    nms_iou: float = Field(0.6, gt=0, le=1, description="IoU threshold of non-maximum suppression.")
    precision: Precision = "auto"

    @model_validator(mode="after")
    def _check_count_range(self) -> Self:
        if self.min_count > self.max_count:
            raise ValueError("min_count must not exceed max_count")
        return self


class FasterRCNNSettings(Section):
    blocks: list[Annotated[int, Field(ge=1, le=64)]] = Field(
        [3, 4, 23, 3], min_length=4, max_length=4, description="Blocks in res2 to res5."
    )
    width: int = Field(
        64, ge=2, le=256, description="Stem channels; the feature dimension is 32 times this."
    )
    short_side: ImageSide = Field(600, description="Target length of the shorter side, in pixels.")
    long_side: ImageSide = Field(1000, description="Maximum length of the longer side, in pixels.")
    anchor_sizes: list[PositiveInt] = Field(
        [64, 128, 256, 512],
        min_length=1,
        description="Anchor sizes, in pixels of the resized image.",
    )
    pooler_size: int = Field(14, ge=2, le=28, description="Output resolution of RoI pooling.")
    proposals: int = Field(300, ge=1, le=2000, description="Proposals scored per image.")


class DetectorTrainingSettings(Section):
    labels: int = Field(
        1600, ge=1, le=30_000, description="Number of object classes; the most frequent are used."
    )
    attributes: int = Field(
        400, ge=1, le=30_000, description="Number of attribute classes; the most frequent are used."
    )
    steps: int = Field(180_000, ge=1, description="Number of optimizer steps.")
    batch_size: int = Field(8, ge=1, le=1024, description="Images per optimizer step.")
    regions_per_image: int = Field(
        64, ge=2, le=1024, description="Proposals sampled per training image."
    )
    learning_rate: float = Field(
        0.0005, gt=0, le=1, description="Peak learning rate of AdamW's one-cycle schedule."
    )
    seed: Seed = Field(0, description="Random seed for initialization and image order.")
    precision: Precision = "auto"


class HuggingFaceSettings(Section):
    model: str = Field(
        "facebook/detr-resnet-50", description="Hub id or local directory of a DETR model."
    )
    revision: str | None = Field(
        None, min_length=1, description="Hub branch, tag or commit; default: main."
    )
    short_side: ImageSide = Field(480, description="Target length of the shorter side, in pixels.")
    long_side: ImageSide = Field(800, description="Maximum length of the longer side, in pixels.")


class ImageTextSettings(Section):
    model: str = Field(
        "google/siglip2-base-patch16-224",
        description="Hub id or local directory of a fixed-resolution SigLIP or SigLIP 2 model.",
    )
    revision: str | None = Field(
        None, min_length=1, description="Hub branch, tag or commit; default: main."
    )


class PublishedSettings(Section):
    weights: str | None = Field(None, description="An airsplay, Hugging Face or bua-d2 checkpoint.")
    labels: str | None = Field(
        None, description="Object label file; default: objects_vocab.txt next to the checkpoint."
    )
    attributes: str | None = Field(
        None,
        description="Attribute label file; default: attributes_vocab.txt next to the checkpoint.",
    )
    short_side: ImageSide = Field(600, description="Target length of the shorter side, in pixels.")
    long_side: ImageSide = Field(1000, description="Maximum length of the longer side, in pixels.")
    proposals: int | None = Field(
        None,
        ge=1,
        le=2000,
        description="Proposals scored per image; default: the checkpoint authors' value.",
    )


class DetectorSettings(Section):
    kind: RegionSourceName = Field(
        "faster_rcnn",
        description="faster_rcnn (trained here), published, huggingface, image_text or imported.",
    )
    faster_rcnn: FasterRCNNSettings = FasterRCNNSettings()
    training: DetectorTrainingSettings = DetectorTrainingSettings()
    published: PublishedSettings = PublishedSettings()
    huggingface: HuggingFaceSettings = HuggingFaceSettings()
    image_text: ImageTextSettings = ImageTextSettings()
    imported: ImportSettings = ImportSettings()

    @property
    def source(self) -> RegionSource:
        return REGION_SOURCES[self.kind]

    @model_validator(mode="after")
    def _check_published_weights(self) -> Self:
        if self.kind == "published" and not self.published.weights:
            raise ValueError("published.weights must name the checkpoint when kind is published")
        return self

    def check_proposal_count(self, regions: RegionSettings) -> None:
        """Require `regions.min_count` proposals, since each yields at most one region."""
        counts = {"faster_rcnn": self.faster_rcnn.proposals, "published": self.published.proposals}
        if (proposal_count := counts.get(self.kind)) and proposal_count < regions.min_count:
            raise ValueError(
                f"detector.{self.kind}.proposals: {proposal_count} is less than "
                f"regions.min_count, which is {regions.min_count}"
            )
