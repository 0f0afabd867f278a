"""Reductions that are compositions."""

from __future__ import annotations

import builtins
import math
from typing import TYPE_CHECKING, Any, NamedTuple

from quickgrad import _C
from quickgrad._ops.errors import composite

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from quickgrad._tensor import Tensor

    Dims = int | Sequence[int] | None


class Extremes(NamedTuple):
    """The result of `max` or `min` along a dimension."""

    values: Tensor
    indices: Tensor


def _along(locate: Callable[..., Tensor], input: Tensor, dim: int, keepdim: bool) -> Extremes:
    indices = locate(input, dim, True)
    values = input.gather(dim, indices)
    return (
        Extremes(values, indices)
        if keepdim
        else Extremes(values.squeeze(dim), indices.squeeze(dim))
    )


@composite
def max(input: Tensor, dim: Any = None, keepdim: bool = False) -> Any:
    """The largest value; along `dim`, values and indices; with a tensor, each pair's larger."""
    if isinstance(dim, _C.TensorBase):
        return input.maximum(dim)
    return input.amax(None, keepdim) if dim is None else _along(_C.argmax, input, dim, keepdim)


@composite
def min(input: Tensor, dim: Any = None, keepdim: bool = False) -> Any:
    """The least value; along `dim`, values and indices; with a tensor, each pair's lesser."""
    if isinstance(dim, _C.TensorBase):
        return input.minimum(dim)
    return input.amin(None, keepdim) if dim is None else _along(_C.argmin, input, dim, keepdim)


def _require_floating(op: str, input: Tensor) -> None:
    if not input.is_floating_point():
        raise RuntimeError(f"{op}: expected a floating-point tensor, got {input.dtype.name}")


def _root(total: Tensor, degree: float) -> Tensor:
    """With gradient 0 at 0, where the root's own is infinite."""
    if not total.requires_grad:
        return total ** (1 / degree)
    is_zero = total.eq(0)
    return _C.select_by(is_zero, 0, _C.select_by(is_zero, 1, total) ** (1 / degree))


def _variance(
    input: Tensor,
    dim: Dims = None,
    unbiased: bool = True,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> Tensor:
    """In float64, where the squares of float32 values neither overflow nor vanish."""
    _require_floating("var", input)
    if isinstance(dim, bool):
        return _variance(input, None, dim, keepdim)
    wide = input.double()
    total = (wide - wide.mean(dim, True)).square().sum(dim, keepdim)
    count = input.numel() // builtins.max(total.numel(), 1)
    return total / builtins.max(count - (unbiased if correction is None else correction), 0)


@composite
def var(input: Tensor, *args: Any, **options: Any) -> Tensor:
    """`var(input, dim=None, unbiased=True, keepdim=False, *, correction=None)`: the variance."""
    return _variance(input, *args, **options).to(input.dtype)


@composite
def std(input: Tensor, *args: Any, **options: Any) -> Tensor:
    """The standard deviation, with the arguments of `var`."""
    return _root(_variance(input, *args, **options), 2).to(input.dtype)


@composite
def norm(
    input: Tensor,
    p: float | str | None = "fro",
    dim: Dims = None,
    keepdim: bool = False,
    dtype: _C.dtype | None = None,
) -> Tensor:
    """The vector p-norm over `dim`, or over all elements."""
    if dtype is not None:
        input = input.to(dtype)
    _require_floating("norm", input)
    if p is None or p in ("fro", 2):
        return _root(input.square().sum(dim, keepdim), 2)
    if isinstance(p, str):
        raise RuntimeError(f"norm: p must be a number or 'fro', got {p!r}")
    if p == 0:
        return (input.sign().abs() + input.ne(input)).sum(dim, keepdim)
    if math.isinf(p):
        return (_C.amax if p > 0 else _C.amin)(input.abs(), dim, keepdim)
    return _root((input.abs() ** p).sum(dim, keepdim), p)


@composite
def logsumexp(input: Tensor, dim: Dims, keepdim: bool = False) -> Tensor:
    """log(sum(exp(input))), without overflow."""
    if input.numel() == 0:
        return input.exp().sum(dim, keepdim).log()
    if not input.is_floating_point():
        input = input.float()
    largest = input.detach().amax(dim, True)
    shift = _C.select_by(largest.abs().eq(math.inf), 0, largest)
    total = (input - shift).exp().sum(dim, keepdim)
    return total.log() + shift.view(total.shape)
