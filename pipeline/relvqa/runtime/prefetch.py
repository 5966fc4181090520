"""Loads batches in worker processes, ahead of the loop that consumes them."""

from collections.abc import Callable, Iterator, Sequence

from torch.utils.data import DataLoader, Dataset

from relvqa.errors import InputError


class _BatchDataset[K, T](Dataset[T | InputError]):
    def __init__(self, load_batch: Callable[[K], T]) -> None:
        self._load_batch = load_batch

    def __getitem__(self, key: K) -> T | InputError:
        try:
            return self._load_batch(key)
        except InputError as error:  # if raised, DataLoader would put a traceback in its message
            return error


def prefetch_batches[K, T](
    load_batch: Callable[[K], T], keys: Sequence[K], worker_count: int, pin_memory: bool = False
) -> Iterator[T]:
    """Yield `load_batch(key)` for each of `keys`, in order. With no workers, in this process."""
    loader = DataLoader(
        _BatchDataset(load_batch),
        batch_size=None,
        sampler=keys,
        num_workers=worker_count,
        pin_memory=pin_memory,
        # Python 3.14's default, forkserver, would pickle the stores for each worker in each epoch,
        # and would run the main script of an API user again.
        multiprocessing_context="fork" if worker_count else None,
    )
    for batch in loader:
        if isinstance(batch, InputError):
            raise batch
        yield batch
