"""Constructors."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from quickgrad import _C
from quickgrad._ops.errors import composite

if TYPE_CHECKING:
    from collections.abc import Callable

    from quickgrad._tensor import Tensor


@composite
def as_tensor(data: Any, dtype: _C.dtype | None = None, device: Any = None) -> Tensor:
    """A tensor of the data that shares its memory, and keeps its history, where it can."""
    if isinstance(data, _C.TensorBase):
        return data.to(device=device, dtype=dtype)  # type: ignore[attr-defined]
    if (dtype is None or getattr(data, "dtype", None) == dtype.name) and _C.can_share(data):
        return _C.from_numpy(data).to(device=device)
    return _C.tensor(data, dtype=dtype, device=device)


def _number(value: float | Tensor) -> float:
    return value.item() if hasattr(value, "item") else value


@composite
def arange(
    start: float = 0,
    end: float | None = None,
    step: float = 1,
    *,
    dtype: _C.dtype | None = None,
    device: Any = None,
    requires_grad: bool = False,
) -> Tensor:
    """Values from `start` up to but not including `end`, `step` apart."""
    if end is None:
        start, end = 0, start
    start, end, step = _number(start), _number(end), _number(step)
    if step == 0 or not math.isfinite(end - start) or (end - start) * step < 0:
        raise RuntimeError(f"arange: cannot go from {start} to {end} in steps of {step}")
    if (end - start) / step > 2**62:
        raise RuntimeError(f"arange: the range from {start} to {end} is too large")
    if isinstance(start + end + step, int):
        values = _C.iota(-int((start - end) // step), device)
        dtype = dtype or _C.int64
    else:
        values = _C.iota(math.ceil((end - start) / step), device).double()
        dtype = dtype or _C.float32
    if step != 1:
        values.mul_(step)
    if start != 0:
        values.add_(start)
    return values._to_dtype(dtype).requires_grad_(requires_grad)


@composite
def linspace(
    start: float,
    end: float,
    steps: int,
    *,
    dtype: _C.dtype | None = None,
    device: Any = None,
    requires_grad: bool = False,
) -> Tensor:
    """`steps` evenly spaced values from `start` to `end`, both included."""
    if steps < 0:
        raise RuntimeError(f"linspace: steps must not be negative, got {steps}")
    start, end = float(start), float(end)
    values = _C.iota(steps, device).double().mul_((end - start) / max(steps - 1, 1)).add_(start)
    if steps > 1:
        values[-1] = end
    return values._to_dtype(dtype or _C.float32).requires_grad_(requires_grad)


@composite
def eye(
    n: int,
    m: int | None = None,
    *,
    dtype: _C.dtype | None = None,
    device: Any = None,
    requires_grad: bool = False,
) -> Tensor:
    """A matrix with ones on the diagonal."""
    m = n if m is None else m
    result = _C.zeros(n, m, dtype=dtype, device=device)
    result.as_strided((min(n, m),), (m + 1,)).fill_(1)
    return result.requires_grad_(requires_grad)


def _like(construct: Callable[..., Tensor]) -> Callable[..., Tensor]:
    @composite
    def like(
        input: Tensor, *args: Any, dtype: _C.dtype | None = None, device: Any = None, **options: Any
    ) -> Tensor:
        return construct(
            input.shape, *args, dtype=dtype or input.dtype, device=device or input.device, **options
        )

    like.__name__ = like.__qualname__ = f"{construct.__name__}_like"
    like.__doc__ = f"As `{construct.__name__}`, with the shape, dtype and device of `input`."
    return like


empty_like = _like(_C.empty)
zeros_like = _like(_C.zeros)
ones_like = _like(_C.ones)
full_like = _like(_C.full)
rand_like = _like(_C.rand)
randn_like = _like(_C.randn)
