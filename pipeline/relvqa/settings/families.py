"""The model family registry: builders, settings and inputs. See docs/extending.md."""

from collections.abc import Callable, Collection, Mapping
from types import MappingProxyType
from typing import Any, Literal, NamedTuple

from relvqa.models.catalogue import COMMON_SETTINGS, ENCODERS, FUSIONS, Component
from relvqa.settings.han import HanSettings, WalkSettings
from relvqa.settings.model import ModelSettings
from relvqa.settings.section import Section
from relvqa.settings.similarity import SimilaritySettings

type GraphKind = Literal["parses", "scenes"]
Architecture = Literal["features", "similarities"]


class ModelInputs(NamedTuple):
    """The inputs of a model, as used by training, prediction, export and `ask`."""

    max_words: int | None = None  # maximum question length; None if it reads no tokens
    regions: bool = False
    edges: str | None = None  # the relation whose edge labels it reads
    # The walks to sample on each kind of symbolic graph that it reads; None for single nodes.
    graphs: Mapping[GraphKind, WalkSettings | None] = MappingProxyType({})
    encoded_words: bool = False  # the image-text encoder's vectors of words and answers
    dependency_heads: bool = False  # of those words

    @property
    def reads_images(self) -> bool:
        return self.regions or "scenes" in self.graphs


class Family(NamedTuple):
    """The functions take a built-in variant's name (`like`) and an instance of `settings`."""

    builder: str  # module:name; takes the ModelCard and the vectors, and returns the nn.Module
    settings: type[Section]
    list_inputs: Callable[[str, Any], ModelInputs]
    section: str | None = None  # key in params.yaml; if None, only variants override the defaults
    train_section: str = "train"
    list_variants: Callable[[], Collection[str]] | None = None  # by default, the entry's own name
    list_components: Callable[[str, Any], list[Component]] = lambda like, settings: []
    # Values for the settings that the variant ignores, so that changing one retrains nothing.
    get_unused_settings: Callable[[str, Any], dict[str, Any]] = lambda like, settings: {}
    # Resolves `auto` values; the flag is whether the dataset's scene graphs are ground truth.
    resolve_settings: Callable[[dict[str, Any], bool], dict[str, Any]] = lambda values, _: values
    explainer: str | None = None  # module:name; renders the model's attention
    baseline: str | None = None  # a variant that the results table lists with this family's
    # module:name; takes a new model, the training examples, the ModelCard and the InputStores.
    initializer: str | None = None


def get_relations() -> dict[str, str]:
    """Return the relation encoder of each of ReGAT's built-in variants."""
    return {encoder.variant or name: name for name, encoder in ENCODERS.items()}


def get_family(like: str, architecture: Architecture = "features") -> Family:
    if architecture == "similarities":
        return SIMILARITY_FAMILY
    return get_built_in_variants()[like]


def get_built_in_variants() -> dict[str, Family]:
    return {
        like: family
        for name, family in FAMILIES.items()
        for like in (family.list_variants() if family.list_variants else [name])
    }


def _get_defaults(section: type[Section], names: Collection[str]) -> dict[str, Any]:
    return {name: section.model_fields[name].default for name in names}


def _get_unused_model_settings(used: Collection[str]) -> dict[str, Any]:
    defaults = _get_defaults(ModelSettings, ModelSettings.model_fields)
    defaults["heads"] = 1  # divides any width
    return {
        name: value for name, value in defaults.items() if name not in (*COMMON_SETTINGS, *used)
    }


def _list_regat_components(like: str, settings: ModelSettings) -> list[Component]:
    return [ENCODERS[get_relations()[like]], FUSIONS[settings.fusion]]


def _list_regat_inputs(like: str, settings: ModelSettings) -> ModelInputs:
    relation = get_relations()[like]
    edges = relation if ENCODERS[relation].reads_edges else None
    return ModelInputs(settings.max_words, regions=True, edges=edges)


def _get_unused_regat_settings(like: str, settings: ModelSettings) -> dict[str, Any]:
    used = ["fusion", "question_adaptive"]
    for component in _list_regat_components(like, settings):
        used += ModelSettings.model_fields if component.settings is None else component.settings
    return _get_unused_model_settings(used)


def _list_han_inputs(like: str, settings: HanSettings) -> ModelInputs:
    walks: dict[GraphKind, WalkSettings] = {"parses": settings.get_walk_settings("questions")}
    if settings.inputs != "image":
        walks["scenes"] = settings.get_walk_settings("images")
    graphs = walks if settings.hyperedges else dict.fromkeys(walks)
    return ModelInputs(regions=settings.inputs != "symbols", graphs=graphs)


def _get_unused_han_settings(like: str, settings: HanSettings) -> dict[str, Any]:
    unused = ["message_passing" if settings.grounded else "hops"]
    if not settings.hyperedges or settings.inputs == "image":
        unused += ["num_hyperedges", "steps"]
    if not settings.hyperedges:
        unused += ["question_hyperedges", "question_steps", "epsilon", "start_epsilon", "walk_seed"]
    return _get_defaults(HanSettings, unused)


def _resolve_han_settings(values: dict[str, Any], is_oracle: bool) -> dict[str, Any]:
    if values["inputs"] != "auto":
        return values
    return values | {"inputs": "symbols" if is_oracle else "both"}


def _list_similarity_inputs(like: str, settings: SimilaritySettings) -> ModelInputs:
    return ModelInputs(
        settings.max_words,
        regions=like != "question",
        encoded_words=True,
        dependency_heads=like == "han",
    )


FAMILIES: dict[str, Family] = {
    "question": Family(
        builder="relvqa.models.regat.question_only:build_model",
        settings=ModelSettings,
        list_inputs=lambda like, settings: ModelInputs(settings.max_words),
        section="model",
        get_unused_settings=lambda like, settings: _get_unused_model_settings([]),
    ),
    "regat": Family(
        builder="relvqa.models.regat.network:build_model",
        settings=ModelSettings,
        list_inputs=_list_regat_inputs,
        section="model",
        list_variants=get_relations,
        list_components=_list_regat_components,
        get_unused_settings=_get_unused_regat_settings,
        explainer="relvqa.explain.regions:explain_regat",
        baseline="baseline",
    ),
    "han": Family(
        builder="relvqa.models.han.builder:build_model",
        settings=HanSettings,
        list_inputs=_list_han_inputs,
        section="han",
        train_section="han_train",
        get_unused_settings=_get_unused_han_settings,
        resolve_settings=_resolve_han_settings,
        explainer="relvqa.explain.hyperedges:explain_han",
    ),
}

# With `architecture: similarities`, this family implements these built-in variants instead.
SIMILARITY_VARIANTS = "question", "baseline", "imp", "spa", "han"
SIMILARITY_FAMILY = Family(
    builder="relvqa.models.similarity.network:SimilarityModel",
    settings=SimilaritySettings,
    list_inputs=_list_similarity_inputs,
    section="similarity",
    train_section="similarity_train",
    explainer="relvqa.explain.similarities:explain_similarities",
    baseline="baseline",
    initializer="relvqa.training.fit_space:fit_space",
)
