"""The inputs of an export: its members, and the preprocessing stages that they require."""

from typing import Any

from relvqa.orchestration.artifacts import Artifacts
from relvqa.orchestration.result_inputs import ResultInputs
from relvqa.settings.families import ModelInputs
from relvqa.settings.stage import Files

# The export's input for each stage that has one.
STAGE_FILES = {
    "regions": {"detector": "artifacts/regions/detector"},
    "encodes_words": {"detector": "artifacts/regions/detector"},
    "semantic_precision": {"classifier": "artifacts/graphs/classifier"},
    "scene_graphs": {"prior": "artifacts/graphs/prior.parquet"},
}


class ExportInputs:
    def __init__(self, artifacts: Artifacts) -> None:
        self._artifacts, self._params = artifacts, artifacts.params

    def get_stage_settings(self, dataset: str, model: str) -> dict[str, Any]:
        """Return the settings of the stages that some member needs."""
        params = self._params
        member_inputs = [self._check_member(dataset, name) for name in params.get_members(model)]
        edges = {inputs.edges for inputs in member_inputs}
        graphs = {kind for inputs in member_inputs for kind in inputs.graphs}
        needs_parser = bool(graphs) or any(inputs.dependency_heads for inputs in member_inputs)
        stages = {
            "regions": any(inputs.reads_images for inputs in member_inputs) and params.regions,
            "spatial": "spatial" in edges and params.spatial,
            "semantic_precision": "semantic" in edges and params.semantic.precision,
            "scene_graphs": "scenes" in graphs and params.scene_graphs,
            "spacy_model": needs_parser and params.vocabulary.spacy_model,
            "skips_lexicon": needs_parser and not graphs,
            "encodes_words": any(inputs.encoded_words for inputs in member_inputs),
        }
        return {name: settings for name, settings in stages.items() if settings}

    def get_labels(self, dataset: str, model: str) -> dict[str, Any]:
        names = self._params.get_members(model)
        return {
            "name": model,
            "dataset": dataset,
            "data": self._params.data.name,
            "pretrained_models": ResultInputs(self._artifacts).list_pretrained_models(
                dataset, names
            ),
        }

    def list_inputs(self, dataset: str, model: str) -> Files:
        params, results = self._params, ResultInputs(self._artifacts)
        stages, seed = self.get_stage_settings(dataset, model), params.seeds[0]
        directories = results.list_seed_directories(dataset, model, seed)
        inputs: Files = {"models": [f"{directory}/model" for directory in directories]}
        if params.data.holdout:
            inputs |= results.list_holdout_inputs(dataset, model, seed)
        elif not params.get_fixed_weights(model):
            raise SystemExit("Error: with data.holdout 0, ensemble.weights must list every member.")
        for stage in stages:
            inputs |= STAGE_FILES.get(stage, {})
        if "spacy_model" in stages and "skips_lexicon" not in stages and params.vocabulary.glove:
            inputs["vectors"] = "artifacts/exports/glove.safetensors"
        return inputs

    def _check_member(self, dataset: str, name: str) -> ModelInputs:
        """Return the member's inputs. Exit if one cannot be computed for a new image."""
        inputs = self._artifacts.get_variant(name, dataset).list_inputs()
        if "scenes" in inputs.graphs and self._params.is_oracle(dataset):
            raise SystemExit(
                f"Error: {name} was trained on GQA's annotated scene graphs (scene_graphs.source), "
                "which a new image does not have."
            )
        if inputs.reads_images and not self._params.detector.source.has_detector:
            raise SystemExit(
                f"Error: {name} was trained on imported features (detector.kind), so there is no "
                "detector to extract the regions of a new image."
            )
        return inputs
