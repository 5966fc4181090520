"""Settings for the spatial and semantic graphs."""

from typing import Annotated

from pydantic import Field

from relvqa.settings.section import Precision, Section, Seed

# ReGAT's first author lists the first fourteen; the paper's examples add the last.
DEFAULT_PREDICATES = [
    "wearing", "sitting on", "standing on", "riding", "eating", "hanging from", "carrying",
    "attached to", "walking on", "playing", "covering", "lying on", "watching", "looking at",
    "holding",
]  # fmt: skip


class SpatialSettings(Section):
    overlap_iou: float = Field(0.5, gt=0, le=1, description="Minimum IoU of the overlap relation.")
    max_distance: float = Field(
        0.5,
        gt=0,
        le=1,
        description="Maximum center distance of an edge, as a fraction of the image diagonal.",
    )


class SemanticSettings(Section):
    predicates: (
        Annotated[list[str], Field(min_length=1, max_length=255)]
        | Annotated[int, Field(ge=1, le=255)]
    ) = Field(
        DEFAULT_PREDICATES,
        description="Predicate names, or the number of most frequent predicates to use.",
    )
    match_iou: float = Field(
        0.5, gt=0, le=1, description="Minimum IoU to match a region to an annotated box."
    )
    holdout: float = Field(
        0.08,
        gt=0,
        le=0.33,
        description="Fraction of images held out to tune the edge threshold, and again to test.",
    )
    width: int = Field(256, ge=1, le=4096, description="Embedding dimension of each input.")
    epochs: int = Field(8, ge=1, le=1000, description="Number of training epochs.")
    batch_size: int = Field(32, ge=1, le=4096, description="Images per optimizer step.")
    pairs_per_image: int = Field(
        64,
        ge=1,
        le=10_000,
        description="Region pairs sampled per image: positives first, then negatives.",
    )
    learning_rate: float = Field(
        0.001, gt=0, le=1, description="Peak learning rate of AdamW's one-cycle schedule."
    )
    seed: Seed = Field(0, description="Random seed for initialization and sampling.")
    precision: Precision = "auto"
