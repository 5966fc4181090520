"""Detects whether the label ids of NPZ files count the background.

Until September 2020, bottom-up-attention.pytorch took the argmax over all classes, so id 0 was the
background and id 1 the first name. Later versions start at the first name. The keys are the same.
"""

import logging
from collections import defaultdict
from collections.abc import Sequence
from itertools import chain, islice
from pathlib import Path

from relvqa.regions.imported.labels import LabelNames
from relvqa.regions.imported.sources import Source

log = logging.getLogger(__name__)

SAMPLED_IMAGE_COUNT = 100
# The first of Visual Genome's 1,600 names is rare, while the background often has the best score.
RARE_FIRST_LABEL = "yolk"
MAX_FIRST_LABEL_FRACTION = 0.1  # of the images


def detect_background_ids(
    sources: Sequence[Source], names: LabelNames, is_declared: bool | None
) -> set[Path]:
    """Return the first path of each source whose id 0 is the background, decided per directory.

    `is_declared` is the setting detector.imported.npz_counts_background.
    """
    by_directory: dict[Path, list[Source]] = defaultdict(list)
    for source in sources:
        if (path := source.paths[0]).is_dir() or path.suffix == ".npz":
            by_directory[path if path.is_dir() else path.parent].append(source)
    paths: set[Path] = set()
    for directory, group in by_directory.items():
        if _counts_background(group, names) if is_declared is None else is_declared:
            log.info("In %s, label id 0 is the background, and id 1 is the first name.", directory)
            paths.update(source.paths[0] for source in group)
    return paths


def _counts_background(sources: list[Source], names: LabelNames) -> bool:
    if names.labels[:1] != [RARE_FIRST_LABEL]:
        return False
    records = chain.from_iterable(source.read(lambda image_id: True) for source in sources)
    has_zero = [0 in r.arrays.get("labels", ()) for r in islice(records, SAMPLED_IMAGE_COUNT)]
    return sum(has_zero) > MAX_FIRST_LABEL_FRACTION * len(has_zero)
