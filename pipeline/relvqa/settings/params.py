"""The root model of params.yaml, its cross-section validation and its loader."""

import difflib
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args, get_origin

from pydantic import Field, ValidationError, field_validator, model_validator
from pydantic_core import ErrorDetails

from relvqa.errors import InputError
from relvqa.settings.compute import ComputeSettings
from relvqa.settings.data import DataSettings, DemoSettings, DownloadSettings, VocabularySettings
from relvqa.settings.datasets import DATASETS, SourceName, get_source
from relvqa.settings.families import (
    SIMILARITY_VARIANTS,
    Architecture,
    get_built_in_variants,
    get_family,
)
from relvqa.settings.han import HAN_TRAINING_DEFAULTS, HanSettings, SceneGraphSettings
from relvqa.settings.model import ModelSettings, TrainSettings
from relvqa.settings.papers import TableSettings, build_paper_variants
from relvqa.settings.regions import DetectorSettings, RegionSettings
from relvqa.settings.relations import SemanticSettings, SpatialSettings
from relvqa.settings.section import Section, Seed
from relvqa.settings.similarity import SIMILARITY_TRAINING_DEFAULTS, SimilaritySettings
from relvqa.settings.variant import Variant, VariantChanges
from relvqa.settings.yaml_file import format_value, read_yaml, shorten_message

ENSEMBLES = ["regat", "all"]
MAX_ERROR_COUNT = 10
REGAT_MEMBERS = ["imp", "sem", "spa"]

Name = Annotated[str, Field(pattern=r"^[a-z0-9][a-z0-9_-]*$", max_length=64)]
WeightMethod = Literal["gated", "paper"]
WeightRule = dict[str, float] | WeightMethod  # fixed weights, or a fitting method


class EnsembleSettings(Section):
    members: list[Name] = Field(
        [*REGAT_MEMBERS, "han"],
        min_length=1,
        max_length=6,
        description="The variants that `all` combines.",
    )
    weights: dict[Name, Annotated[float, Field(gt=0)]] | None = Field(
        None, description="Fixed weight per member; null fits the weights on the holdout."
    )
    method: Literal["auto", WeightMethod] = Field(
        "auto",
        description="gated (per question) or paper (constant); auto is paper if data.name is.",
    )


class DatasetOverrides(Section):
    model: dict[str, Any] = {}
    train: dict[str, Any] = {}
    han: dict[str, Any] = {}
    han_train: dict[str, Any] = {}
    similarity: dict[str, Any] = {}
    similarity_train: dict[str, Any] = {}


class Params(Section):
    data: DataSettings = DataSettings()
    download: DownloadSettings = DownloadSettings()
    demo: DemoSettings = DemoSettings()
    vocabulary: VocabularySettings = VocabularySettings()
    detector: DetectorSettings = DetectorSettings()
    regions: RegionSettings = RegionSettings()
    spatial: SpatialSettings = SpatialSettings()
    semantic: SemanticSettings = SemanticSettings()
    scene_graphs: SceneGraphSettings = SceneGraphSettings()
    architecture: Architecture = Field(
        "features",
        description="features (model, han), or similarities (similarity), which needs image_text.",
    )
    model: ModelSettings = ModelSettings()
    train: TrainSettings = TrainSettings()
    han: HanSettings = HanSettings()
    han_train: TrainSettings = TrainSettings.model_validate(HAN_TRAINING_DEFAULTS)
    similarity: SimilaritySettings = SimilaritySettings()
    similarity_train: TrainSettings = TrainSettings.model_validate(SIMILARITY_TRAINING_DEFAULTS)
    by_dataset: dict[SourceName, DatasetOverrides] = Field(
        {}, description="Overrides of the six sections above: gqa: {han: {width: 256}}."
    )
    variants: dict[Name, VariantChanges] = Field(
        {}, description="Additional models, such as name: {like: imp, model: {fusion: ban}}."
    )
    seeds: list[Seed] = Field(
        [0], min_length=1, description="Random seeds; each model is trained once per seed."
    )
    ensemble: EnsembleSettings = EnsembleSettings()
    tables: TableSettings = TableSettings()
    compute: ComputeSettings = ComputeSettings()

    @cached_property
    def all_variants(self) -> dict[str, VariantChanges]:
        built_in = {name: VariantChanges(like=name) for name in get_built_in_variants()}
        return built_in | self.variants | build_paper_variants(self.tables)

    def get_variant(self, name: str, dataset: str = "vqa2") -> Variant:
        changes, architecture = self.all_variants[name], self._get_architecture(name)
        family = get_family(changes.like, architecture)
        overrides = self.by_dataset.get(DATASETS[dataset].source)

        def read_section(section: str | None) -> dict[str, Any]:
            values = getattr(self, section).model_dump() if section else {}
            return values | getattr(overrides, section or "", {})

        model = read_section(family.section) | changes.model
        model = family.resolve_settings(model, self.is_oracle(dataset))
        train = read_section(family.train_section) | changes.train
        return Variant.model_validate(
            {"like": changes.like, "architecture": architecture, "model": model, "train": train}
        )

    def is_oracle(self, dataset: str) -> bool:
        return self.scene_graphs.source == "oracle" and get_source(dataset).has_scene_graphs

    def uses_detector(self, names: Iterable[str], dataset: str) -> bool:
        """Return whether any variant in `names` reads regions or predicted scene graphs."""
        return any(
            inputs.regions or ("scenes" in inputs.graphs and not self.is_oracle(dataset))
            for inputs in (self.get_variant(name, dataset).list_inputs() for name in names)
        )

    def get_members(self, model: str) -> list[str]:
        """Return the variants of a target's {model}: an ensemble name, or names joined by +."""
        return {"regat": REGAT_MEMBERS, "all": self.ensemble.members}.get(model, model.split("+"))

    def get_fixed_weights(self, model: str) -> dict[str, float] | None:
        """Return the members' weights, or None if they must be fitted on the holdout."""
        members = self.get_members(model)
        if len(members) == 1:
            return {members[0]: 1.0}
        weights = self.ensemble.weights or {}
        return {name: weights[name] for name in members} if weights.keys() >= {*members} else None

    def get_weight_rule(self, model: str) -> WeightRule:
        """Return fixed weights or a fitting method; the papers' ensembles always use `paper`."""
        if weights := self.get_fixed_weights(model):
            return weights
        is_in_paper = {*self.get_members(model)} <= build_paper_variants(self.tables).keys()
        if is_in_paper or self.ensemble.method == "auto":
            return "paper" if is_in_paper or self.data.name == "paper" else "gated"
        return self.ensemble.method

    def _get_architecture(self, name: str) -> Architecture:
        """The papers' tables, `sem` and `bilstm` always use features."""
        like = self.variants[name].like if name in self.variants else name
        return self.architecture if like in SIMILARITY_VARIANTS else "features"

    def _check_variant(self, name: str, dataset: str, key: str) -> Variant:
        try:
            return self.get_variant(name, dataset)
        except ValidationError as error:
            details = error.errors()[0]
            field, *subkeys = details["loc"]
            family = get_family(self.all_variants[name].like, self._get_architecture(name))
            section = family.train_section if field == "train" else family.section
            if not section:  # its settings are not in params.yaml, so there is nothing to suggest
                raise ValueError(
                    f"{key}.{field}.{'.'.join(map(str, subkeys))}: {details['msg']}"
                ) from None
            # Within a variant, every family's sections are called model and train.
            display_path = key, field if key.startswith("variants") else section, *subkeys
            raise ValueError(
                _format_error({**details, "loc": (section, *subkeys)}, display_path)
            ) from None

    @field_validator("*", mode="before")
    @classmethod
    def _replace_null_section(cls, value: Any) -> Any:
        return {} if value is None else value

    @field_validator("han_train", mode="before")
    @classmethod
    def _apply_han_training_defaults(cls, value: Any) -> Any:
        return HAN_TRAINING_DEFAULTS | (value or {}) if isinstance(value, dict | None) else value

    @field_validator("similarity_train", mode="before")
    @classmethod
    def _apply_similarity_training_defaults(cls, value: Any) -> Any:
        is_section = isinstance(value, dict | None)
        return SIMILARITY_TRAINING_DEFAULTS | (value or {}) if is_section else value

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        if self.architecture == "similarities" and self.detector.kind != "image_text":
            raise ValueError(
                f"architecture: must be features with detector.kind {self.detector.kind}, since "
                "similarities requires image_text"
            )
        for dataset in self.by_dataset:
            self._check_variant("imp", dataset, f"by_dataset.{dataset}")
            han = self._check_variant("han", dataset, f"by_dataset.{dataset}").model
            if isinstance(han, HanSettings) and any(
                han.get_walk_settings(modality) != self.han.get_walk_settings(modality)
                for modality in ("images", "questions")
            ):
                raise ValueError(f"by_dataset.{dataset}.han: walk settings cannot vary by dataset")
        for name in self.variants:
            if name in get_built_in_variants() or name in [*ENSEMBLES, "gains"]:
                raise ValueError(f"variants.{name}: the name is reserved for a built-in model")
            for source in "vqa2", *self.by_dataset:
                self._check_variant(name, source, f"variants.{name}")
        if self.data.own_images and not self.detector.source.has_detector:
            raise ValueError(
                "detector.kind: data.own_images requires a detector, not imported features"
            )
        self.detector.check_proposal_count(self.regions)
        members, weights = self.ensemble.members, self.ensemble.weights
        for key, values in ("seeds", self.seeds), ("ensemble.members", members):
            if len(set(values)) < len(values):
                raise ValueError(f"{key}: contains a duplicate entry")
        for key, names in {"members": members, "weights": weights or {}}.items():
            valid_names = [*get_built_in_variants(), *self.variants]
            if unknown_names := [name for name in names if name not in valid_names]:
                raise ValueError(f"ensemble.{key}: {unknown_names[0]} is not one of {valid_names}")
        if weights is not None and self.get_fixed_weights("all") is None:
            raise ValueError("ensemble.weights: every member needs a weight")
        if self.data.holdout == 0 and not all(map(self.get_fixed_weights, ENSEMBLES)):
            raise ValueError(
                "ensemble.weights: with data.holdout 0, imp, sem, spa and all members need a weight"
            )
        return self


def load_params(path: Path = Path("params.yaml")) -> Params:
    return validate_params(read_yaml(path), path)


def validate_params(values: Any, source: Path) -> Params:
    if not isinstance(values, dict):
        raise InputError(f"{source} contains no settings. Run `relvqa init .` to write them.")
    try:
        return Params.model_validate(values)
    except ValidationError as error:
        # One line for each setting, however many items of its list are invalid.
        first_errors: dict[tuple[str, ...], ErrorDetails] = {}
        for details in error.errors():
            key = tuple(part for part in details["loc"] if isinstance(part, str))
            first_errors.setdefault(key, details)
        lines = [
            shorten_message(f"{source}: {_format_error(details)}")
            for details in islice(first_errors.values(), MAX_ERROR_COUNT)
        ]
        raise InputError("\n".join(lines)) from None


def _format_error(error: ErrorDetails, display_path: Sequence[str | int] = ()) -> str:
    key = ".".join(map(str, display_path or error["loc"]))
    if error["type"] == "extra_forbidden":
        suggestion = _suggest_setting(*map(str, error["loc"]))
        return f"{key}: no such setting" + (f"; did you mean {suggestion}?" if suggestion else "")
    if error["type"] == "value_error":
        return f"{key}{': ' if key else ''}{error['ctx']['error']}"
    if error["type"] == "missing":
        return f"{key}: is required"
    return f"{key}: {error['msg']}, but is {format_value(error['input'])}"


def _suggest_setting(*path: str) -> str:
    """Return a similar key in the same section, or else the same key in other sections."""
    section: Any = Params
    for part in path[:-1]:  # a key of a mapping, or else a field
        is_mapping = get_origin(section) is dict
        section = get_args(section)[1] if is_mapping else section.model_fields[part].annotation
    if matches := difflib.get_close_matches(path[-1], section.model_fields, n=1):
        return matches[0]
    return " or ".join(key for key in _iterate_keys(Params()) if key.rpartition(".")[2] == path[-1])


def _iterate_keys(section: Section) -> Iterator[str]:
    for name, value in section:
        yield name
        if isinstance(value, Section):
            yield from (f"{name}.{key}" for key in _iterate_keys(value))
