"""The raw input files of each job."""

from functools import reduce
from pathlib import Path
from pkgutil import resolve_name

from relvqa.io.storage import get_main_checkout
from relvqa.orchestration.raw_files import RawFiles
from relvqa.settings.datasets import DATASETS, SOURCES, VISUAL_GENOME
from relvqa.settings.params import Params
from relvqa.settings.stage import Files

GENERATED_ROOT = Path("artifacts/data/generated")
UNSET_ROOT = Path("(no data.root)")


def resolve_path(path: str | Path) -> Path:
    """Return the location of a path from params.yaml, also within a queued DVC experiment."""
    return get_main_checkout() / Path(path).expanduser()


class RawInputs:
    """Implements the RawData protocol of the tables. A group is a directory such as vqa2 or vg."""

    def __init__(self, params: Params) -> None:
        self.params, data = params, params.data
        groups = [*SOURCES, VISUAL_GENOME]
        self._configured = {
            group: resolve_path(directory)
            for group in groups
            if (directory := getattr(data, group, None) or (data.root and Path(data.root) / group))
        }
        files = {"glove": params.vocabulary.glove, "detector": params.detector.published.weights}
        self._configured |= {group: resolve_path(f).parent for group, f in files.items() if f}
        root = GENERATED_ROOT if data.is_generated else UNSET_ROOT
        self.directories = {group: self._configured.get(group, root / group) for group in groups}
        self.files = RawFiles(self._configured, params.download)

    def locate(self, group: str, name: str) -> Path:
        if group in self._configured:
            return self.files.locate(group, name)
        return self.directories[group] / name

    def resolve_setting(self, key: str) -> Path:
        path: object = reduce(getattr, key.split("."), self.params)
        if not isinstance(path, str):
            raise SystemExit(f"Error: this target needs {key} in params.yaml.")
        return resolve_path(path)

    def exists(self, path: Path) -> bool:
        return self.files.exists(path)

    def is_available(self, path: Path) -> bool:
        return self.params.data.is_generated or self.files.will_exist(path)

    def list_reader_inputs(self, source: str, split: str) -> Files:
        entry = SOURCES[source]
        migrated = resolve_name(entry.migration)(self) if entry.migration else {}
        return entry.reader.list_inputs(self, split) | migrated

    def locate_questions(self, source: str, split: str) -> Path:
        """Return the split's file of questions, or the first of several."""
        questions = SOURCES[source].reader.list_inputs(self, split)["questions"]
        return questions[0] if isinstance(questions, list) else questions

    def has_questions(self, source: str, split: str) -> bool:
        return self.is_available(self.locate_questions(source, split))

    def locate_genome_images(self) -> list[Path]:
        first, second = (self.locate(VISUAL_GENOME, name) for name in ("VG_100K", "VG_100K_2"))
        return [first, second] if self.files.will_exist(second) else [first]

    def locate_genome_objects(self) -> Path:
        attributes = self.locate(VISUAL_GENOME, "attributes.json")
        objects = self.directories[VISUAL_GENOME] / "objects.json"
        has_only_objects = not self.is_available(attributes) and self.is_available(objects)
        return objects if has_only_objects else attributes

    def list_glove_input(self) -> Files:
        glove = self.params.vocabulary.glove
        return {"glove": self.locate("glove", Path(glove).name)} if glove else {}

    def list_evaluated_inputs(self) -> Files:
        """Return the tables of the available scored splits whose images Visual Genome may have."""
        tables: dict[str, list[str]] = {"coco": [], "gqa": []}
        for name, source in SOURCES.items():
            # A generated source that reuses another's images is built only on request.
            if source.genome_ids and (source.locate_images or not self.params.data.is_generated):
                splits = (s for s in DATASETS[name].scored_splits if self.has_questions(name, s))
                tables[source.genome_ids] += (f"artifacts/data/{name}/{s}.parquet" for s in splits)
        if not tables["coco"]:
            return tables
        # Only this file maps COCO's ids to Visual Genome's.
        return tables | {"image_data": self.locate(VISUAL_GENOME, "image_data.json")}

    def get_prior_scenes(self) -> str:
        has_gqa = self.is_available(self.locate("gqa", "train_sceneGraphs.json"))
        return f"artifacts/data/{'gqa/scenes_train' if has_gqa else 'vg/scenes'}.parquet"
