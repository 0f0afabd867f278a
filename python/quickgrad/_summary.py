"""A table of a model's layers, output shapes and parameter counts."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

from quickgrad import _C
from quickgrad._tensor import Tensor
from quickgrad.autograd import no_grad
from quickgrad.nn.modules.module import Module

_ANY_BATCH = -1
# Stands in for any batch size. Statistics over a batch need more than one sample.
_TRIAL_BATCH = 2
_MEGABYTE = 2**20
_HEADINGS = ("Layer (type)", "Output Shape", "Param #")
_MIN_COLUMN_WIDTHS = (20, 25, 15)


class LayerSummary(NamedTuple):
    """One call of one layer. A layer with several outputs has a list of shapes."""

    name: str
    output_shape: list[Any]
    params: int


class ModelSummary(NamedTuple):
    """The rows and totals that `summary` printed. `str` gives the table again."""

    rows: list[LayerSummary]
    total_params: int
    trainable_params: int
    non_trainable_params: int
    param_bytes: int

    def __repr__(self) -> str:
        # Short, because a notebook shows it right under the printed table.
        return f"<ModelSummary: {len(self.rows)} layers, {self.total_params:,} parameters>"

    def __str__(self) -> str:
        cells = [(row.name, str(row.output_shape), f"{row.params:,}") for row in self.rows]
        columns = zip(_MIN_COLUMN_WIDTHS, _HEADINGS, *cells, strict=True)
        widths = [max(minimum, *map(len, texts)) for minimum, *texts in columns]
        heading, *body = ("  ".join(map(str.rjust, line, widths)) for line in [_HEADINGS, *cells])
        thin, thick = "-" * len(heading), "=" * len(heading)
        totals = [
            f"Total params: {self.total_params:,}",
            f"Trainable params: {self.trainable_params:,}",
            f"Non-trainable params: {self.non_trainable_params:,}",
            f"Params size (MB): {self.param_bytes / _MEGABYTE:.2f}",
        ]
        return "\n".join([thin, heading, thick, *body, thick, *totals, thin])


def summary(
    model: Module,
    input_size: int | Sequence[int] | Sequence[Sequence[int]],
    batch_size: int = _ANY_BATCH,
) -> ModelSummary:
    """Print and return each layer's output shape and parameter count, and the totals.

    `input_size` is the shape of one sample, or a list of shapes if the model takes several inputs.
    The model runs once, on zeros; its modes, its buffers and the random state stay as they were.
    A parameter that several rows share counts in the first.
    """
    if not isinstance(model, Module):
        raise TypeError(f"summary: model must be an nn.Module, not {type(model).__name__}")
    if batch_size != _ANY_BATCH and batch_size < 1:
        raise ValueError(f"summary: batch_size must be positive or -1, got {batch_size}")
    parameters = list(model.parameters())
    dtype = next((p.dtype for p in parameters if p.dtype.is_floating_point), _C.float32)
    batch = _TRIAL_BATCH if batch_size == _ANY_BATCH else batch_size
    device = parameters[0].device if parameters else None
    inputs = [
        _C.zeros((batch, *shape), dtype=dtype, device=device)
        for shape in _sample_shapes(input_size)
    ]

    total = _count(parameters)
    trainable = _count(p for p in parameters if p.requires_grad)
    result = ModelSummary(
        rows=_trace_layers(model, inputs, hide_batch=batch_size == _ANY_BATCH),
        total_params=total,
        trainable_params=trainable,
        non_trainable_params=total - trainable,
        param_bytes=sum(p.numel() * p.element_size() for p in parameters),
    )
    print(result)
    return result


def _count(parameters: Iterable[Tensor]) -> int:
    return sum(parameter.numel() for parameter in parameters)


def _sample_shapes(input_size: Any) -> list[list[int]]:
    try:
        if not isinstance(input_size, Sequence):
            return [[operator.index(input_size)]]
        several = len(input_size) > 0 and isinstance(input_size[0], Sequence)
        shapes = input_size if several else [input_size]
        return [[operator.index(size) for size in shape] for shape in shapes]
    except TypeError:
        raise TypeError(
            f"summary: input_size must be a shape or a list of shapes, not {input_size!r}"
        ) from None


def _trace_layers(model: Module, inputs: list[Tensor], hide_batch: bool) -> list[LayerSummary]:
    rows: list[LayerSummary] = []
    counted: set[int] = set()

    def record(layer: Module, args: tuple, output: Any) -> None:
        uncounted = [p for p in layer.parameters(recurse=False) if id(p) not in counted]
        counted.update(map(id, uncounted))
        name = f"{type(layer).__name__}-{len(rows) + 1}"
        rows.append(LayerSummary(name, _shape_of(output, hide_batch), _count(uncounted)))

    with no_grad(), _state_restored(model), ExitStack() as hooks:
        for module in model.modules():
            # Not eval(): an override of train() may do things that could not be undone.
            module.training = False
            if _is_layer(module):
                hooks.enter_context(module.register_forward_hook(record))
        model(*inputs)
    return rows


def _is_layer(module: Module) -> bool:
    """False for a module that only groups others."""
    return not list(module.children()) or bool(list(module.parameters(recurse=False)))


def _shape_of(output: Any, hide_batch: bool) -> list[Any]:
    if isinstance(output, Mapping):
        output = list(output.values())
    if isinstance(output, (tuple, list)):
        return [_shape_of(item, hide_batch) for item in output]
    shape = list(output.shape) if isinstance(output, Tensor) else []
    # A multiple of the batch size is a batch merged with other dimensions.
    if hide_batch and shape and shape[0] % _TRIAL_BATCH == 0:
        shape[0] = _ANY_BATCH
    return shape


@contextmanager
def _state_restored(model: Module) -> Iterator[None]:
    """Undo what a forward pass may do: a custom layer can count or draw in any mode."""
    random_state = _C.default_generator.get_state()
    modes = [(module, module.training) for module in model.modules()]
    buffers = [
        (module, name, buffer, None if buffer is None else buffer.clone())
        for module in model.modules()
        for name, buffer in module._buffers.items()
    ]
    try:
        yield
    finally:
        _C.default_generator.set_state(random_state)
        for module, training in modes:
            module.training = training
        for module, name, buffer, values in buffers:
            setattr(module, name, buffer)
            # A needless write would invalidate a graph that has saved the buffer.
            if values is not None and not buffer.equal(values):
                buffer.copy_(values)
