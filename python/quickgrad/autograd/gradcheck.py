"""Compares gradients with finite differences."""

from __future__ import annotations

import warnings
from typing import TYPE_CHECKING, Any

from quickgrad import _C
from quickgrad._ops.elementwise import isclose
from quickgrad._tensor import Tensor
from quickgrad.autograd.engine import as_list, grad

if TYPE_CHECKING:
    from collections.abc import Callable


class GradcheckError(RuntimeError):
    """A gradient disagrees with finite differences."""


def _numerical_jacobian(evaluate: Callable[[], Tensor], x: Tensor, eps: float) -> Tensor:
    import numpy as np

    values, columns = x.detach(), []
    for position in np.ndindex(*x.shape):
        original = values[position].item()
        try:
            values[position] = original + eps
            above = evaluate().detach()
            values[position] = original - eps
            below = evaluate().detach()
        finally:
            values[position] = original
        columns.append((above - below) / (2 * eps))
    return _C.stack(columns, 1)


def _analytical_jacobian(output: Tensor, x: Tensor) -> Tensor:
    jacobian = _C.zeros(output.numel(), x.numel(), dtype=output.dtype, device=output.device)
    for row in range(output.numel() if output.requires_grad else 0):
        (gradient,) = grad(output[row], x, retain_graph=True, materialize_grads=True)
        jacobian[row] = gradient.reshape(-1)
    return jacobian


def gradcheck(
    func: Callable[..., Any],
    inputs: Any,
    *,
    eps: float = 1e-6,
    atol: float = 1e-5,
    rtol: float = 1e-3,
    raise_exception: bool = True,
) -> bool:
    """Checks the gradients of `func(*inputs)` against central differences. Use float64 inputs."""
    arguments = as_list(inputs)
    checked = {i: x for i, x in enumerate(arguments) if isinstance(x, Tensor) and x.requires_grad}
    if not checked:
        raise ValueError("gradcheck: expected at least one input that requires grad")

    def evaluate() -> Tensor:
        outputs = as_list(func(*arguments))
        return _C.cat([y.reshape(y.numel()).double() for y in outputs if y.is_floating_point()])

    for position, x in checked.items():
        if x.dtype is not _C.float64:
            warnings.warn(
                f"gradcheck: input {position} is not float64, so it may fail", stacklevel=2
            )
        if x.numel() == 0:
            continue
        numerical = _numerical_jacobian(evaluate, x, eps)
        analytical = _analytical_jacobian(evaluate(), x)
        wrong = ~isclose(analytical, numerical, rtol, atol)
        if not wrong.any():
            continue
        if not raise_exception:
            return False
        row, column = (int(axis[0]) for axis in _C.nonzero_coordinates(wrong))
        raise GradcheckError(
            f"gradcheck: Jacobian mismatch for input {position}: output element {row} by input "
            f"element {column} is {analytical[row, column].item()}, but finite differences give "
            f"{numerical[row, column].item()}"
        )
    return True
