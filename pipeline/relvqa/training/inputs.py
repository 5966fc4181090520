"""The region, graph and symbol stores from which batches are read."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from relvqa.errors import InputError
from relvqa.graphs.store import SymbolStore
from relvqa.graphs.word_store import WordStore
from relvqa.models.serialization import InputCard
from relvqa.regions.store import RegionStore
from relvqa.relations.store import GraphStore
from relvqa.structures.batch import Regions, Symbols


class InputStores:
    """Opens the stores whose paths are passed; a variant passes only those that it uses."""

    def __init__(
        self,
        regions: Sequence[Path] = (),
        graphs: Sequence[Path] = (),
        lexicon: Path | None = None,
        parses: Sequence[Path] = (),
        scenes: Sequence[Path] = (),
        words: Path | None = None,
    ) -> None:
        self.region_store = RegionStore(regions) if regions else None
        self._graph_store = GraphStore(graphs) if graphs else None
        self._symbol_store = SymbolStore(lexicon, parses, scenes) if lexicon else None
        self.lexicon = self._symbol_store.lexicon if self._symbol_store else None
        self.word_store = WordStore(words, parses) if words else None
        word_vectors = self.lexicon or self.word_store
        extractor = self.region_store.extractor if self.region_store else None
        self.card = InputCard(
            extractor=extractor.fingerprint if extractor else None,
            feature_width=extractor.feature_width if extractor else 0,
            edge_labels=self._graph_store.label_names if self._graph_store else [],
            word_vectors=word_vectors.source if word_vectors else None,
        )

    def preload_features(self, device: torch.device) -> None:
        """Copy the features to `device` if it is a GPU and they fit in half of its free memory."""
        store = self.region_store
        if store and device.type == "cuda":
            free_bytes, _ = torch.cuda.mem_get_info(device)
            if 2 * store.feature_bytes <= free_bytes:
                store.preload_features(device)

    def check_compatible(self, expected_card: InputCard, model_directory: Path) -> None:
        if self.region_store and expected_card.extractor:
            self.region_store.check_extractor(expected_card.extractor, model_directory)
        for name, expected in expected_card.model_dump(exclude={"extractor"}).items():
            if expected != (actual := getattr(self.card, name)):
                raise InputError(
                    f"{model_directory} needs {name} {expected}, but was given {actual}."
                )

    def read_regions(self, image_ids: Sequence[str]) -> Regions:
        store = self.region_store
        return store.read(image_ids) if store else Regions.create_empty(len(image_ids))

    def get_region_counts(self, image_ids: Sequence[str]) -> np.ndarray:
        store = self.region_store
        return store.get_region_counts(image_ids) if store else np.ones(len(image_ids), int)

    def read_edges(self, image_ids: Sequence[str]) -> Tensor | None:
        return self._graph_store.read(image_ids) if self._graph_store else None

    def read_symbol_names(self, questions: Sequence[str], image_ids: Sequence[str]) -> list[str]:
        return self._symbol_store.read_names(questions, image_ids) if self._symbol_store else []

    def read_symbols(self, questions: Sequence[str], image_ids: Sequence[str]) -> Symbols | None:
        return self._symbol_store.read(questions, image_ids) if self._symbol_store else None
