"""Runs the backward pass."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from quickgrad import _C
from quickgrad._tensor import Tensor

if TYPE_CHECKING:
    from collections.abc import Iterable

    Tensors = Tensor | Iterable[Tensor]
    Gradients = Tensor | Iterable[Tensor | None] | None


def as_list(tensors: Any) -> list[Any]:
    return [tensors] if isinstance(tensors, Tensor) else list(tensors)


def _roots(
    op: str, outputs: Tensors, gradients: Gradients, create_graph: bool
) -> list[tuple[Tensor, Tensor | None]]:
    if create_graph:
        raise NotImplementedError(f"{op}: quickgrad lacks create_graph=True")
    tensors = as_list(outputs)
    seeds = [None] * len(tensors) if gradients is None else as_list(gradients)
    if len(seeds) != len(tensors):
        raise RuntimeError(f"{op}: got {len(seeds)} gradients for {len(tensors)} outputs")
    return list(zip(tensors, seeds, strict=True))


def backward(
    tensors: Tensors,
    grad_tensors: Gradients = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    *,
    inputs: Tensors | None = None,
) -> None:
    """Adds the gradients of `tensors` to `.grad` of the leaves, or of `inputs` alone."""
    roots = _roots("backward", tensors, grad_tensors, create_graph)
    if inputs is None:
        return _C.backward(roots, bool(retain_graph))
    targets = list(dict.fromkeys(as_list(inputs)))
    if not targets:
        raise RuntimeError("backward: inputs is empty")
    for target, result in zip(
        targets, _C.gradients(roots, targets, bool(retain_graph)), strict=True
    ):
        if result is not None:
            _C.accumulate_grad(target, result)


def grad(
    outputs: Tensors,
    inputs: Tensors,
    grad_outputs: Gradients = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    *,
    allow_unused: bool = False,
    materialize_grads: bool = False,
) -> tuple[Any, ...]:
    """The gradients of `outputs` with respect to `inputs`. No `.grad` changes."""
    targets = as_list(inputs)
    roots = _roots("grad", outputs, grad_outputs, create_graph)
    results = _C.gradients(roots, targets, bool(retain_graph))
    for position, target in enumerate(targets):
        if results[position] is not None:
            continue
        if materialize_grads:
            results[position] = _C.zeros(target.shape, dtype=target.dtype, device=target.device)
        elif not allow_unused:
            raise RuntimeError(
                f"grad: input {position} was not used to compute the outputs; "
                "pass allow_unused=True to get None for it"
            )
    return tuple(results)
