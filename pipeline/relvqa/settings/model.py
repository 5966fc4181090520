"""Settings for a VQA model and for its training."""

from typing import TYPE_CHECKING, Literal, Self

from pydantic import Field, model_validator

from relvqa.models.catalogue import FUSIONS
from relvqa.settings.section import Precision, Section
from relvqa.settings.stage import make_name_type

if TYPE_CHECKING:
    FusionName = str
else:
    FusionName = make_name_type(FUSIONS.keys)


class ModelSettings(Section):
    fusion: FusionName = Field("butd", description=f"One of {', '.join(FUSIONS)}.")
    glimpses: int = Field(4, ge=1, le=64, description="Number of BAN attention maps.")
    counter: bool = Field(True, description="Whether BAN has the counting module.")
    mutan_glimpses: int = Field(2, ge=1, le=64, description="Number of MUTAN attention maps.")
    mutan_rank: int = Field(
        15, ge=1, le=64, description="Rank of each slice of MUTAN's core tensor."
    )
    mutan_hidden_layer: bool = Field(
        True, description="Whether MUTAN scores regions through a hidden layer."
    )
    attention: bool = Field(
        True, description="Use graph attention; false uses graph convolutions in spa and sem."
    )
    question_adaptive: bool = Field(
        True, description="Whether the relation encoder is conditioned on the question."
    )
    width: int = Field(
        1024,
        ge=2,
        le=8192,
        description="Hidden dimension of the question encoder, relation encoder and fusion.",
    )
    heads: int = Field(16, ge=1, le=128, description="Number of graph attention heads.")
    geometry_width: int = Field(
        64,
        ge=8,
        le=1024,
        multiple_of=8,
        description="Dimension of the implicit relation's box embedding.",
    )
    bidirectional: bool = Field(True, description="Whether the question GRU is bidirectional.")
    max_words: int = Field(
        14, ge=1, le=256, description="Questions are truncated to this many tokens."
    )
    dropout: float = Field(0.2, ge=0, le=0.9, description="Dropout rate before each linear layer.")
    classifier_dropout: float = Field(
        0.5, ge=0, le=0.9, description="Dropout rate before the output layer."
    )

    @model_validator(mode="after")
    def _check_width(self) -> Self:
        if self.width % self.heads or (self.bidirectional and self.width % 2):
            raise ValueError("width must be a multiple of heads, and even if bidirectional")
        return self


class TrainSettings(Section):
    epochs: int = Field(20, ge=1, le=1000, description="Number of training epochs.")
    min_steps: int = Field(
        0, ge=0, le=100_000, description="Epochs are added until there are this many steps."
    )
    batch_size: int = Field(256, ge=1, le=65_536, description="Questions per optimizer step.")
    questions_per_image: int = Field(
        6,
        ge=1,
        le=64,
        description="Maximum questions batched together per image; 1 is a uniform shuffle.",
    )
    loss: Literal["binary", "softmax"] = Field(
        "binary", description="Cross-entropy: binary for each answer, or softmax over all."
    )
    repeat_exponent: float = Field(
        0.0,
        ge=0,
        le=1,
        description="With softmax, n questions with one image and answer each weigh n ** -this.",
    )
    optimiser: Literal["adamax", "adam", "adamw"] = Field(
        "adamax", description="adamax, adam, or adamw with weight decay 0.05."
    )
    learning_rate: float = Field(0.002, gt=0, le=1, description="Learning rate after the warmup.")
    schedule: Literal["step", "linear"] = Field(
        "step",
        description="step uses the next four settings; linear decays to 0, keeping the last epoch.",
    )
    warmup_epochs: int = Field(
        4, ge=1, description="The learning rate increases linearly until this epoch."
    )
    decay_after: int = Field(15, ge=1, description="Epochs before the first learning rate decay.")
    decay_every: int = Field(2, ge=1, description="Epochs between learning rate decays.")
    decay_factor: float = Field(0.5, gt=0, le=1, description="Learning rate multiplier per decay.")
    gradient_clip: float = Field(0.25, gt=0, description="Maximum gradient norm.")
    shuffle_regions: bool = Field(
        False, description="Control experiment: replace each image's regions with another image's."
    )
    precision: Precision = "auto"

    @model_validator(mode="after")
    def _check_repeat_exponent(self) -> Self:
        if self.repeat_exponent and self.loss != "softmax":
            raise ValueError("repeat_exponent must be 0 unless loss is softmax")
        return self

    def get_epoch_count(self, steps_per_epoch: int) -> int:
        return max(self.epochs, -(-self.min_steps // steps_per_epoch))
