"""The graph structure that a relation encoder receives with the features and questions.

I images, Q questions, R regions, S regions as neighbors.
"""

from typing import NamedTuple, Self

from torch import Tensor

from relvqa.structures.batch import Batch


class Graph(NamedTuple):
    image_Q: Tensor  # each question's image index
    is_real_IR: Tensor  # False on padding
    boxes_IR4: Tensor | None  # x1, y1, x2, y2 in pixels
    edges_IRS: Tensor | None  # the label from r to s; 0 is no edge, as on padding and the diagonal

    @classmethod
    def from_batch(cls, batch: Batch) -> Self:
        regions = batch.regions
        return cls(batch.image_Q, regions.is_real_IR, regions.boxes_IR4, batch.edges_IRS)

    def boxes(self) -> Tensor:
        if self.boxes_IR4 is None:
            raise ValueError("This relation needs boxes.")
        return self.boxes_IR4

    def edges(self) -> Tensor:
        if self.edges_IRS is None:
            raise ValueError("This relation needs edges.")
        return self.edges_IRS.long()
