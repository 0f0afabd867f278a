"""Gradient clipping. PyTorch's `foreach` only picks an implementation, so it has no effect."""

from __future__ import annotations

import math
from collections.abc import Iterable

from quickgrad import _C
from quickgrad._tensor import Tensor
from quickgrad.autograd import no_grad

# Keeps the scale finite when every gradient is zero.
_NORM_EPSILON = 1e-6


def clip_grad_norm_(
    parameters: Tensor | Iterable[Tensor],
    max_norm: float,
    norm_type: float | str = 2.0,
    error_if_nonfinite: bool = False,
    foreach: bool | None = None,
) -> Tensor:
    """Scale the gradients so that their norm, as one vector, is at most `max_norm`.

    Returns the norm from before the scaling.
    """
    max_norm, norm_type = _check_limit("clip_grad_norm_: max_norm", max_norm), float(norm_type)
    gradients = _gradients_of(parameters)
    if not gradients:
        return _C.zeros(())
    with no_grad():
        total_norm = _joint_norm(gradients, norm_type)
        if error_if_nonfinite and not math.isfinite(total := total_norm.item()):
            raise RuntimeError(
                f"clip_grad_norm_: the gradients' norm of order {norm_type} is non-finite "
                f"({total}), so they were left as they are"
            )
        # A NaN norm spreads to every gradient rather than passing unnoticed.
        scale = (max_norm / (total_norm + _NORM_EPSILON)).clamp_max(1)
        # Looking first saves a pass on the CPU, but would make the host wait for a GPU.
        if scale.is_cuda or scale.item() != 1:
            for gradient in gradients:
                gradient.mul_(scale)
    return total_norm


def clip_grad_value_(
    parameters: Tensor | Iterable[Tensor], clip_value: float, foreach: bool | None = None
) -> None:
    """Clamp every gradient value to within `clip_value` of zero."""
    clip_value = _check_limit("clip_grad_value_: clip_value", clip_value)
    with no_grad():
        for gradient in _gradients_of(parameters):
            gradient.clamp_(-clip_value, clip_value)


def _joint_norm(gradients: list[Tensor], order: float) -> Tensor:
    if order == 2:
        # The usual order, on every step: one root in all instead of one per gradient.
        return _C.stack([gradient.square().sum() for gradient in gradients]).sum().sqrt()
    return _C.stack([gradient.norm(order) for gradient in gradients]).norm(order)


def _check_limit(label: str, limit: float) -> float:
    limit = float(limit)
    if not limit >= 0:
        raise ValueError(f"{label} must be zero or more, got {limit}")
    return limit


def _gradients_of(parameters: Tensor | Iterable[Tensor]) -> list[Tensor]:
    """The gradients that hold values. A parameter listed twice counts once."""
    if isinstance(parameters, Tensor):
        parameters = [parameters]
    distinct = {id(parameter): parameter for parameter in parameters}.values()
    return [grad for parameter in distinct if (grad := parameter.grad) is not None and grad.numel()]
