"""The BiLSTM baseline of ReGAT's Table 1: an image's regions, read as a sequence.

I images, Q questions, R regions, D width, H one direction's width.
"""

import torch
from torch import Tensor, nn

from relvqa.models.graph import Graph
from relvqa.models.layers import Dropout
from relvqa.settings.model import ModelSettings


class BiLSTMEncoder(nn.Module):
    """Packed sequences would need region counts on the host. Instead, each direction has its own
    LSTM, and regions are sorted so that it reads padding last.
    """

    def __init__(self, settings: ModelSettings, label_count: int) -> None:
        super().__init__()
        width = settings.width
        self.dropout = Dropout(settings.dropout)
        self.forwards = nn.LSTM(width, width - width // 2, batch_first=True)
        self.backwards = nn.LSTM(width, width // 2, batch_first=True)

    def forward(self, nodes_IRD: Tensor, question_QD: Tensor, graph: Graph) -> Tensor:
        dropped_IRD, region_count = self.dropout(nodes_IRD), nodes_IRD.shape[1]
        index_R = torch.arange(region_count, device=nodes_IRD.device)
        direction_states = []
        for lstm, sort_key_R in (self.forwards, index_R), (self.backwards, -index_R):
            order_IR1 = torch.where(graph.is_real_IR, sort_key_R, region_count).argsort(dim=1)[
                ..., None
            ]
            states_IRH, _ = lstm(dropped_IRD.gather(1, order_IR1.expand_as(dropped_IRD)))
            direction_states.append(
                states_IRH.gather(1, order_IR1.argsort(dim=1).expand_as(states_IRH))
            )
        states_IRD = torch.cat(direction_states, dim=2).to(nodes_IRD.dtype)
        return (nodes_IRD + states_IRD).index_select(0, graph.image_Q)
