"""The paths under artifacts/, and which of them each model reads."""

from collections.abc import Iterable
from functools import cache

from relvqa.orchestration.image_sets import ImageSets
from relvqa.orchestration.raw_inputs import RawInputs
from relvqa.settings.datasets import DATASETS, SOURCES, VISUAL_GENOME, list_splits
from relvqa.settings.families import GraphKind
from relvqa.settings.han import WalkSettings
from relvqa.settings.stage import Files
from relvqa.settings.variant import Variant


class Artifacts:
    """`split` may also be train or holdout, which stand for all of a data set's training splits."""

    def __init__(self, raw: RawInputs) -> None:
        self.raw, self.params, self.image_sets = raw, raw.params, ImageSets(raw)
        self.shards = [f"{shard:03}" for shard in range(self.params.compute.shards)]
        self.get_variant = cache(self._resolve_variant)
        self.get_model_directory = cache(self._find_model_directory)
        self._list_walks = cache(self._collect_walks)

    def list_shards(self, *directories: str, suffix: str = "parquet") -> list[str]:
        return [f"artifacts/{d}/{shard}.{suffix}" for d in directories for shard in self.shards]

    def get_questions(self, dataset: str, split: str) -> str:
        directory = dataset if split == "holdout" else DATASETS[dataset].source
        return f"artifacts/data/{directory}/{split}.parquet"

    def list_reader_outputs(self, source: str) -> dict[str, str]:
        if SOURCES[source].reads_all_splits:
            return {split: self.get_questions(source, split) for split in list_splits(source)}
        return {"table": self.get_questions(source, "{split}")}

    def list_image_sets(self, dataset: str, split: str) -> list[str]:
        source, splits = DATASETS[dataset].source, self._list_splits(dataset, split)
        names = (name for s in splits for name in self.image_sets.list_for_split(source, s))
        return list(dict.fromkeys(names))

    def list_training_tables(self, dataset: str) -> Files:
        tables = {s: self.get_questions(dataset, s) for s in self._list_splits(dataset, "train")}
        extra = {"extra": tables.pop(VISUAL_GENOME)} if VISUAL_GENOME in tables else {}
        return {"questions": list(tables.values()), **extra}

    def counts_val_answers(self, dataset: str) -> bool:
        return DATASETS[dataset].allows_val_answers and self.params.vocabulary.answers_from_val

    def list_vocabulary_inputs(self, dataset: str) -> Files:
        splits = self._list_splits(dataset, "train")
        val = [self.get_questions(dataset, "val")] if self.counts_val_answers(dataset) else []
        return {
            "questions": [self.get_questions(dataset, split) for split in splits],
            "answer_tables": self.list_training_tables(dataset)["questions"] + val,
        }

    def list_existing_parses(self, source: str, split: str, shard: str) -> Files:
        """Return the training parses, which other splits reuse for the questions they repeat."""
        first = DATASETS[source].training_splits[0]
        path = f"artifacts/graphs/parses/{source}_{first}/{shard}.parquet"
        return {} if split == first else {"existing_parses": path}

    def list_symbolic_graphs(self, dataset: str, split: str) -> list[str]:
        kinds: list[GraphKind] = ["parses", "scenes"]
        directories = (d for kind in kinds for d in self._list_graph_sets(kind, dataset, split))
        return self.list_shards(*(f"graphs/{directory}" for directory in directories))

    def list_model_inputs(self, dataset: str, name: str, split: str) -> Files:
        """Return the stores that a variant reads for a split, keyed as `InputStores` takes them."""
        required = self.get_variant(name, dataset).list_inputs()
        image_sets, files = self.list_image_sets(dataset, split), dict[str, str | list[str]]()
        if required.regions:
            files["regions"] = self.list_shards(*(f"regions/{s}" for s in image_sets), suffix="h5")
        if required.edges:
            files["graphs"] = self.list_shards(
                *(f"graphs/{required.edges}/{s}" for s in image_sets)
            )
        lexicon_split = "train" if split == "holdout" else split
        if required.encoded_words:
            files["words"] = f"artifacts/graphs/words/{dataset}_{lexicon_split}.parquet"
        if required.dependency_heads:
            graph_sets = self._list_graph_sets("parses", dataset, split)
            files["parses"] = self.list_shards(*(f"graphs/{name}" for name in graph_sets))
        if required.graphs:
            files["lexicon"] = f"artifacts/graphs/lexicon/{dataset}_{lexicon_split}.parquet"
        for kind, walks in required.graphs.items():
            root = f"graphs/hypergraphs/{self._find_walk_owner(kind, walks)}" if walks else "graphs"
            graph_sets = self._list_graph_sets(kind, dataset, split)
            files[kind] = self.list_shards(*(f"{root}/{graph_set}" for graph_set in graph_sets))
        return files

    def list_word_vectors(self, dataset: str, name: str) -> Files:
        """Return the vocabulary's vectors, unless the variant's words come from the encoder."""
        if self.get_variant(name, dataset).list_inputs().encoded_words:
            return {}
        return {"vectors": f"artifacts/data/{dataset}/vectors.safetensors"}

    def list_word_encoder_inputs(self, dataset: str, split: str) -> Files:
        """Other splits reuse the training split's vectors."""
        tables = [self.get_questions(dataset, name) for name in self._list_splits(dataset, split)]
        existing = {"existing_words": f"artifacts/graphs/words/{dataset}_train.parquet"}
        return {"questions": tables, **({} if split == "train" else existing)}

    def list_model_code(self, dataset: str, names: Iterable[str]) -> list[str]:
        return [code for name in names for code in self.get_variant(name, dataset).list_code()]

    def get_walk_settings(self, name: str, graph_set: str) -> WalkSettings:
        """Return the walks of a variant on a set of graphs, such as parses/vqa2_val."""
        kind = graph_set.partition("/")[0]
        return next(walks for graph_kind, walks in self._list_walks(name) if graph_kind == kind)

    def _resolve_variant(self, name: str, dataset: str) -> Variant:
        return self.params.get_variant(name, dataset).reset_unused_settings()

    def _find_model_directory(self, dataset: str, name: str) -> str:
        """Variants with equal settings share the directory of the first of them."""
        variant, names = self.get_variant(name, dataset), self.params.all_variants
        first = next(other for other in names if self.get_variant(other, dataset) == variant)
        return f"artifacts/models/{dataset}/{first}"

    def _find_walk_owner(self, kind: GraphKind, walks: WalkSettings) -> str:
        """Variants with equal walks share the shards of the first of them."""
        return next(n for n in self.params.all_variants if (kind, walks) in self._list_walks(n))

    def _collect_walks(self, name: str) -> list[tuple[GraphKind, WalkSettings]]:
        """Data sets may differ in whether a variant reads walks, but never in their settings."""
        return [
            (kind, walks)
            for dataset in DATASETS
            for kind, walks in self.get_variant(name, dataset).list_inputs().graphs.items()
            if walks
        ]

    def _list_splits(self, dataset: str, split: str) -> list[str]:
        is_training = split in ("train", "holdout")
        return self.params.data.get_training_splits(dataset) if is_training else [split]

    def _list_graph_sets(self, kind: GraphKind, dataset: str, split: str) -> list[str]:
        if kind == "scenes":
            return [f"scenes/{name}" for name in self.list_image_sets(dataset, split)]
        source = DATASETS[dataset].source
        return [f"parses/{source}_{name}" for name in self._list_splits(dataset, split)]
