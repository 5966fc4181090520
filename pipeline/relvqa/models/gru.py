"""A faster forward pass for nn.GRU's weights.

On a CPU each distinct word is projected once. On a GPU no shape depends on the data. Both
directions run in one batched step.

Q questions, T words, N the batch's words, W the distinct ones, E their width, B directions,
H a direction's width, G its three gates.
"""

from typing import NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from relvqa.models.layers import cast_to_autocast_dtype
from relvqa.models.packing import Packing

ROW_MULTIPLE = 16  # sizes are multiples of this, since oneDNN compiles a kernel for every new shape


class TimeMajorOrder(NamedTuple):
    """All first words, then all second words, and so on, with the longest questions first."""

    words: Packing
    step_sizes: list[int]  # the number of questions in each time step
    reverse_index_N: Tensor  # each word's counterpart in the reversed question

    @classmethod
    def from_lengths(cls, lengths_Q: Tensor, max_length: int) -> Self:
        question_count, device = len(lengths_Q), lengths_Q.device
        from_end_QT = lengths_Q[:, None] - 1 - torch.arange(max_length, device=device)
        is_real_QT, step_sizes = from_end_QT >= 0, [question_count] * max_length
        if lengths_Q.is_cpu:
            step_sizes = [
                min(question_count, n + -n % ROW_MULTIPLE)
                for n in is_real_QT.sum(dim=0).tolist()
                if n
            ]
        indices_QT = torch.arange(question_count * max_length, device=device).view(
            question_count, max_length
        )
        indices_QT = indices_QT.where(is_real_QT, question_count * max_length)[
            (-lengths_Q).argsort(stable=True)
        ]
        indices_N = torch.cat(
            [indices_QT[:row_count, step] for step, row_count in enumerate(step_sizes)]
        )
        words = Packing(indices_N, is_real_QT)
        rows_QT = words.unpack(torch.arange(len(indices_N), device=device))
        return cls(words, step_sizes, words.pack(rows_QT.gather(1, from_end_QT.clamp(min=0))))


def deduplicate_tokens(tokens_N: Tensor) -> tuple[Tensor, Tensor]:
    """Return the tokens to embed, and each word's index in them. Under a third are distinct."""
    if not tokens_N.is_cpu:
        return tokens_N, torch.arange(len(tokens_N), device=tokens_N.device)
    tokens_W, word_N = tokens_N.unique(return_inverse=True)
    return functional.pad(tokens_W, (0, -len(tokens_W) % ROW_MULTIPLE)), word_N


def run_gru(gru: nn.GRU, embedded_WE: Tensor, word_N: Tensor, order: TimeMajorOrder) -> Tensor:
    """Return the state after each word, (N, B * H). `word_N` indexes `embedded_WE`."""
    directions = [map(cast_to_autocast_dtype, weights) for weights in gru.all_weights]
    input_weights, hidden_weights, input_biases, hidden_biases = zip(*directions, strict=True)
    word_orders = word_N, word_N[order.reverse_index_N]
    gates_BNG = torch.stack(
        [
            functional.linear(embedded_WE, weight, bias).index_select(0, order_N)
            for weight, bias, order_N in zip(input_weights, input_biases, word_orders, strict=False)
        ]
    )
    hidden_BGH, bias_B1G = torch.stack(hidden_weights), torch.stack(hidden_biases)[:, None]
    widths, states = [2 * gru.hidden_size, gru.hidden_size], list[Tensor]()
    for gates_BQG in gates_BNG.split(order.step_sizes, dim=1):
        if states:
            state_BQH = states[-1][:, : gates_BQG.shape[1]]
            hidden_gates_BQG = bias_B1G.baddbmm(state_BQH, hidden_BGH.mT)
        else:
            state_BQH, hidden_gates_BQG = gates_BQG.new_zeros(()), bias_B1G
        (reset_update_gates, candidate_gate), (hidden_reset_update_gates, hidden_candidate_gate) = (
            x.split(widths, dim=2) for x in (gates_BQG, hidden_gates_BQG)
        )
        reset_gate, update_gate = (
            (reset_update_gates + hidden_reset_update_gates).sigmoid().chunk(2, dim=2)
        )
        states.append(
            (candidate_gate + reset_gate * hidden_candidate_gate)
            .tanh()
            .lerp(state_BQH, update_gate)
        )
    forward_NH, *backward_states = torch.cat(states, dim=1)
    return torch.cat(
        [forward_NH, *(x.index_select(0, order.reverse_index_N) for x in backward_states)], dim=1
    )
