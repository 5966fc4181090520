"""Two blocks of a multimodal residual network (Kim et al., 2016), which merge symbols and image.

Q questions, D width.
"""

from torch import Tensor, nn
from torch.nn import functional

from relvqa.models.layers import Dropout

BLOCK_DROPOUTS = 0.2, 0.5


class BatchNorm(nn.BatchNorm1d):
    """Uses the running statistics for a batch of one question, such as an epoch's last."""

    def forward(self, values_QD: Tensor) -> Tensor:
        if len(values_QD) > 1:
            return super().forward(values_QD)
        statistics = self.running_mean, self.running_var
        return functional.batch_norm(values_QD, *statistics, self.weight, self.bias, eps=self.eps)


class ResidualBlock(nn.Module):
    def __init__(self, width: int, dropout: float) -> None:
        super().__init__()
        self.symbols, self.image = (
            nn.Sequential(nn.Linear(width, width, bias=False), BatchNorm(width), nn.Tanh())
            for _ in range(2)
        )
        self.dropout = Dropout(dropout)

    def forward(self, symbols_QD: Tensor, image_QD: Tensor) -> Tensor:
        return self.dropout(symbols_QD + self.symbols(symbols_QD) * self.image(image_QD))


class ResidualMerge(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(ResidualBlock(width, rate) for rate in BLOCK_DROPOUTS)

    def forward(self, symbols_QD: Tensor, image_QD: Tensor) -> Tensor:
        for block in self.blocks:
            symbols_QD = block(symbols_QD, image_QD)
        return symbols_QD
