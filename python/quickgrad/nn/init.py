"""Initialisers. Each fills a tensor in place, outside autograd, and returns it."""

from __future__ import annotations

import math

from quickgrad import _C
from quickgrad._tensor import Tensor
from quickgrad.autograd import no_grad

__all__ = [
    "calculate_gain",
    "constant_",
    "kaiming_normal_",
    "kaiming_uniform_",
    "normal_",
    "ones_",
    "orthogonal_",
    "uniform_",
    "xavier_normal_",
    "xavier_uniform_",
    "zeros_",
]

_FIXED_GAINS = {
    "linear": 1.0,
    "conv1d": 1.0,
    "conv2d": 1.0,
    "conv3d": 1.0,
    "conv_transpose1d": 1.0,
    "conv_transpose2d": 1.0,
    "conv_transpose3d": 1.0,
    "sigmoid": 1.0,
    "tanh": 5 / 3,
    "relu": math.sqrt(2),
    "selu": 3 / 4,
}


def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    """The factor on the weights' spread that suits an activation. `param` is leaky_relu's slope."""
    if nonlinearity in _FIXED_GAINS:
        return _FIXED_GAINS[nonlinearity]
    if nonlinearity != "leaky_relu":
        raise ValueError(
            f"calculate_gain: unknown nonlinearity {nonlinearity!r}; "
            f"choose from {', '.join(_FIXED_GAINS)}, leaky_relu"
        )
    slope = 0.01 if param is None else param
    if isinstance(slope, bool) or not isinstance(slope, (int, float)):
        raise ValueError(f"calculate_gain: leaky_relu's slope must be a number, not {param!r}")
    return math.sqrt(2 / (1 + slope**2))


def uniform_(
    tensor: Tensor, a: float = 0.0, b: float = 1.0, generator: _C.Generator | None = None
) -> Tensor:
    """Fill with uniform values from `a` to `b`."""
    with no_grad():
        return tensor.uniform_(a, b, generator=generator)


def normal_(
    tensor: Tensor, mean: float = 0.0, std: float = 1.0, generator: _C.Generator | None = None
) -> Tensor:
    """Fill with normal values."""
    with no_grad():
        return tensor.normal_(mean, std, generator=generator)


def constant_(tensor: Tensor, val: float) -> Tensor:
    """Fill with `val`."""
    with no_grad():
        return tensor.fill_(val)


def zeros_(tensor: Tensor) -> Tensor:
    """Fill with zeros."""
    return constant_(tensor, 0)


def ones_(tensor: Tensor) -> Tensor:
    """Fill with ones."""
    return constant_(tensor, 1)


def xavier_uniform_(
    tensor: Tensor, gain: float = 1.0, generator: _C.Generator | None = None
) -> Tensor:
    """Fill with uniform values whose deviation is gain * sqrt(2 / (fan_in + fan_out))."""
    return _centred_uniform_(tensor, _xavier_std(tensor, gain), generator)


def xavier_normal_(
    tensor: Tensor, gain: float = 1.0, generator: _C.Generator | None = None
) -> Tensor:
    """Fill with normal values whose deviation is gain * sqrt(2 / (fan_in + fan_out))."""
    return normal_(tensor, 0.0, _xavier_std(tensor, gain), generator)


def kaiming_uniform_(
    tensor: Tensor,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: _C.Generator | None = None,
) -> Tensor:
    """Fill with uniform values whose deviation is calculate_gain(nonlinearity, a) / sqrt(fan)."""
    return _centred_uniform_(tensor, _kaiming_std(tensor, a, mode, nonlinearity), generator)


def kaiming_normal_(
    tensor: Tensor,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: _C.Generator | None = None,
) -> Tensor:
    """Fill with normal values whose deviation is calculate_gain(nonlinearity, a) / sqrt(fan)."""
    return normal_(tensor, 0.0, _kaiming_std(tensor, a, mode, nonlinearity), generator)


def orthogonal_(tensor: Tensor, gain: float = 1, generator: _C.Generator | None = None) -> Tensor:
    """Fill with `gain` times a random matrix whose rows, or columns if fewer, are orthonormal.

    Dimensions after the first count as one.
    """
    import numpy as np

    columns, _ = _calculate_fan_in_and_fan_out(tensor)
    rows = tensor.shape[0]
    if not tensor.dtype.is_floating_point:
        raise RuntimeError(f"orthogonal_: expected a floating-point tensor, got {tensor.dtype}")
    if tensor.numel() == 0:
        return tensor
    tall = _C.empty((max(rows, columns), min(rows, columns)), dtype=_C.float64)
    q, r = np.linalg.qr(normal_(tall, generator=generator).numpy(force=True))
    # QR's sign convention favours some matrices; undoing it makes all equally likely.
    q *= gain * np.copysign(1.0, np.diagonal(r))
    matrix = _C.from_numpy(q.T if rows < columns else q)
    with no_grad():
        return tensor.copy_(matrix.reshape(tensor.shape))


def _calculate_fan_in_and_fan_out(tensor: Tensor) -> tuple[int, int]:
    """The inputs per output and outputs per input of a weight of shape (out, in, *kernel)."""
    if tensor.ndim < 2:
        raise ValueError(
            "this initialiser needs a weight of at least 2 dimensions, "
            f"got shape {tuple(tensor.shape)}"
        )
    outputs, inputs, *kernel = tensor.shape
    return inputs * math.prod(kernel), outputs * math.prod(kernel)


def _xavier_std(tensor: Tensor, gain: float) -> float:
    return _std_for_fan(gain, sum(_calculate_fan_in_and_fan_out(tensor)) / 2)


def _kaiming_std(tensor: Tensor, slope: float, mode: str, nonlinearity: str) -> float:
    fan_in, fan_out = _calculate_fan_in_and_fan_out(tensor)
    fan = {"fan_in": fan_in, "fan_out": fan_out}.get(mode.lower())
    if fan is None:
        raise ValueError(f"Kaiming initialisation: mode must be fan_in or fan_out, not {mode!r}")
    return _std_for_fan(calculate_gain(nonlinearity, slope), fan)


def _std_for_fan(gain: float, fan: float) -> float:
    # Only an empty tensor has no fan, and any spread will do for it.
    return gain / math.sqrt(fan or 1)


def _centred_uniform_(tensor: Tensor, std: float, generator: _C.Generator | None) -> Tensor:
    bound = math.sqrt(3) * std
    return uniform_(tensor, -bound, bound, generator)
