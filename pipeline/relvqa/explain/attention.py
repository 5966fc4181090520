"""Runs a model on one question and extracts its attention. Heads and glimpses are averaged."""

from pkgutil import resolve_name

import pyarrow as pa

from relvqa.explain.annotations import Explanation
from relvqa.explain.members import Member
from relvqa.explain.regions import (
    build_region_annotations,
)
from relvqa.models.attention_probe import capture_attention
from relvqa.training.inference import predict_batches
from relvqa.training.loader import VqaDataset


def explain_question(member: Member, image_id: str, question: str) -> Explanation:
    card, network, inputs = member
    if not (explainer := card.variant.family.explainer):
        reads_images = card.variant.list_inputs().reads_images
        return Explanation("no attention to show" if reads_images else "the question alone")
    dataset = VqaDataset(pa.table({"image_id": [image_id], "question": [question]}), card, inputs)
    with capture_attention(network) as attention:
        [(micro_batch, _)] = predict_batches(network, dataset, card.variant.train.precision)
    weights = {
        name: [w[0].float().mean(dim=0).cpu() for w in layers] for name, layers in attention.items()
    }
    regions = build_region_annotations(inputs.region_store, image_id) if inputs.region_store else []
    symbol_names = inputs.read_symbol_names([question], [image_id])
    return resolve_name(explainer)(member, micro_batch.batch, weights, regions, symbol_names)
