"""Runs rows of op_table.py in any library, on any device and in any memory layout."""

import math

import numpy as np
import pytest

from checks import as_array, normal
from op_table import CASES


def cases(condition=lambda case: True):
    return pytest.mark.parametrize("case", [*filter(condition, CASES)], ids=lambda case: case.name)


def small_shape_sets(case):
    return [shapes for shapes in case.shape_sets if max(map(math.prod, shapes)) < 2000]


# A layout is how an array is stored, and the view of that storage that shows the array again.
def contiguous(array):
    return array, lambda stored: stored


def transposed(array):
    return array.T.copy(), lambda stored: stored.permute(tuple(reversed(range(array.ndim))))


def every_other(array):
    return np.stack([np.zeros_like(array), array], -1), lambda stored: stored[..., 1]


def padded_rows(array):
    if array.ndim == 0:
        return contiguous(array)
    return np.pad(array, [(1, 2)] * array.ndim), lambda stored: stored[(slice(1, -2),) * array.ndim]


def repeated_row(array):
    """Stride 0. The only layout that changes the values."""
    if array.ndim == 0:
        return contiguous(array)
    return array[:1].copy(), lambda stored: stored.expand(array.shape)


def apply(lib, case, tensors):
    outputs = case.op(lib, *tensors)
    return list(outputs) if isinstance(outputs, tuple | list) else [outputs]


def weighting(output):
    """The gradient sent into an output: random, so that no misplaced element goes unseen."""
    return normal(*output.shape, dtype=as_array(output).dtype.name, seed=1)


def evaluate(lib, case, inputs, layouts=None, output_layout=contiguous, device="cpu"):
    """The outputs of a case, and the gradients of its differentiable inputs."""
    stored, tensors = [], []
    for (array, differentiable), layout in zip(
        inputs, layouts or [contiguous] * len(inputs), strict=True
    ):
        values, view = layout(array)
        stored.append(lib.tensor(values, requires_grad=differentiable, device=device))
        # Some of PyTorch's losses refuse strided inputs, and only its values matter here.
        tensors.append(
            view(stored[-1]).contiguous() if lib.__name__ == "torch" else view(stored[-1])
        )
    outputs = apply(lib, case, tensors)
    roots = [output for output in outputs if output.requires_grad]
    if not roots:
        return outputs, []
    laid_out = [output_layout(weighting(root)) for root in roots]
    lib.autograd.backward(
        roots, [view(lib.tensor(values, device=device)) for values, view in laid_out]
    )
    return outputs, [tensor.grad for tensor in stored if tensor.requires_grad]


def layout_mixes(inputs):
    """Each input, and the incoming gradient, takes each layout in turn.

    Yields the inputs' layouts, the gradient's, and the size of terms that may cancel.
    """
    layouts = [transposed, every_other, padded_rows, contiguous, repeated_row]
    for turn in range(len(layouts)):
        *mix, last = [layouts[(turn + i) % len(layouts)] for i in range(len(inputs) + 1)]
        # With equal rows, some gradients are zero but for rounding.
        yield mix, last, 1.0 if repeated_row in [*mix, last] else 0.0
