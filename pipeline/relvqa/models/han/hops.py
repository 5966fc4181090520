"""Attention between objects, along their predicates and the relations of their boxes.

I images, Q questions, O object positions, Y packed objects, P objects as neighbors, H heads,
K head width, D width, R relation width.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from relvqa.models.layers import Dropout, build_residual_mlp
from relvqa.models.packing import Packing
from relvqa.structures.boxes import LAYOUT_WIDTH, encode_pair_layout

HEAD_COUNT = 4
RELATION_WIDTH = LAYOUT_WIDTH + 10
POSITION_WIDTH = 8
PIXEL_SCALE = 1000  # encode_pair_layout expects pixels
# Salience is a scalar and a relation a vector; these balance their initial contributions.
SALIENCE_WEIGHT, RELATION_WEIGHT = 3, 0.3


def encode_box_position(boxes_4: Tensor) -> Tensor:
    """Encode a box's coordinates, its side of the image center, and its size."""
    center_2 = boxes_4[..., :2] + boxes_4[..., 2:] - 1
    features = 2 * boxes_4 - 1, (6 * center_2).tanh(), 2 * (boxes_4[..., 2:] - boxes_4[..., :2])
    return torch.cat(features, dim=-1)


def encode_box_relation(box_4: Tensor, other_4: Tensor) -> Tensor:
    """Encode a pair of boxes. The steep tanh terms indicate direction and separation."""
    offset_2 = (box_4 - other_4).unflatten(-1, (2, 2)).mean(dim=-2)
    gaps = box_4[..., :2] - other_4[..., 2:], other_4[..., :2] - box_4[..., 2:]
    sides = (30 * offset_2).tanh(), (15 * torch.cat(gaps, dim=-1)).tanh()
    features = (
        encode_pair_layout(PIXEL_SCALE * box_4, PIXEL_SCALE * other_4),
        *sides,
        3 * offset_2,
        3 * offset_2.abs(),
    )
    return torch.cat(features, dim=-1)


class Hop(nn.Module):
    """Attention whose logits sum content, relation and salience terms."""

    def __init__(self, width: int, dropout: float) -> None:
        super().__init__()
        self.widths = [width, width, width, HEAD_COUNT * RELATION_WIDTH, HEAD_COUNT]
        self.question = nn.Linear(width, 2 * width)
        self.norm = nn.LayerNorm(width, elementwise_affine=False)
        self.project = nn.Linear(width, sum(self.widths))
        self.output = nn.Sequential(
            nn.Linear(width + HEAD_COUNT * RELATION_WIDTH, width), Dropout(dropout)
        )
        self.digest = build_residual_mlp(width, dropout)

    def forward(
        self, objects_YD: Tensor, objects: Packing, relations_YPR: Tensor, question_QD: Tensor
    ) -> Tensor:
        scale_YD, shift_YD = objects.broadcast(self.question(question_QD)).chunk(2, dim=1)
        projected = self.project(self.norm(objects_YD) * (1 + scale_YD) + shift_YD)
        *contents, relation_query_YHR, salience_YH1 = (
            chunk.unflatten(1, (HEAD_COUNT, -1)) for chunk in projected.split(self.widths, dim=1)
        )
        query_QHOK, key_QHPK, value_QHPK = (objects.unpack(x).transpose(1, 2) for x in contents)
        products_YHP = objects.pack((query_QHOK @ key_QHPK.mT).transpose(1, 2))
        salience_QHP = objects.unpack(SALIENCE_WEIGHT * salience_YH1[:, :, 0], -torch.inf).mT
        logits_YHP = products_YHP / key_QHPK.shape[3] ** 0.5 + objects.broadcast(salience_QHP)
        logits_YHP = logits_YHP + RELATION_WEIGHT * relation_query_YHR @ relations_YPR.mT
        object_count = objects.is_real_QT.shape[1]
        neighbor_P = torch.arange(object_count, device=objects_YD.device)
        is_self_Y1P = (objects.indices_X % object_count)[:, None, None] == neighbor_P
        # The extra logit of 0 lets an object attend to no neighbor.
        logits_YHP = functional.pad(logits_YHP.masked_fill(is_self_Y1P, -torch.inf), (0, 1))
        weights_YHP = logits_YHP.softmax(dim=2)[:, :, :-1]
        attended_QOHK = (objects.unpack(weights_YHP).transpose(1, 2) @ value_QHPK).transpose(1, 2)
        messages = objects.pack(attended_QOHK).flatten(1), (weights_YHP @ relations_YPR).flatten(1)
        objects_YD = objects_YD + self.output(torch.cat(messages, dim=1))
        return objects_YD + self.digest(objects_YD)
