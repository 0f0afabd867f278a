"""Tensor memory as the file formats see it."""

from __future__ import annotations

from typing import Any

import numpy as np

from quickgrad import _C
from quickgrad._tensor import Tensor
from quickgrad.serialization._errors import FormatError

MAX_DIMENSIONS = 8
# An expanded tensor can be far larger than its storage, so the file's size is no bound.
MAX_ELEMENTS = 1 << 40

# The classes by which PyTorch's pickles state the dtype of a storage.
STORAGE_CLASSES = {
    _C.float32: "torch.FloatStorage",
    _C.float64: "torch.DoubleStorage",
    _C.int64: "torch.LongStorage",
    _C.int32: "torch.IntStorage",
    _C.uint8: "torch.ByteStorage",
    _C.bool: "torch.BoolStorage",
}


def memory_of(storage: Tensor) -> memoryview:
    """The bytes of a contiguous 1-d tensor, not copied."""
    return storage.detach().numpy().view(np.uint8).data


def check_bools(array: np.ndarray) -> None:
    """Kernels rely on a bool being 0 or 1."""
    if array.dtype == np.bool_ and array.view(np.uint8).max(initial=0) > 1:
        raise FormatError("a bool tensor holds bytes other than 0 and 1")


def check_shape(shape: Any) -> None:
    if not is_counts(shape):
        raise FormatError("a tensor's shape is not a tuple of non-negative integers")
    if len(shape) > MAX_DIMENSIONS:
        raise FormatError(f"a tensor has {len(shape)} dimensions; the limit is {MAX_DIMENSIONS}")
    elements = 1
    for size in shape:
        elements *= size or 1  # an empty tensor's other sizes still multiply into strides
    if elements > MAX_ELEMENTS:
        raise FormatError(f"a tensor claims the shape {shape}; the limit is 2**40 elements")


def is_counts(values: Any) -> bool:
    """Whether `values` is a tuple of integers fit to be sizes, strides or offsets."""
    return isinstance(values, tuple) and all(type(n) is int and 0 <= n < 2**63 for n in values)
