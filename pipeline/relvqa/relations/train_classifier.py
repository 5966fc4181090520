"""Trains the relation classifier, tunes its threshold on a second split and tests it on a third."""

import logging
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from relvqa.datasets.partitioning import hash_to_unit_interval
from relvqa.errors import InputError
from relvqa.io.files import write_document
from relvqa.regions.store import RegionStore
from relvqa.relations.annotated import AnnotatedRegions
from relvqa.relations.classifier import RelationClassifier
from relvqa.runtime.checkpoint import Checkpoint
from relvqa.runtime.devices import autocast, get_default_device, seed_everything, seed_step
from relvqa.runtime.schedules import create_one_cycle_schedule
from relvqa.settings.compute import ComputeSettings
from relvqa.settings.relations import SemanticSettings
from relvqa.structures.batch import Regions, move_to_device

log = logging.getLogger(__name__)


def train_classifier(
    scenes: Path,
    aliases: Path,
    regions: list[Path],
    classifier: Path,
    report: Path,
    settings: SemanticSettings,
    compute: ComputeSettings,
    scratch: Path,
) -> None:
    seed_everything(settings.seed)
    store = RegionStore(regions)
    dataset = AnnotatedRegions(scenes, aliases, store, settings)
    splits: list[list[str]] = [[], [], []]
    for image_id in dataset.image_ids:
        split_index = int(hash_to_unit_interval(image_id, "relations") / settings.holdout)
        splits[min(2, split_index)].append(image_id)
    test_ids, threshold_ids, train_ids = splits
    if not all(splits):
        raise InputError(
            f"{len(dataset.image_ids)} images with relations are too few to split in three. "
            "Add images, or raise semantic.holdout."
        )
    extractor = store.extractor
    model = RelationClassifier(
        extractor.feature_width, settings.width, dataset.label_names, extractor.fingerprint
    ).to(get_default_device())
    _train_epochs(model, dataset, train_ids, settings, scratch, compute.checkpoint_seconds)
    model.eval()
    model.threshold = find_best_threshold(*_predict_pairs(model, dataset, threshold_ids, settings))
    probabilities_N, labels_N, targets_N = _predict_pairs(model, dataset, test_ids, settings)
    predicted_N = labels_N * (probabilities_N > model.threshold)
    model.save(classifier)
    write_document(
        report,
        "result",
        images={"fit": len(train_ids), "threshold": len(threshold_ids), "test": len(test_ids)},
        threshold=model.threshold,
        **compute_precision_recall(predicted_N, targets_N, dataset.label_names),
    )


def find_best_threshold(probabilities_N: Tensor, labels_N: Tensor, targets_N: Tensor) -> float:
    """Return the probability threshold that maximizes F1, or 0.5 if no label is correct."""
    # F1 increases only at a correct edge, so only their probabilities are candidate cutoffs.
    cutoffs_C = probabilities_N[labels_N == targets_N].numpy()
    if not len(cutoffs_C):
        return 0.5
    cutoffs_C, sorted_N = np.sort(cutoffs_C), np.sort(probabilities_N.numpy())
    correct_counts_C = len(cutoffs_C) - cutoffs_C.searchsorted(cutoffs_C)
    dropped_counts_C = sorted_N.searchsorted(cutoffs_C)
    f1_C = correct_counts_C / (len(sorted_N) - dropped_counts_C + int(targets_N.count_nonzero()))
    best_index = len(f1_C) - 1 - f1_C[::-1].argmax()  # ties go to the cutoff with fewer edges
    next_lower = sorted_N[dropped_counts_C[best_index] - 1] if dropped_counts_C[best_index] else 0
    return float(cutoffs_C[best_index] + next_lower) / 2


def compute_precision_recall(
    predicted_N: Tensor, targets_N: Tensor, label_names: list[str]
) -> dict[str, Any]:
    """Return percentages over region pairs; None where the denominator is 0."""
    label_count = len(label_names)
    confusion_LL = (
        (targets_N.int() * label_count + predicted_N)
        .bincount(minlength=label_count**2)
        .view(label_count, -1)
    )

    def compute_scores(labels: slice) -> dict[str, Any]:
        correct_count = int(confusion_LL.diagonal()[labels].sum())
        target_count = int(confusion_LL[labels].sum())
        predicted_count = int(confusion_LL[:, labels].sum())
        return {
            "precision": round(100 * correct_count / predicted_count, 2)
            if predicted_count
            else None,
            "recall": round(100 * correct_count / target_count, 2) if target_count else None,
            "pairs": target_count,
        }

    return compute_scores(slice(1, None)) | {
        "by_predicate": {
            label_names[n]: compute_scores(slice(n, n + 1)) for n in range(1, label_count)
        },
        "confusion": {"labels": label_names, "true_by_predicted": confusion_LL.tolist()},
    }


def _train_epochs(
    model: RelationClassifier,
    dataset: AnnotatedRegions,
    image_ids: list[str],
    settings: SemanticSettings,
    scratch: Path,
    checkpoint_seconds: float,
) -> None:
    permutations = [torch.randperm(len(image_ids)) for _ in range(settings.epochs)]
    batches = [batch for order in permutations for batch in order.split(settings.batch_size)]
    steps_per_epoch = len(batches) // settings.epochs
    optimizer = torch.optim.AdamW(model.parameters(), settings.learning_rate, fused=True)
    schedule = create_one_cycle_schedule(optimizer, len(batches))
    checkpoint = Checkpoint(
        scratch, checkpoint_seconds, model, optimizer, schedule, loss=0, related=0
    )
    totals = checkpoint.loop_state
    for step, indices in checkpoint.iterate_steps(
        batches[checkpoint.completed_steps :], len(batches)
    ):
        seed_step(settings.seed, step)
        regions, targets_IRS = dataset.read([image_ids[index] for index in indices])
        loss = _compute_loss(model, regions, targets_IRS, settings)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
        totals["loss"] = totals["loss"] + loss.detach() / steps_per_epoch
        totals["related"] += int((targets_IRS > 0).sum())
        if step % steps_per_epoch:
            continue
        if not totals["related"]:
            raise InputError(
                "No pair of regions matches a relation with one of semantic.predicates. "
                "Check those names and the detector, or lower semantic.match_iou."
            )
        log.info("Epoch %d: loss %.4f, %d related pairs", step // steps_per_epoch, *totals.values())
        totals.update(loss=0, related=0)


def _compute_loss(
    model: RelationClassifier, regions: Regions, targets_IRS: Tensor, settings: SemanticSettings
) -> Tensor:
    device = get_default_device()
    # Unrelated pairs dominate, so select the related ones first, then random unrelated ones.
    is_real_IP, targets_IP = regions.get_pair_mask().flatten(1), targets_IRS.flatten(1)
    priority_IP = torch.rand(targets_IP.shape) + is_real_IP + (targets_IP > 0)
    pairs_IP = priority_IP.topk(min(settings.pairs_per_image, targets_IP.shape[1])).indices
    targets_N = targets_IP.masked_fill(~is_real_IP, -1).gather(1, pairs_IP).flatten().to(device)
    with autocast(device, settings.precision):
        logits_NL = model(*move_to_device((regions, pairs_IP), device)).float().flatten(0, 1)
    return functional.cross_entropy(logits_NL, targets_N, ignore_index=-1, reduction="none").mean()


def _predict_pairs(
    model: RelationClassifier,
    dataset: AnnotatedRegions,
    image_ids: list[str],
    settings: SemanticSettings,
) -> list[Tensor]:
    """Return the top predicate's probability, its label, and the target of all valid pairs."""
    device, image_outputs = get_default_device(), []
    for image_id in image_ids:
        regions, targets_IRS = dataset.read([image_id])
        with autocast(device, settings.precision):
            probabilities_IRS, labels_IRS = model.predict_predicates(
                move_to_device(regions, device)
            )
        outputs = probabilities_IRS, labels_IRS.byte(), targets_IRS.byte()  # up to 10⁸ pairs
        image_outputs.append([values.cpu()[regions.get_pair_mask()] for values in outputs])
    return [torch.cat(column) for column in zip(*image_outputs, strict=True)]
