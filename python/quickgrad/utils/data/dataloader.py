"""Iterating over a dataset in batches."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Any, Generic, TypeVar

from quickgrad import _C
from quickgrad.utils.data._collate import default_collate, default_convert
from quickgrad.utils.data._gather import RowGatherer
from quickgrad.utils.data.dataset import Dataset, IterableDataset, fetch_samples
from quickgrad.utils.data.sampler import BatchSampler, RandomSampler, SequentialSampler

T_co = TypeVar("T_co", covariant=True)

# The samplers are built from these, so a later change would silently have no effect.
_FIXED_ATTRIBUTES = ("dataset", "batch_size", "drop_last", "sampler", "batch_sampler")


class DataLoader(Generic[T_co]):
    """Yields a dataset's samples in batches, one epoch for each iteration.

    Loading happens in the calling process, as with PyTorch's `num_workers=0`. The arguments that
    configure workers and pinned memory are accepted, and do not change the batches.
    """

    def __init__(
        self,
        dataset: Dataset[T_co],
        batch_size: int | None = 1,
        shuffle: bool | None = None,
        sampler: Iterable[Any] | None = None,
        batch_sampler: Iterable[list[Any]] | None = None,
        num_workers: int = 0,
        collate_fn: Callable[[Any], Any] | None = None,
        pin_memory: bool = False,
        drop_last: bool = False,
        timeout: float = 0,
        worker_init_fn: Callable[[int], None] | None = None,
        multiprocessing_context: object = None,
        generator: _C.Generator | None = None,
        *,
        prefetch_factor: int | None = None,
        persistent_workers: bool = False,
        pin_memory_device: str = "",
        in_order: bool = True,
    ) -> None:
        is_stream = isinstance(dataset, IterableDataset)
        has_sampler, has_batch_sampler = sampler is not None, batch_sampler is not None
        if num_workers < 0 or timeout < 0:
            raise ValueError("DataLoader: num_workers and timeout must not be negative")
        if is_stream and (shuffle or has_sampler or has_batch_sampler):
            raise ValueError(
                "DataLoader: an IterableDataset sets its own order, so shuffle, sampler and "
                "batch_sampler do not apply"
            )
        if has_sampler and shuffle:
            raise ValueError("DataLoader: sampler sets the order, so shuffle must be left out")
        if has_batch_sampler and (batch_size != 1 or shuffle or has_sampler or drop_last):
            raise ValueError(
                "DataLoader: batch_sampler makes the batches, so batch_size, shuffle, sampler and "
                "drop_last must be left out"
            )
        if batch_size is None and drop_last:
            raise ValueError("DataLoader: drop_last needs a batch_size")

        source: Any = dataset
        if is_stream:
            sampler = source  # a stream is grouped into batches just as indices are
        elif sampler is None and shuffle:
            sampler = RandomSampler(source, generator=generator)
        elif sampler is None:
            sampler = SequentialSampler(source)
        if has_batch_sampler:
            batch_size = None
        elif batch_size is not None:
            batch_sampler = BatchSampler(sampler, batch_size, drop_last)
        if collate_fn is None:
            collate_fn = default_convert if batch_sampler is None else default_collate

        self.dataset = dataset
        self.batch_size = batch_size
        self.drop_last = drop_last
        self.sampler: Any = sampler
        self.batch_sampler: Any = batch_sampler
        self.collate_fn: Callable[[Any], Any] = collate_fn
        self.generator = generator
        self.num_workers = num_workers
        self.pin_memory = pin_memory

    def __setattr__(self, name: str, value: object) -> None:
        if name in _FIXED_ATTRIBUTES and name in vars(self):
            raise ValueError(f"DataLoader: {name} cannot be changed; make a new DataLoader")
        super().__setattr__(name, value)

    def __len__(self) -> int:
        return len(self.sampler if self.batch_sampler is None else self.batch_sampler)

    def __iter__(self) -> Iterator[Any]:
        dataset, collate = self.dataset, self.collate_fn
        if isinstance(dataset, IterableDataset):
            return map(collate, dataset if self.batch_sampler is None else self.batch_sampler)
        if self.batch_sampler is None:
            return (collate(dataset[index]) for index in self.sampler)
        if collate is default_collate and (gatherer := RowGatherer.of(dataset)):
            return gatherer.batches(self.batch_sampler, self._fetch_batch)
        return map(self._fetch_batch, self.batch_sampler)

    def _fetch_batch(self, indices: list[Any]) -> Any:
        return self.collate_fn(fetch_samples(self.dataset, indices))


def get_worker_info() -> None:
    """Always None, PyTorch's answer outside a worker: loading happens in the calling process."""
