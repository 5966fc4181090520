"""The inputs and labels of the jobs that combine, score, tabulate and explain models."""

import logging
import re
from collections.abc import Iterable, Iterator
from itertools import product
from pathlib import Path

from relvqa.evaluation.caveats import Labels, label_detector_overlap
from relvqa.orchestration.artifacts import Artifacts
from relvqa.settings.datasets import DATASETS, get_source
from relvqa.settings.families import get_built_in_variants
from relvqa.settings.papers import Table, build_paper_tables
from relvqa.settings.params import ENSEMBLES
from relvqa.settings.stage import Files

log = logging.getLogger(__name__)

QUESTION_ONLY_VARIANT = "question"  # the baseline of every gain


class ResultInputs:
    """A `model` is what a target names: a variant, an ensemble, or variants joined by +."""

    def __init__(self, artifacts: Artifacts) -> None:
        self._artifacts, self._params = artifacts, artifacts.params

    def list_seed_directories(self, dataset: str, model: str, seed: int | str) -> list[str]:
        names, get_directory = self._params.get_members(model), self._artifacts.get_model_directory
        return [f"{get_directory(dataset, name)}/seed{seed}" for name in names]

    def list_holdout_inputs(self, dataset: str, model: str, seed: int | str) -> Files:
        directories = self.list_seed_directories(dataset, model, seed)
        return {
            "holdout": self._artifacts.get_questions(dataset, "holdout"),
            "holdout_predictions": [f"{directory}/holdout.parquet" for directory in directories],
        }

    def list_ensemble_inputs(self, dataset: str, split: str, model: str, seed: str) -> Files:
        directories = self.list_seed_directories(dataset, model, seed)
        inputs: Files = {"predictions": [f"{path}/{split}.parquet" for path in directories]}
        if not self._params.get_fixed_weights(model):
            inputs |= self.list_holdout_inputs(dataset, model, seed)
            inputs["questions"] = self._artifacts.get_questions(dataset, split)
        return inputs

    def list_answers(self, dataset: str, split: str, models: Iterable[str]) -> list[str]:
        directories = (f"artifacts/answers/{dataset}_{split}_{model}" for model in models)
        return [f"{path}/seed{seed}.parquet" for path in directories for seed in self._params.seeds]

    def get_scored_questions(self, dataset: str, split: str) -> str:
        if split not in DATASETS[dataset].scored_splits:
            name = f"{dataset}_{split}"
            raise SystemExit(
                f"Error: {name} has no answers to score. Try results/submissions/{name}_all.json."
            )
        return self._artifacts.get_questions(dataset, split)

    def list_scorer_inputs(self, dataset: str, split: str) -> Files:
        return get_source(dataset).list_scorer_inputs(self._artifacts.raw, split)

    def get_submission_format(self, dataset: str) -> str:
        if not (submission := get_source(dataset).submission):
            raise SystemExit(f"Error: {dataset} has no test server to write a submission for.")
        return submission

    def list_bad_images(self, dataset: str, split: str, models: Iterable[str]) -> list[str]:
        """Return the lists for the image sets that the models were trained and scored on."""
        if not self._params.uses_detector(self._list_variants(models), dataset):
            return []
        root = "data/images" if self._params.detector.source.has_detector else "regions"
        names = (n for s in ("train", split) for n in self._artifacts.list_image_sets(dataset, s))
        return [f"artifacts/{root}/{name}/bad.json" for name in dict.fromkeys(names)]

    def get_labels(self, dataset: str, split: str, models: Iterable[str]) -> Labels:
        """Return the labels that qualify the models' scores, such as their data and overlaps."""
        params, names = self._params, self._list_variants(models)
        labels: Labels = {"data": params.data.name}
        labels["pretrained_models"] = self.list_pretrained_models(dataset, names)
        variants = (self._artifacts.get_variant(name, dataset) for name in names)
        if any("scenes" in variant.list_inputs().graphs for variant in variants):
            labels["scene_graphs"] = "oracle" if params.is_oracle(dataset) else "predicted"
        if split in params.data.get_training_splits(dataset):
            labels["seen_in_training"] = True
        if self._artifacts.counts_val_answers(dataset):
            labels["answer_vocabulary"] = "from train and val"
        if params.uses_detector(names, dataset) and not params.data.is_generated:
            image_sets = self._artifacts.list_image_sets(dataset, split)
            labels |= label_detector_overlap(params.detector.kind, image_sets)
        return labels

    def list_pretrained_models(self, dataset: str, names: list[str]) -> list[str]:
        """Return the detector, word vectors and parser that the variants depend on."""
        params, vocabulary = self._params, self._params.vocabulary
        needed = [self._artifacts.get_variant(name, dataset).list_inputs() for name in names]
        reads_parses = any(
            "parses" in inputs.graphs or inputs.dependency_heads for inputs in needed
        )
        reads_words = any((i.max_words or i.graphs) and not i.encoded_words for i in needed)
        uses_encoder = any(inputs.encoded_words for inputs in needed)
        pretrained = [
            (uses_encoder or params.uses_detector(names, dataset))
            and params.detector.source.get_pretrained_name(self._artifacts.raw),
            reads_words and Path(vocabulary.glove or vocabulary.spacy_model).name,
            reads_parses and Path(vocabulary.spacy_model).name,
        ]
        return list(dict.fromkeys(name for name in pretrained if name))

    def _list_variants(self, models: Iterable[str]) -> list[str]:
        return [name for model in models for name in self._params.get_members(model)]


class ReportInputs:
    """The inputs of table.txt and the report, which cover the default target's split."""

    def __init__(self, artifacts: Artifacts) -> None:
        self._artifacts, self._params = artifacts, artifacts.params
        self.dataset = self._params.data.dataset
        self.split = DATASETS[self.dataset].scored_splits[0]
        names = self._params.ensemble.members
        members = {name: artifacts.get_variant(name, self.dataset) for name in names}
        baselines = (m.family.baseline for m in members.values() if m.family.baseline)
        self.variants = list(
            dict.fromkeys([QUESTION_ONLY_VARIANT, *baselines, *members, *self._params.variants])
        )
        self.models = [*self.variants, "all"]
        # Shuffled regions are another image's, so there is nothing to draw them on.
        self.explainers = {
            name: member.family.explainer
            for name, member in members.items()
            if member.family.explainer and not member.train.shuffle_regions
        }

    def list_ablations(self) -> list[tuple[str, str]]:
        """Pair each similarity member with its baseline, and with its shuffled-images controls."""
        variants = {n: self._artifacts.get_variant(n, self.dataset) for n in self.variants}
        pairs = []
        for name in self._params.ensemble.members:
            if (member := variants[name]).architecture == "similarities":
                train = member.train.model_copy(update={"shuffle_regions": True})
                shuffled = member.model_copy(update={"train": train})
                controls = [other for other, variant in variants.items() if variant == shuffled]
                pairs += [(name, other) for other in ["baseline", *controls] if other != name]
        return pairs

    def list_results(self) -> list[str]:
        return [f"results/{self.dataset}_{self.split}_{model}.json" for model in self.models]

    def list_image_sets(self) -> list[str]:
        """Return an empty list with imported features or if the members read only ground truth."""
        params = self._params
        uses_detector = params.uses_detector(params.ensemble.members, self.dataset)
        if uses_detector and params.detector.source.has_detector:
            return self._artifacts.list_image_sets(self.dataset, self.split)
        return []

    def locate_image_directories(self) -> list[Path]:
        locate = self._artifacts.image_sets.locate_directories
        return [directory for name in self.list_image_sets() for directory in locate(name)]

    def list_gallery_inputs(self) -> Files:
        artifacts, seed = self._artifacts, f"seed{self._params.seeds[0]}"
        inputs: Files = {"models": [], "answers": []}
        for name in self.explainers:
            inputs["models"] += [
                f"{artifacts.get_model_directory(self.dataset, name)}/{seed}/model"
            ]
            answers = f"artifacts/answers/{self.dataset}_{self.split}_{name}/{seed}.parquet"
            inputs["answers"] += [answers]
            stores = artifacts.list_model_inputs(self.dataset, name, self.split)
            inputs |= {f"{kind}_{name}": paths for kind, paths in stores.items()}
        return inputs

    def list_gallery_code(self) -> list[str]:
        models = self._artifacts.list_model_code(self.dataset, self.explainers)
        return [get_source(self.dataset).scorer, *models, *self.explainers.values()]

    def list_classifier_scores(self) -> Files:
        variants = (self._artifacts.get_variant(name, self.dataset) for name in self.variants)
        is_used = any(variant.list_inputs().edges == "semantic" for variant in variants)
        return {"classifier": "artifacts/graphs/classifier_scores.json"} if is_used else {}

    def list_curves(self) -> Files:
        return {
            f"curves_{name}": [
                f"{self._artifacts.get_model_directory(self.dataset, name)}/seed{seed}/curve.csv"
                for seed in self._params.seeds
            ]
            for name in self.variants
        }


class TableInputs:
    """The inputs of the papers' tables."""

    def __init__(self, artifacts: Artifacts) -> None:
        self._artifacts, self._results = artifacts, ResultInputs(artifacts)
        params = artifacts.params
        # GQA's test-dev has no scene graphs, and not every copy has its questions.
        has_testdev = artifacts.raw.has_questions("gqa", "testdev") and not params.is_oracle("gqa")
        self.tables = build_paper_tables(
            params.tables, gqa_split="testdev" if has_testdev else "val"
        )

    def list_models(self, name: str) -> list[str]:
        models = (
            model for row in self.tables[name].rows for model in (row.model, row.reference_model)
        )
        return list(dict.fromkeys([QUESTION_ONLY_VARIANT, *models]))

    def get_labels(self, name: str) -> Labels:
        table = self.tables[name]
        return self._results.get_labels(table.dataset, table.split, self.list_models(name))

    def list_inputs(self, name: str) -> Files:
        table, models, results = self.tables[name], self.list_models(name), self._results
        dataset, split = table.dataset, table.split
        inputs: Files = {
            "training": self._artifacts.get_questions(dataset, "train"),
            "questions": self._artifacts.get_questions(dataset, split),
            "bad_images": results.list_bad_images(dataset, split, models),
        }
        if split in DATASETS[dataset].unlabeled_splits:
            [row] = table.rows
            inputs["submission"] = f"results/submissions/{dataset}_{split}_{row.model}.json"
            return inputs
        inputs["answers"] = results.list_answers(dataset, split, models)
        return inputs | results.list_scorer_inputs(dataset, split)

    def list_available(self) -> list[str]:
        """Return the tables whose questions the user has, or chose to download."""
        names = [name for name, table in self.tables.items() if self._check_questions(name, table)]
        return [f"results/tables/{name}.md" for name in names]

    def _check_questions(self, name: str, table: Table) -> bool:
        raw = self._artifacts.raw
        questions = raw.locate_questions(DATASETS[table.dataset].source, table.split)
        if not (is_available := raw.is_available(questions)):
            log.warning("The table %s is left out, because %s is missing.", name, questions)
        return is_available


def expand_result_patterns(artifacts: Artifacts, patterns: list[str]) -> Iterator[str]:
    """Yield the paths under results/ to suggest for a mistyped target."""
    for name, dataset in DATASETS.items():
        values = {
            "dataset": [name],
            "split": [*dataset.scored_splits, *dataset.unlabeled_splits],
            "model": [*get_built_in_variants(), *artifacts.params.variants, *ENSEMBLES],
            "images": artifacts.image_sets.names,
            "table": list(TableInputs(artifacts).tables),
        }
        for pattern in (pattern for pattern in patterns if pattern.startswith("results/")):
            keys = list(dict.fromkeys(re.findall(r"{(\w+)}", pattern)))
            for combination in product(*(values.get(key, [f"{{{key}}}"]) for key in keys)):
                yield pattern.format(**dict(zip(keys, combination, strict=True)))
