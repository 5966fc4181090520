"""CUDA graph replay, which removes the launch overhead of a step's many small kernels."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map_only

from relvqa.structures.batch import move_to_device

MAX_GRAPH_COUNT = 64  # each keeps a copy of its arguments


class CudaGraphRunner:
    """Captures `function` on the second call with the same argument shapes, then replays it.

    `function` must not synchronize with the GPU, and must allocate any state that it mutates in
    its first call. Tensor arguments may be on the host; `function` receives them on `device`.
    """

    def __init__(self, function: Callable[..., Tensor], device: torch.device) -> None:
        self._function, self._device, self._pool = function, device, torch.cuda.graph_pool_handle()
        self._warmed_up_shapes: set[tuple[torch.Size, ...]] = set()
        # Ordered from the least to the most recently used.
        self._graphs: dict[tuple[torch.Size, ...], tuple[torch.cuda.CUDAGraph, Any, Tensor]] = {}

    def __call__(self, *arguments: Any) -> Tensor:
        tensors = _flatten_tensors(arguments)
        shapes = tuple(x.shape for x in tensors)
        if shapes not in self._warmed_up_shapes:
            self._warmed_up_shapes.add(shapes)
            return self._function(*move_to_device(arguments, self._device))
        entry = self._graphs.pop(shapes, None) or self._capture_graph(arguments)
        graph, static_inputs, static_output = self._graphs[shapes] = entry
        _copy_inputs(static_inputs, tensors)
        graph.replay()
        if len(self._graphs) > MAX_GRAPH_COUNT:
            evicted_shapes = next(iter(self._graphs))
            del self._graphs[evicted_shapes]
            self._warmed_up_shapes.remove(evicted_shapes)
        return static_output.clone()  # the graphs share one memory pool

    def _capture_graph(self, arguments: Any) -> tuple[torch.cuda.CUDAGraph, list[Tensor], Tensor]:
        graph = torch.cuda.CUDAGraph()
        static_inputs = tree_map_only(Tensor, lambda x: x.to(self._device, copy=True), arguments)
        # The loader's thread pins memory concurrently.
        with torch.cuda.graph(graph, self._pool, capture_error_mode="thread_local"):
            return graph, _flatten_tensors(static_inputs), self._function(*static_inputs)


def _copy_inputs(static_inputs: list[Tensor], tensors: list[Tensor]) -> None:
    for static_input, tensor in zip(static_inputs, tensors, strict=True):
        static_input.copy_(tensor.pin_memory() if tensor.is_cpu else tensor, non_blocking=True)


def _flatten_tensors(arguments: Any) -> list[Tensor]:
    return [x for x in tree_leaves(arguments) if x is not None]
