"""The order in which samples are visited."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence, Sized
from itertools import islice
from typing import Any, Generic, TypeVar

from quickgrad import _C
from quickgrad._ops.creation import as_tensor
from quickgrad._ops.random import randint, randperm
from quickgrad._tensor import Tensor

T_co = TypeVar("T_co", covariant=True)


class Sampler(Generic[T_co]):
    """An iterable of indices. Subclasses define `__iter__` and, usually, `__len__`."""

    def __iter__(self) -> Iterator[T_co]:
        raise NotImplementedError(f"{type(self).__name__} must define __iter__")


class SequentialSampler(Sampler[int]):
    """Every index, in order."""

    def __init__(self, data_source: Sized) -> None:
        self.data_source = data_source

    def __iter__(self) -> Iterator[int]:
        return iter(range(len(self.data_source)))

    def __len__(self) -> int:
        return len(self.data_source)


class _DrawingSampler(Sampler[int]):
    """Draws a whole epoch as one tensor, which the loader can use without unpacking it."""

    def _draw(self) -> Tensor:
        raise NotImplementedError

    def __iter__(self) -> Iterator[int]:
        yield from self._draw().tolist()


class RandomSampler(_DrawingSampler):
    """Indices in a new random order each epoch, or independent draws if `replacement`."""

    def __init__(
        self,
        data_source: Sized,
        replacement: bool = False,
        num_samples: int | None = None,
        generator: _C.Generator | None = None,
    ) -> None:
        if not isinstance(replacement, bool):
            raise TypeError(f"RandomSampler: replacement must be a bool, got {replacement!r}")
        if len(data_source) == 0:
            raise ValueError("RandomSampler: cannot draw from an empty dataset")
        if num_samples is not None:
            _check_count("RandomSampler", "num_samples", num_samples)
        self.data_source = data_source
        self.replacement = replacement
        self._num_samples = num_samples
        self.generator = generator

    @property
    def num_samples(self) -> int:
        return len(self.data_source) if self._num_samples is None else self._num_samples

    def _draw(self) -> Tensor:
        size, count = len(self.data_source), self.num_samples
        if self.replacement:
            return randint(size, (count,), generator=self.generator)
        passes = [randperm(size, generator=self.generator) for _ in range(0, count, size)]
        return _C.cat(passes)[:count]

    def __len__(self) -> int:
        return self.num_samples


class SubsetRandomSampler(Sampler[int]):
    """The given indices, in a new random order each epoch."""

    def __init__(self, indices: Sequence[int], generator: _C.Generator | None = None) -> None:
        self.indices = indices
        self.generator = generator

    def _draw_positions(self) -> Tensor:
        return randperm(len(self.indices), generator=self.generator)

    def __iter__(self) -> Iterator[int]:
        for position in self._draw_positions().tolist():
            yield self.indices[position]

    def __len__(self) -> int:
        return len(self.indices)


class WeightedRandomSampler(_DrawingSampler):
    """`num_samples` indices, each drawn with a probability proportional to its weight."""

    def __init__(
        self,
        weights: Sequence[float] | Tensor,
        num_samples: int,
        replacement: bool = True,
        generator: _C.Generator | None = None,
    ) -> None:
        _check_count("WeightedRandomSampler", "num_samples", num_samples)
        if not isinstance(replacement, bool):
            raise ValueError(
                f"WeightedRandomSampler: replacement must be a bool, got {replacement!r}"
            )
        self.weights = as_tensor(weights, dtype=_C.float64)
        self.num_samples = num_samples
        self.replacement = replacement
        self.generator = generator
        self._checked_weights()

    def _checked_weights(self) -> Any:
        """The weights as an array. They may be edited between epochs."""
        import numpy as np

        weights = self.weights.double().numpy(force=True)
        if weights.ndim != 1:
            problem = f"one-dimensional, got shape {weights.shape}"
        elif (invalid := weights[~np.isfinite(weights) | (weights < 0)]).size:
            problem = f"finite and not negative, got {invalid[0]}"
        elif np.count_nonzero(weights) < (needed := 1 if self.replacement else self.num_samples):
            problem = f"positive for {needed} or more samples, got {np.count_nonzero(weights)}"
        else:
            return weights
        raise ValueError(f"WeightedRandomSampler: weights must be {problem}")

    def _draw(self) -> Tensor:
        import numpy as np

        weights = self._checked_weights()
        candidates = np.flatnonzero(weights)
        weights = weights[candidates]
        draws = self.num_samples if self.replacement else len(candidates)
        uniform = _C.rand(draws, dtype=_C.float64, generator=self.generator).numpy()
        if self.replacement:
            bounds = np.cumsum(weights / weights.max())  # scaled so that the sum stays finite
            chosen = np.searchsorted(bounds[:-1], uniform * bounds[-1], side="right")
        else:
            # Successive weighted draws are the first arrivals of exponential clocks whose rates
            # are the weights. Logarithms keep extreme weights in range.
            with np.errstate(divide="ignore"):
                log_arrivals = np.log(-np.log(uniform)) - np.log(weights)
            chosen = np.argsort(log_arrivals, kind="stable")[: self.num_samples]
        return _C.from_numpy(candidates[chosen])

    def __len__(self) -> int:
        return self.num_samples


class BatchSampler(Sampler[list[int]]):
    """Groups another sampler's indices into lists of `batch_size`."""

    def __init__(self, sampler: Iterable[int], batch_size: int, drop_last: bool) -> None:
        _check_count("BatchSampler", "batch_size", batch_size)
        if not isinstance(drop_last, bool):
            raise ValueError(f"BatchSampler: drop_last must be a bool, got {drop_last!r}")
        self.sampler = sampler
        self.batch_size = batch_size
        self.drop_last = drop_last

    def __iter__(self) -> Iterator[list[int]]:
        indices = iter(self.sampler)
        while batch := list(islice(indices, self.batch_size)):
            if len(batch) == self.batch_size or not self.drop_last:
                yield batch

    def __len__(self) -> int:
        full, rest = divmod(len(self.sampler), self.batch_size)  # type: ignore[arg-type]
        return full + (rest > 0 and not self.drop_last)


def _check_count(owner: str, name: str, value: Any) -> None:
    if isinstance(value, bool) or not isinstance(value, int) or value <= 0:
        raise ValueError(f"{owner}: {name} must be a positive int, got {value!r}")
