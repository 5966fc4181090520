"""The semantic relation classifier, and the job that applies it to every region pair of a shard.

I images, R regions, P pairs, F feature width, D embedding width, L "none" and then the predicates.
"""

from pathlib import Path
from typing import Any, Self

import torch
from safetensors.torch import load_model, save_model
from torch import Tensor, nn
from torch.nn import functional

from relvqa.io.files import read_document, write_document
from relvqa.regions.store import RegionStore
from relvqa.relations.store import write_graphs
from relvqa.runtime.devices import autocast, get_default_device
from relvqa.settings.section import Precision
from relvqa.structures.batch import Regions, move_to_device
from relvqa.structures.boxes import LAYOUT_WIDTH, compute_iou, compute_union_box, encode_pair_layout

DROPOUT = 0.2


class RelationClassifier(nn.Module):
    """Embeds the subject, the object, their union and their layout, and classifies the four.

    The union's features are pooled from the stored regions that it overlaps, so the detector need
    not run again. That pooling loses the layout, which is why the boxes are an input too.
    """

    def __init__(self, feature_width: int, width: int, label_names: list[str], extractor: str):
        super().__init__()
        self.label_names, self.extractor = label_names, extractor
        self.threshold = 0.5
        self.embed_regions = nn.Linear(feature_width, 3 * width)
        self.embed_layout = nn.Sequential(
            nn.Linear(LAYOUT_WIDTH, width), nn.ReLU(), nn.Linear(width, width)
        )
        self.classify = nn.Linear(4 * width, len(label_names))

    def forward(self, regions: Regions, pairs_IP: Tensor) -> Tensor:
        """Return logits for `pairs_IP`, in which a pair is encoded as subject * R + object."""
        region_count = regions.is_real_IR.shape[1]
        image_indices_I1 = torch.arange(len(pairs_IP), device=pairs_IP.device)[:, None]
        subjects, objects = (
            (image_indices_I1, pairs_IP // region_count),
            (image_indices_I1, pairs_IP % region_count),
        )
        features_IRF = functional.dropout(regions.features_IRF.float(), DROPOUT, self.training)
        as_subject_IRD, as_object_IRD, in_union_IRD = self.embed_regions(features_IRF).chunk(3, 2)
        subject_IP4, object_IP4 = regions.boxes_IR4[subjects], regions.boxes_IR4[objects]
        embeddings = [
            as_subject_IRD[subjects],
            as_object_IRD[objects],
            # A weighted mean commutes with the embedding, and is far cheaper after it.
            compute_union_weights(regions, compute_union_box(subject_IP4, object_IP4))
            @ in_union_IRD,
            self.embed_layout(encode_pair_layout(subject_IP4, object_IP4)),
        ]
        return self.classify(torch.cat(embeddings, dim=2).relu())

    @torch.inference_mode()
    def predict_predicates(self, regions: Regions) -> tuple[Tensor, Tensor]:
        """Return the top predicate's probability and label for every [image, subject, object]."""
        image_count, region_count = regions.is_real_IR.shape
        pairs_IP = torch.arange(region_count**2, device=regions.is_real_IR.device).expand(
            image_count, -1
        )
        probabilities_IPL = self(regions, pairs_IP).float().softmax(dim=2)
        probabilities_IRS, labels_IRS = (
            probabilities_IPL[..., 1:].unflatten(1, (region_count, region_count)).max(dim=3)
        )
        return probabilities_IRS * regions.get_pair_mask(), labels_IRS + 1

    def predict_edges(self, regions: Regions) -> Tensor:
        """Return edge labels: [i, r, s] means "r is <label> s"."""
        probabilities_IRS, labels_IRS = self.predict_predicates(regions)
        return labels_IRS * (probabilities_IRS > self.threshold)

    def save(self, directory: Path) -> None:
        directory.mkdir()
        save_model(self, str(directory / "weights.safetensors"))
        arguments: dict[str, Any] = {
            "feature_width": self.embed_regions.in_features,
            "width": self.classify.in_features // 4,
            "label_names": self.label_names,
            "extractor": self.extractor,
        }
        metadata_path = directory / "classifier.json"
        write_document(
            metadata_path, "relation_classifier", arguments=arguments, threshold=self.threshold
        )

    @classmethod
    def load(cls, directory: Path) -> Self:
        metadata = read_document(directory / "classifier.json", "relation_classifier")
        classifier = cls(**metadata["arguments"])
        classifier.threshold = metadata["threshold"]
        load_model(classifier, directory / "weights.safetensors")
        return classifier.eval()


def compute_union_weights(regions: Regions, unions_IP4: Tensor) -> Tensor:
    """Return each region's pooling weight for each union box, proportional to their IoU."""
    overlap_IPR = compute_iou(unions_IP4[:, :, None], regions.boxes_IR4[:, None])
    return functional.normalize(overlap_IPR * regions.is_real_IR[:, None], p=1, dim=2)


def label_semantic(regions: Path, classifier: Path, graphs: Path, precision: Precision) -> None:
    store, model = RegionStore([regions]), RelationClassifier.load(classifier)
    store.check_extractor(model.extractor, classifier)
    write_semantic_graphs(graphs, store, model, precision)


def write_semantic_graphs(
    graphs: Path, store: RegionStore, model: RelationClassifier, precision: Precision
) -> None:
    model.to(device := get_default_device())

    def compute_edges(batch: Regions) -> Tensor:
        return model.predict_edges(move_to_device(batch, device))

    with autocast(device, precision):
        # With batch_size=1, an image's edges do not depend on the sharding.
        write_graphs(graphs, store, compute_edges, model.label_names, batch_size=1)
