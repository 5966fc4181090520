"""Checks the optional packages that rules require, and suggests settings that avoid them."""

from collections.abc import Collection, Iterator
from typing import Any

from relvqa.errors import InputError
from relvqa.runtime.optional_packages import require_package
from relvqa.settings.params import Params
from relvqa.settings.region_sources import REGION_SOURCES

DETECTOR_RULES = "extract_regions", *(source.rule for source in REGION_SOURCES.values())
EMBEDDING_RULES = "embed_vocabulary", "embed_symbols"
PARSER_RULES = ("parse_questions",)
OPTIONAL_PACKAGE_RULES = {*DETECTOR_RULES, *EMBEDDING_RULES, *PARSER_RULES}
WORKAROUND_PREFIX = "  To do without it"


def list_missing_packages(
    settings: Params, rules: Collection[str] = OPTIONAL_PACKAGE_RULES
) -> list[str]:
    """Return a message for each package that `rules` require and that is not installed."""
    detectron2_workarounds, spacy_workarounds = [], []
    if settings.detector.source.needs_detectron2 and {*DETECTOR_RULES} & {*rules}:
        detectron2_workarounds.append("set detector.kind to huggingface or imported")
    if not settings.vocabulary.glove and {*EMBEDDING_RULES} & {*rules}:
        spacy_workarounds.append("set vocabulary.glove to a GloVe file")
    if {*PARSER_RULES} & {*rules}:
        spacy_workarounds.append("remove han from the target and from ensemble.members")
    return [
        *_check_package(detectron2_workarounds, "detectron2"),
        *_check_package(spacy_workarounds, "spacy", settings.vocabulary.spacy_model),
    ]


def _check_package(workarounds: list[str], *package: Any) -> Iterator[str]:
    """Yield a message if `package` is missing. Empty `workarounds` means that it is unused."""
    try:
        if workarounds:
            require_package(*package)
    except InputError as error:
        yield f"{error}\n{WORKAROUND_PREFIX}, {', and '.join(workarounds)}."
