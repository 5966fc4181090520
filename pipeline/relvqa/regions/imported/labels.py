"""Label names for imported features, and the check that HAN has the labels that it requires."""

from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from typing import NamedTuple, Self

from relvqa.datasets.labels import read_label_names
from relvqa.errors import InputError
from relvqa.regions.imported.record import Record
from relvqa.settings.region_sources import LABEL_FILENAMES


class LabelNames(NamedTuple):
    labels: list[str]
    attributes: list[str]

    @classmethod
    def read(cls, labels: Path | None = None, attributes: Path | None = None) -> Self:
        return cls(*(read_label_names(path) if path else [] for path in (labels, attributes)))

    def explain_missing_labels(self, record: Record) -> str | None:
        """Return why `record`'s labels cannot be imported, or None if they can."""
        if "labels" not in record.arrays:
            return f"{record.location} has no object labels ({record.missing_labels_reason})"
        for field, names in self._asdict().items():
            if field in record.arrays and not names:
                return (
                    f"no vocabulary names the {field} of {record.location} (put "
                    f"{LABEL_FILENAMES[field]} in the data set's directory, "
                    f"or set detector.imported.{field})"
                )
        return None


def check_labels_present(files: Iterable[Iterable[Record]], names: LabelNames) -> None:
    """Check only each file's first record, which is fast enough to run while the DAG is built."""
    for records in files:
        for record in islice(records, 1):
            if reason := names.explain_missing_labels(record):
                raise create_missing_labels_error(reason)


def create_missing_labels_error(reason: str) -> InputError:
    return InputError(
        f"HAN builds its scene graphs from the detector's labels, but {reason}. Import features "
        "with labels, or take han out of ensemble.members, and any variant like it out of "
        "variants. On GQA, scene_graphs.source: oracle needs no labels."
    )
