"""Data-parallel training on one machine, through torchrun's launcher."""

import functools
import logging
import os
import tempfile
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor, distributed

from relvqa.errors import InputError
from relvqa.runtime.error_reporting import report_errors

logger = logging.getLogger(__name__)


class DistributedContext(NamedTuple):
    """This process's rank, and the number of processes in the training."""

    rank: int = 0
    world_size: int = 1

    @classmethod
    def get_current(cls) -> Self:
        if not distributed.is_initialized():
            return cls()
        return cls(distributed.get_rank(), distributed.get_world_size())

    def all_reduce_sum(self, value: Tensor) -> Tensor:
        if self.world_size > 1:
            distributed.all_reduce(value)
        return value


def data_parallel[**P](function: Callable[P, None]) -> Callable[P, None]:
    """Run `function` in `compute.training_processes` processes, for its keyword `compute`."""

    @functools.wraps(function)
    def wrapper(*arguments: P.args, **keywords: P.kwargs) -> None:
        compute: Any = keywords["compute"]
        max_process_count = torch.cuda.device_count() or torch.get_num_threads()
        process_count = min(compute.training_processes, max_process_count)
        if process_count == 1 or DistributedContext.get_current().world_size > 1:
            function(*arguments, **keywords)
        else:
            logger.info("Training in %d processes.", process_count)
            launch_processes(functools.partial(wrapper, *arguments, **keywords), process_count)

    return wrapper


def launch_processes[T](task: Callable[[], T], process_count: int) -> list[T]:
    """Run `task` in each process, and return the results in rank order.

    The processes divide this one's threads, rendezvous through files and communicate over loopback.
    """
    from torch.distributed.elastic.multiprocessing.errors import ChildFailedError
    from torch.distributed.launcher.api import LaunchConfig, elastic_launch

    os.environ.update(GLOO_SOCKET_IFNAME="lo", NCCL_SOCKET_IFNAME="lo")
    os.environ["TORCH_DISABLE_SHARE_RDZV_TCP_STORE"] = "1"
    thread_count = max(1, torch.get_num_threads() // process_count)
    with tempfile.TemporaryDirectory() as rendezvous_directory:
        config = LaunchConfig(
            min_nodes=1,
            max_nodes=1,
            nproc_per_node=process_count,
            run_id="relvqa",
            rdzv_backend="c10d",
            rdzv_endpoint=f"{rendezvous_directory}/launcher",
            rdzv_configs={"store_type": "file"},
            local_addr="127.0.0.1",
            max_restarts=0,
        )
        try:
            results = elastic_launch(config, _run_worker)(
                task, f"file://{rendezvous_directory}/process_group", thread_count
            )
        except ChildFailedError:
            raise InputError("A training process failed.") from None
    return [results[rank] for rank in range(process_count)]


def _run_worker[T](task: Callable[[], T], init_method: str, thread_count: int) -> T:
    rank, world_size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    torch.set_num_threads(thread_count)
    if has_gpu := torch.cuda.is_available():
        torch.cuda.set_device(rank)
    with report_errors(logging.WARNING if rank else logging.INFO):
        backend = "nccl" if has_gpu else "gloo"
        distributed.init_process_group(backend, init_method, rank=rank, world_size=world_size)
        result = task()
        distributed.destroy_process_group()
    return result
