"""Settings for datasets, downloads, vocabularies and the generated demo data."""

from typing import Annotated, Literal, Self

from pydantic import Field, field_validator, model_validator

from relvqa.io.download_catalog import DOWNLOAD_CATALOG
from relvqa.settings.datasets import DATASETS, VISUAL_GENOME, DatasetName
from relvqa.settings.section import Section, Seed


class DataSettings(Section):
    name: str = Field(
        "demo",
        min_length=1,
        description="Label recorded in every result; demo generates synthetic data.",
    )
    root: str | None = Field(
        None, description="Directory that contains vqa2/, vqacp2/, gqa/ and vg/."
    )
    vqa2: str | None = Field(
        None, description="Directory of VQA v2 and its COCO images, if not under root."
    )
    vqacp2: str | None = Field(None, description="Directory of VQA-CP v2, if not under root.")
    gqa: str | None = Field(None, description="Directory of GQA, if not under root.")
    vg: str | None = Field(None, description="Directory of Visual Genome, if not under root.")
    own_questions: str | None = Field(
        None, description="CSV or JSON Lines question file of a custom dataset."
    )
    own_images: str | None = Field(None, description="Image directory of the custom dataset.")
    own_val: float = Field(
        0.2,
        gt=0,
        lt=1,
        description="Fraction of its images assigned to val, if no row has split val.",
    )
    dataset: DatasetName = Field(
        "vqa2", description="Dataset of the default target: vqa2, vqa2plus, vqacp2, gqa or own."
    )
    vg_questions: bool = Field(
        True, description="Whether vqa2plus adds Visual Genome's questions to train and val."
    )
    gqa_training: Literal["balanced", "all"] = Field(
        "balanced", description="GQA question subset for training: balanced or all."
    )
    gqa_evaluation: Literal["balanced", "all"] = Field(
        "balanced",
        description="GQA question subset for evaluation; the consistency metric requires all.",
    )
    max_bad_images: float = Field(
        0.01,
        ge=0,
        le=0.5,
        description="Maximum fraction of missing or unreadable images per image set.",
    )
    holdout: float = Field(
        0.05,
        ge=0,
        le=0.5,
        description="Fraction of training images held out to select epochs and ensemble weights.",
    )

    @property
    def is_generated(self) -> bool:
        return self.name == "demo"

    @property
    def main_split(self) -> str:
        """The default target's `{dataset}_{split}`, which prefixes its result filenames."""
        return f"{self.dataset}_{DATASETS[self.dataset].scored_splits[0]}"

    @property
    def main_result(self) -> str:
        return f"results/{self.main_split}_all.json"

    def get_training_splits(self, dataset: str) -> list[str]:
        splits = DATASETS[dataset].training_splits
        return [split for split in splits if split != VISUAL_GENOME or self.vg_questions]

    @model_validator(mode="after")
    def _check_data_paths(self) -> Self:
        has_directory = any([self.root, self.vqa2, self.vqacp2, self.gqa, self.vg, self.own_images])
        if self.is_generated and has_directory:
            raise ValueError("name is demo, which reads no data directory: set another name")
        if not self.is_generated and not has_directory:
            raise ValueError("root must name the directory that contains vqa2/, gqa/ or vg/")
        own_paths = [self.own_questions, self.own_images]
        if (any(own_paths) or self.dataset == "own") and not all(own_paths):
            raise ValueError("a custom dataset needs both own_questions and own_images")
        return self


class DownloadSettings(Section):
    groups: list[Literal["vqa2", "vqacp2", "gqa", "vg", "glove", "detector"]] = Field(
        [], description="Download the missing files of vqa2, vqacp2, gqa, vg, glove or detector."
    )
    addresses: dict[str, Annotated[str, Field(pattern=r"^https?://")]] = Field(
        {}, description="URL overrides, such as vqa2/val2014.zip: https://..."
    )

    @field_validator("addresses")
    @classmethod
    def _check_download_keys(cls, addresses: dict[str, str]) -> dict[str, str]:
        if unknown_keys := [name for name in addresses if name not in DOWNLOAD_CATALOG]:
            raise ValueError(f"{unknown_keys[0]} is not one of {', '.join(DOWNLOAD_CATALOG)}")
        return addresses


class DemoSettings(Section):
    seed: Seed = Field(0, description="Random seed for scenes and questions.")
    train_images: int = Field(
        5000, ge=1, le=100_000, description="Number of images per train split."
    )
    val_images: int = Field(800, ge=1, le=100_000, description="Number of images per other split.")
    vg_images: int = Field(
        800, ge=1, le=100_000, description="Number of images in Visual Genome format."
    )
    questions_per_image: int = Field(6, ge=1, le=30, description="Maximum questions per image.")


class VocabularySettings(Section):
    min_answer_count: int = Field(
        9, ge=1, description="Minimum training questions per answer, in VQA v2 and VQA-CP."
    )
    answers_from_val: bool = Field(
        False, description="Also count VQA v2 val answers, for the standard 3,129 classes."
    )
    glove: str | None = Field(None, description="A GloVe text file; null uses spaCy's vectors.")
    spacy_model: str = Field(
        "en_core_web_lg", description="spaCy model for dependency parsing and word vectors."
    )
