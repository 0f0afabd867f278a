"""Splitting, and positions of non-zero elements."""

from __future__ import annotations

from itertools import accumulate
from typing import TYPE_CHECKING, Any

from quickgrad import _C
from quickgrad._ops.errors import composite

if TYPE_CHECKING:
    from collections.abc import Sequence

    from quickgrad._tensor import Tensor


@composite
def split(
    tensor: Tensor, split_size_or_sections: int | Sequence[int], dim: int = 0
) -> tuple[Tensor, ...]:
    """Views along `dim`, of one size (the last may be smaller) or of the sizes listed."""
    length, sizes = tensor.size(dim), split_size_or_sections
    if not isinstance(sizes, (list, tuple)):
        step = sizes.__index__()  # type: ignore[union-attr]
        if step < 0 or (step == 0 and length > 0):
            raise RuntimeError(f"split: the size must be positive, got {step}")
        sizes = [min(step, length - start) for start in range(0, length or 1, step or 1)]
    if sum(sizes) != length:
        raise RuntimeError(f"split: sizes {sizes} do not add up to {length} in dimension {dim}")
    return tuple(
        tensor.narrow(dim, end - size, size)
        for size, end in zip(sizes, accumulate(sizes), strict=True)
    )


@composite
def chunk(input: Tensor, chunks: int, dim: int = 0) -> tuple[Tensor, ...]:
    """At most `chunks` views along `dim`, equal in size but for the last."""
    if chunks < 1:
        raise RuntimeError(f"chunk: chunks must be positive, got {chunks}")
    return split(input, -(-input.size(dim) // chunks) or [0] * chunks, dim)


@composite
def unbind(input: Tensor, dim: int = 0) -> tuple[Tensor, ...]:
    """Every slice along `dim`."""
    return tuple(input.select(dim, i) for i in range(input.size(dim)))


@composite
def nonzero(input: Tensor, *, as_tuple: bool = False) -> Any:
    """The coordinates of non-zero elements: one row each, or one tensor for each dimension."""
    coordinates = _C.nonzero_coordinates(input)
    return tuple(coordinates) if as_tuple else _C.stack(coordinates, 1)[:, : input.ndim]
