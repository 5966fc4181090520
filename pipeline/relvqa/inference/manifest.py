"""An export's layout, and export.json, which holds its metadata and file checksums."""

from pathlib import Path

from relvqa.errors import InputError
from relvqa.evaluation.weighting import Weighting
from relvqa.io.archives import walk_files
from relvqa.io.digests import digest_file, digest_value
from relvqa.io.files import read_document, write_document
from relvqa.settings.han import SceneGraphSettings
from relvqa.settings.regions import RegionSettings
from relvqa.settings.relations import SpatialSettings
from relvqa.settings.section import Precision, Section

MANIFEST_FILENAME = "export.json"
MEMBERS_DIRECTORY = "members"
DETECTOR_DIRECTORY = "detector"
CLASSIFIER_DIRECTORY = "classifier"
PRIOR_FILENAME = "prior.parquet"
VECTORS_FILENAME = "vectors.safetensors"


class StageSettings(Section):
    """Settings of the preprocessing stages. None for a stage that no member needs."""

    regions: RegionSettings | None = None
    spatial: SpatialSettings | None = None
    semantic_precision: Precision | None = None
    scene_graphs: SceneGraphSettings | None = None
    spacy_model: str | None = None
    skips_lexicon: bool = False  # the members read the parses, but not their symbols' vectors
    encodes_words: bool = False


class Calibration(Section):
    """A probability p has the confidence sigmoid(a log p - b log(1 - p) + c)."""

    a: float
    b: float
    c: float
    questions: int  # the number of holdout questions in the fit


class Manifest(Weighting, frozen=True):
    name: str
    dataset: str
    data: str  # "demo" for generated scenes
    pretrained_models: list[str] | None = None  # None in format version 1
    calibration: Calibration | None
    stages: StageSettings
    files: dict[str, str] = {}  # the SHA-256 of every other file, by relative path


def write_manifest(export_directory: Path, manifest: Manifest) -> None:
    names = sorted(dict(walk_files(export_directory)))
    files = {name: digest_file(export_directory / name) for name in names}
    content = manifest.model_dump() | {"files": files}
    path = export_directory / MANIFEST_FILENAME
    write_document(path, "export", **content, checksum=digest_value(content))


def read_manifest(export_directory: Path) -> Manifest:
    """Verify every checksum, since corrupt weights would load and give wrong answers."""
    if not (path := export_directory / MANIFEST_FILENAME).is_file():
        raise InputError(
            f"{export_directory} is not an exported model: there is no {path}. "
            "`relvqa export` writes one."
        )
    try:
        document = read_document(path, "export")
        # Version 1 has no gate or exponent, and its checksum covers only the fields that it has.
        content = {name: document[name] for name in Manifest.model_fields if name in document}
        if digest_value(content) != document["checksum"]:
            raise _create_corruption_error(path)
        manifest = Manifest.model_validate(content)
    except ValueError, KeyError, AttributeError:
        raise _create_corruption_error(path) from None
    for name, digest in manifest.files.items():
        if not (file := export_directory / name).is_file():
            raise InputError(f"{file} is missing. Copy or export the model again.")
        if digest_file(file) != digest:
            raise _create_corruption_error(file)
    return manifest


def _create_corruption_error(path: Path) -> InputError:
    return InputError(f"{path} is damaged, or was edited. Copy or export the model again.")
