"""Image sets, such as coco_train: the units in which images are listed, extracted and stored."""

from pathlib import Path

from relvqa.orchestration.raw_inputs import RawInputs
from relvqa.settings.datasets import SOURCES, VISUAL_GENOME, list_splits
from relvqa.settings.stage import Files


def _list_direct_sets(source: str, split: str) -> list[str]:
    return SOURCES[source].image_sets.get(split, [f"{source}_{split}"])


class ImageSets:
    def __init__(self, raw: RawInputs) -> None:
        self._raw = raw
        # Where splits share a set, as VQA's test-dev and test do, the later one has all its images.
        self._origins = {
            name: (source, split)
            for source, entry in SOURCES.items()
            if entry.locate_images
            for split in list_splits(source)
            for name in _list_direct_sets(source, split)
        }
        self.names = [*self._origins, VISUAL_GENOME]

    def get_source(self, image_set: str) -> str:
        return VISUAL_GENOME if image_set == VISUAL_GENOME else self._origins[image_set][0]

    def list_for_split(self, source: str, split: str) -> list[str]:
        """Return the sets that together hold every image of the split."""
        if split == VISUAL_GENOME:  # its questions are about the other splits' images
            return []
        splits = *self._list_earlier_splits(source, split), split
        return [name for s in splits for name in _list_direct_sets(source, s)]

    def list_with_predicted_scenes(self) -> list[str]:
        is_oracle = self._raw.params.is_oracle
        return [name for name, (source, _) in self._origins.items() if not is_oracle(source)]

    def locate_directories(self, image_set: str) -> list[Path]:
        if image_set == VISUAL_GENOME:
            return self._raw.locate_genome_images()
        source, split = self._origins[image_set]
        locate_images = SOURCES[source].locate_images
        assert locate_images
        return locate_images(self._raw, split)

    def is_named_by_path(self, image_set: str) -> bool:
        source = SOURCES.get(self.get_source(image_set))
        return bool(source and source.names_images_by_path)

    def list_image_id_inputs(self, image_set: str) -> Files:
        """Return the table whose image ids make up the set, and the tables to subtract from it."""
        source, split = self._origins.get(image_set, (VISUAL_GENOME, "objects"))
        inputs: Files = {"image_id_table": f"artifacts/data/{source}/{split}.parquet"}
        if source in SOURCES and (earlier := self._list_earlier_splits(source, split)):
            inputs["excluded"] = [f"artifacts/data/{source}/{name}.parquet" for name in earlier]
        return inputs

    def _list_earlier_splits(self, source: str, split: str) -> list[str]:
        if not self._raw.params.detector.source.has_detector:  # nothing is extracted
            return []
        overlaps = SOURCES[source].overlaps.get(split, [])
        return [name for name in overlaps if self._raw.has_questions(source, name)]
