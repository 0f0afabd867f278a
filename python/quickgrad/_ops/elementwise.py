"""Elementwise compositions and whole-tensor comparisons."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from quickgrad import _C
from quickgrad._ops.errors import composite

if TYPE_CHECKING:
    from quickgrad._tensor import Tensor


def _require_a_bound(min: object, max: object) -> None:
    if min is None and max is None:
        raise RuntimeError("clamp: give at least one of min and max")


@composite
def clamp(
    input: Tensor, min: float | Tensor | None = None, max: float | Tensor | None = None
) -> Tensor:
    """Limits values to [min, max]. NaN stays NaN."""
    _require_a_bound(min, max)
    result = input if min is None else input.clamp_min(min)
    return result if max is None else result.clamp_max(max)


@composite
def clamp_(
    input: Tensor, min: float | Tensor | None = None, max: float | Tensor | None = None
) -> Tensor:
    """As `clamp`, in place."""
    _require_a_bound(min, max)
    result = input if min is None else input.clamp_min_(min)
    return result if max is None else result.clamp_max_(max)


@composite
def where(condition: Tensor, input: Any = None, other: Any = None) -> Any:
    """`input` where the condition holds and `other` elsewhere; alone, where it holds."""
    if input is None and other is None:
        return tuple(_C.nonzero_coordinates(condition))
    return _C.select_by(condition, input, other)


@composite
def masked_fill(input: Tensor, mask: Tensor, value: float | Tensor) -> Tensor:
    """A copy with `value` where the mask holds."""
    return _C.select_by(
        mask, _C.empty((), dtype=input.dtype, device=input.device).fill_(value), input
    )


@composite
def masked_fill_(input: Tensor, mask: Tensor, value: float | Tensor) -> Tensor:
    """As `masked_fill`, in place."""
    return input.copy_(masked_fill(input, mask.expand(input.shape), value))


@composite
def logical_not(input: Tensor) -> Tensor:
    """True where the input is zero."""
    return input.eq(False)


@composite
def bitwise_not(input: Tensor) -> Tensor:
    """Every bit flipped; for bool, the logical not."""
    if input.is_floating_point():
        raise TypeError(f"bitwise_not: expected an integer or bool tensor, got {input.dtype.name}")
    return input.bitwise_xor(True if input.dtype is _C.bool else -1)


@composite
def logical_not_(input: Tensor) -> Tensor:
    """As `logical_not`, in place."""
    return input.eq_(False)


@composite
def bitwise_not_(input: Tensor) -> Tensor:
    """As `bitwise_not`, in place."""
    return input.copy_(bitwise_not(input))


@composite
def isnan(input: Tensor) -> Tensor:
    """True where the input is NaN."""
    return input.ne(input)


@composite
def isinf(input: Tensor) -> Tensor:
    """True where the input is infinite."""
    return input.detach().abs().eq(math.inf)


@composite
def isfinite(input: Tensor) -> Tensor:
    """True where the input is neither infinite nor NaN."""
    return input.detach().abs().lt(math.inf)


@composite
def isclose(
    input: Tensor, other: Tensor, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Tensor:
    """True where |input - other| <= atol + rtol * |other|."""
    a, b = (x.detach() if x.is_floating_point() else x.double() for x in (input, other))
    distance = (a - b).abs()
    close = input.eq(other) | (distance.le(atol + rtol * b.abs()) & distance.lt(math.inf))
    return close | (isnan(a) & isnan(b)) if equal_nan else close


@composite
def allclose(
    input: Tensor, other: Tensor, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> bool:
    """Whether `isclose` holds everywhere."""
    return bool(isclose(input, other, rtol, atol, equal_nan).all())


@composite
def equal(input: Tensor, other: Tensor) -> bool:
    """Whether shapes and values are the same."""
    return input.shape == other.shape and bool(input.eq(other).all())
