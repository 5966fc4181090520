"""Transfers Visual Genome's relations to the detected regions that match their boxes."""

from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor

from relvqa.datasets.labels import normalize_label
from relvqa.datasets.scenes import read_scenes
from relvqa.datasets.visual_genome import read_aliases
from relvqa.datasets.vocabulary import sort_by_frequency
from relvqa.regions.store import RegionStore
from relvqa.relations.store import NO_EDGE
from relvqa.settings.relations import SemanticSettings
from relvqa.structures.batch import Regions
from relvqa.structures.boxes import compute_iou


class AnnotatedRegions:
    def __init__(
        self, scenes: Path, aliases: Path, store: RegionStore, settings: SemanticSettings
    ) -> None:
        canonical_names = read_aliases(aliases)
        if isinstance(settings.predicates, int):
            raw_names = (r.predicate for scene in read_scenes(scenes) for r in scene.relations)
            predicates = (canonical_names.get(name, name) for name in raw_names)
            selected = sort_by_frequency(predicates)[: settings.predicates]
        else:
            normalized = map(normalize_label, settings.predicates)
            selected = list(dict.fromkeys(canonical_names.get(name, name) for name in normalized))
        self.label_names = [NO_EDGE, *selected]
        labels = {name: label for label, name in enumerate(selected, 1)}
        # For each image, rows of a label, the subject's box and the object's.
        self._relations = {
            scene.image_id: torch.tensor(
                [
                    (labels[name], *scene.boxes[r.subject], *scene.boxes[r.object])
                    for r in scene.relations
                    if (name := canonical_names.get(r.predicate, r.predicate)) in labels
                ]
            )
            for scene in read_scenes(scenes)
        }
        # An image without relation annotations provides no negative examples.
        self.image_ids = sorted(self._relations.keys() & store.image_ids)
        self._store, self._match_iou = store, settings.match_iou

    def read(self, image_ids: Sequence[str]) -> tuple[Regions, Tensor]:
        """Return the regions, and the target label of each [image, subject, object]."""
        regions = self._store.read(image_ids)
        targets_IRS = torch.zeros_like(regions.get_pair_mask(), dtype=torch.long)
        for image_index, image_id in enumerate(image_ids):
            if not len(rows_N9 := self._relations[image_id]):
                continue
            is_subject_NR, is_object_NS = (
                compute_iou(boxes_N4[:, None], regions.boxes_IR4[image_index]) >= self._match_iou
                for boxes_N4 in rows_N9[:, 1:].chunk(2, dim=1)
            )
            labels_N11 = rows_N9[:, :1, None].long()
            labels_NRS = labels_N11 * (is_subject_NR[:, :, None] & is_object_NS[:, None, :])
            targets_IRS[image_index] = labels_NRS.amax(dim=0)
        return regions, targets_IRS * regions.get_pair_mask()
