"""Writes a trained model's distribution over answers for every question of a table."""

from pathlib import Path

import pyarrow.parquet as pq

from relvqa.datasets.predictions import write_predictions
from relvqa.models.serialization import load_model_directory
from relvqa.runtime.devices import disable_malloc_trim, get_default_device
from relvqa.runtime.progress import track_progress
from relvqa.training.inference import predict_batches
from relvqa.training.inputs import InputStores
from relvqa.training.loader import VqaDataset


def predict(model: Path, questions: Path, predictions: Path, **stores: Path | list[Path]) -> None:
    """Write `predictions` for `questions`. `stores` are the arguments of `InputStores`."""
    card, network = load_model_directory(model)
    disable_malloc_trim(network)
    inputs = InputStores(**stores)  # type: ignore[arg-type]
    inputs.check_compatible(card.inputs, model)
    table = pq.ParquetFile(questions).read(["question_id", "image_id", "question"])
    dataset = VqaDataset(table, card, inputs)
    device = get_default_device()
    results = predict_batches(network.to(device), dataset, card.variant.train.precision)
    distributions = track_progress(results, "batches", len(dataset.list_inference_batches(device)))
    question_ids = table["question_id"].combine_chunks()
    batches = (
        (question_ids.take(loaded_batch.rows_Q.numpy()), probabilities_QA.numpy())
        for loaded_batch, probabilities_QA in distributions
    )
    write_predictions(predictions, card.vocabulary.answers, batches)
