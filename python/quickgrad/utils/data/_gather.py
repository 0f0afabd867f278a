"""The loader's fast path: a batch of a TensorDataset is one gather for each tensor."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from quickgrad import _C
from quickgrad._ops.creation import arange, as_tensor
from quickgrad._tensor import Tensor
from quickgrad.utils.data.dataset import Subset, TensorDataset
from quickgrad.utils.data.sampler import (
    BatchSampler,
    SequentialSampler,
    SubsetRandomSampler,
    _DrawingSampler,
)


class RowGatherer:
    """Reads batches straight from the tensors under any number of Subsets."""

    def __init__(self, tensors: tuple[Tensor, ...], index_tables: list[Tensor]) -> None:
        self._tensors = tensors
        # The last table turns negative indices into rows, which index_select needs.
        self._index_tables = [*index_tables, arange(tensors[0].size(0))]

    @classmethod
    def of(cls, dataset: Any) -> RowGatherer | None:
        """None unless gathering is sure to give what fetching each sample would."""
        index_tables = []
        while _fetches_like(dataset, Subset):
            table = _index_tensor(dataset.indices)
            if table is None:
                return None
            index_tables.append(table)
            dataset = dataset.dataset
        if _fetches_like(dataset, TensorDataset) and all(
            isinstance(tensor, Tensor) for tensor in dataset.tensors
        ):
            return cls(dataset.tensors, index_tables)
        return None

    def batches(self, batch_sampler: Any, fallback: Callable[[Any], Any]) -> Iterator[list[Tensor]]:
        """One epoch. `fallback` fetches batches whose indices are not plain integers."""
        tensors = self._tensors
        order = _epoch_order(batch_sampler)
        if order is None:
            for batch in batch_sampler:
                if (indices := _index_tensor(batch)) is None:
                    yield fallback(batch)
                else:
                    rows = self._rows(indices)
                    yield [tensor.index_select(0, rows) for tensor in tensors]
            return
        order = self._rows(order)
        size = batch_sampler.batch_size
        end = len(order) - len(order) % size if batch_sampler.drop_last else len(order)
        for start in range(0, end, size):
            rows = order[start : start + size]
            yield [tensor.index_select(0, rows) for tensor in tensors]

    def _rows(self, indices: Tensor) -> Tensor:
        for table in self._index_tables:
            indices = table[indices]
        return indices


def _fetches_like(dataset: Any, base: type) -> bool:
    return isinstance(dataset, base) and all(
        getattr(type(dataset), method, None) is getattr(base, method, None)
        for method in ("__getitem__", "__getitems__")
    )


def _epoch_order(batch_sampler: Any) -> Tensor | None:
    """All of an epoch's indices, or None if the samplers have to be run one batch at a time."""
    if getattr(type(batch_sampler), "__iter__", None) is not BatchSampler.__iter__:
        return None
    sampler = batch_sampler.sampler
    iterate = getattr(type(sampler), "__iter__", None)
    if iterate is _DrawingSampler.__iter__:
        return sampler._draw()
    if iterate is SequentialSampler.__iter__:
        return arange(len(sampler.data_source))
    if iterate is SubsetRandomSampler.__iter__:
        table = _index_tensor(sampler.indices)
        return None if table is None else table[sampler._draw_positions()]
    return None


def _index_tensor(indices: Any) -> Tensor | None:
    """`indices` as a 1-d int64 tensor, or None if they are not a plain run of integers."""
    if isinstance(indices, range):
        indices = list(indices)
    elif not (isinstance(indices, (list, tuple, Tensor)) or type(indices).__name__ == "ndarray"):
        return None  # a pandas Series, for one, looks up by label and not by position
    try:
        if isinstance(indices, list) and indices and type(indices[0]).__module__ == "numpy":
            import numpy as np

            indices = np.array(indices)  # far quicker than tensor() at reading NumPy scalars
        tensor = as_tensor(indices)
    except (TypeError, ValueError, RuntimeError):
        return None
    return tensor.long() if tensor.ndim == 1 and tensor.dtype in (_C.int64, _C.int32) else None
