"""A relation encoder for use in another model, on plain tensors; see docs/extending.md.

I images, Q questions, R regions, S regions as neighbors, D width.
"""

import torch
from torch import Tensor, nn

from relvqa.models.catalogue import ENCODERS
from relvqa.models.graph import Graph
from relvqa.models.layers import cast_to_autocast_dtype
from relvqa.models.regat.per_image import build_encoder
from relvqa.settings.model import ModelSettings


class RelationEncoder(nn.Module):
    def __init__(self, relation: str, settings: ModelSettings, edge_labels: int = 0) -> None:
        """`edge_labels` counts label 0, which is no edge."""
        super().__init__()
        if relation not in ENCODERS:
            raise ValueError(f"relation is {relation!r}, but must be one of {list(ENCODERS)}.")
        self.width, self.edge_labels = settings.width, edge_labels
        self.relate = build_encoder(relation, settings, edge_labels)

    def forward(
        self,
        features_IRD: Tensor,
        question_QD: Tensor,
        *,
        boxes: Tensor | None = None,
        edges: Tensor | None = None,
        is_real: Tensor | None = None,
        image: Tensor | None = None,
    ) -> Tensor:
        """Return each question's relation-aware regions, (Q, R, D). Padding rows are undefined.

        `boxes` (I, R, 4) are x1, y1, x2, y2 in pixels. `edges` (I, R, S) label the edge from r to
        s. `is_real` (I, R) is False on padding. `image` (Q) is each question's image index; by
        default there is one question per image.
        """
        (image_count, region_count), device = features_IRD.shape[:2], features_IRD.device
        if image is None:
            image = torch.arange(image_count, device=device)
        if is_real is None:
            is_real = torch.ones(image_count, region_count, dtype=torch.bool, device=device)
        for name, tensor, expected_shape in [
            ("features", features_IRD, (image_count, region_count, self.width)),
            ("question", question_QD, (len(image), self.width)),
            ("boxes", boxes, (image_count, region_count, 4)),
            ("edges", edges, (image_count, region_count, region_count)),
            ("is_real", is_real, (image_count, region_count)),
        ]:
            if tensor is not None and tensor.shape != expected_shape:
                raise ValueError(
                    f"{name} must have shape {expected_shape}, but has {tuple(tensor.shape)}."
                )
        if edges is not None:
            if self.edge_labels < 2:
                raise ValueError("edges are given, so edge_labels must be at least 2.")
            edges = edges * (is_real[:, :, None] & is_real[:, None] & ~is_real.diag_embed())
        graph = Graph(image, is_real, boxes, edges)
        return self.relate(cast_to_autocast_dtype(features_IRD), question_QD, graph)
