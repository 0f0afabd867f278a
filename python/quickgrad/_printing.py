"""The text form of tensors, laid out as PyTorch lays it out."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

from quickgrad import _C

if TYPE_CHECKING:
    from quickgrad._tensor import Tensor

_PREFIX = "tensor("
_SEPARATOR = ", "
# The dtypes that the values' own spelling gives away.
_EVIDENT_DTYPES = (_C.float32, _C.int64, _C.bool)


class _Options(NamedTuple):
    precision: int = 4
    threshold: float = 1000
    edgeitems: int = 3
    linewidth: int = 80
    sci_mode: bool | None = None


_PROFILES = {
    "default": _Options(),
    "short": _Options(precision=2, edgeitems=2),
    "full": _Options(threshold=math.inf),
}
_options = _Options()


def set_printoptions(
    precision: int | None = None,
    threshold: float | None = None,
    edgeitems: int | None = None,
    linewidth: int | None = None,
    profile: str | None = None,
    sci_mode: bool | None = None,
) -> None:
    """Set how tensors print.

    `precision` counts digits after the point. A tensor of more than `threshold` values shows only
    `edgeitems` at each end of each dimension. `profile` ("default", "short" or "full") resets the
    options before the others apply. `sci_mode` forces scientific notation on or off; every call
    that leaves it out returns it to automatic.
    """
    global _options
    if profile is not None and profile not in _PROFILES:
        raise ValueError(
            f"set_printoptions: profile must be one of {', '.join(_PROFILES)}, not {profile!r}"
        )
    numbers = dict(
        precision=precision, threshold=threshold, edgeitems=edgeitems, linewidth=linewidth
    )
    changes: dict[str, Any] = {name: value for name, value in numbers.items() if value is not None}
    for name, value in changes.items():
        if not value >= 0:
            raise ValueError(f"set_printoptions: {name} must be zero or more, got {value}")
        if name != "threshold" and not hasattr(value, "__index__"):
            raise TypeError(f"set_printoptions: {name} must be an integer, got {value!r}")
    base = _options if profile is None else _PROFILES[profile]
    _options = base._replace(sci_mode=sci_mode, **changes)


def format_tensor(tensor: Tensor) -> str:
    """The text of `repr(tensor)`."""
    text = _PREFIX + _format_values(tensor)
    # Two columns are held back on the values' last line, as PyTorch does.
    column = len(text.rpartition("\n")[2]) + 2
    for suffix in _suffixes(tensor):
        column += len(_SEPARATOR) + len(suffix)
        if column > _options.linewidth:
            text += ",\n" + " " * len(_PREFIX) + suffix
            column = len(_PREFIX) + len(suffix)
        else:
            text += _SEPARATOR + suffix
    return text + ")"


def _suffixes(tensor: Tensor) -> Iterator[str]:
    if tensor.is_cuda:
        yield f"device='{tensor.device}'"
    is_empty = tensor.numel() == 0
    shape_is_evident = tensor.ndim == 1 if is_empty else _options.edgeitems > 0
    if not shape_is_evident:
        yield f"size={tuple(tensor.shape)}"
    if tensor.dtype not in ((_C.float32,) if is_empty else _EVIDENT_DTYPES):
        yield f"dtype={tensor.dtype}"
    if tensor.grad_fn is not None:
        yield f"grad_fn=<{tensor.grad_fn.name()}>"
    elif tensor.requires_grad:
        yield "requires_grad=True"


def _format_values(tensor: Tensor) -> str:
    if tensor.numel() == 0:
        return "[]"
    values: Any
    if tensor.numel() > _options.threshold:
        values = _edge_values(tensor.detach())
    else:
        values = tensor.detach().tolist()
    shown = list(_numbers_in(values))
    spell: Callable[[Any], str] = str
    if tensor.dtype.is_floating_point:
        # Zeros, infinities and NaNs affect neither the notation nor the column width.
        shown = [value for value in shown if value and math.isfinite(value)]
        spell = _choose_notation(shown)
    width = max((len(spell(value)) for value in shown), default=1)
    return _lay_out(values, tensor.ndim, len(_PREFIX), spell, width)


def _edge_values(tensor: Tensor) -> Any:
    """Like `tolist`, with `...` for the middle of each long dimension, which is never read."""
    if tensor.ndim == 0:
        return tensor.item()
    length, edge = tensor.shape[0], _options.edgeitems
    if length <= 2 * edge:
        return [_edge_values(tensor[index]) for index in range(length)]
    head = [_edge_values(tensor[index]) for index in range(edge)]
    tail = [_edge_values(tensor[index]) for index in range(length - edge, length)]
    return [*head, ..., *tail]


def _numbers_in(values: Any) -> Iterator[Any]:
    if isinstance(values, list):
        for item in values:
            yield from _numbers_in(item)
    elif values is not ...:
        yield values


def _choose_notation(values: list[float]) -> Callable[[float], str]:
    """One way to spell all of a tensor's floats, given those that are finite and not zero."""
    scientific = _options.sci_mode
    if scientific is None and values:
        smallest, largest = min(map(abs, values)), max(map(abs, values))
        scientific = largest / smallest > 1000 or largest > 1e8 or smallest < 1e-4
    if scientific and values:
        return lambda value: f"{value:.{_options.precision}e}"
    if all(value.is_integer() for value in values):
        return lambda value: f"{value:#.0f}"
    return lambda value: f"{value:.{_options.precision}f}"


def _lay_out(values: Any, ndim: int, indent: int, spell: Callable[[Any], str], width: int) -> str:
    if ndim == 0:
        return spell(values)
    if ndim == 1:
        gap = " ..." if _options.edgeitems else "..."
        cells = [gap if value is ... else spell(value).rjust(width) for value in values]
        per_line = max(1, (_options.linewidth - indent) // (width + len(_SEPARATOR)))
        parts = [
            _SEPARATOR.join(cells[start : start + per_line])
            for start in range(0, len(cells), per_line)
        ]
    else:
        parts = [
            "..." if block is ... else _lay_out(block, ndim - 1, indent + 1, spell, width)
            for block in values
        ]
    line_break = "," + "\n" * max(1, ndim - 1) + " " * (indent + 1)
    return f"[{line_break.join(parts)}]"
