"""Every global that a checkpoint may name, and what it stands for here.

No name is ever imported or looked up in a module. Each maps to an inert value or to a function
below, which checks its arguments.
"""

from __future__ import annotations

import math
import re
from collections import Counter, OrderedDict
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from quickgrad import _C
from quickgrad._tensor import Size, Tensor
from quickgrad.nn.parameter import Parameter
from quickgrad.serialization._errors import FormatError, NotAllowedError, missing_dtype
from quickgrad.serialization._placement import default_device
from quickgrad.serialization._storage import STORAGE_CLASSES, check_shape, is_counts

# Booleans, numbers and strings: the kinds of array whose bytes hold no pointers.
NUMPY_KINDS = "biufcSU"


class Function(NamedTuple):
    """A function that the pickle may call. Wrapped, so that it cannot be altered or escape."""

    call: Callable[..., Any]


class StorageClass(NamedTuple):
    dtype: _C.dtype


def resolve(module: str, name: str) -> object:
    """The stand-in for a global."""
    path = f"{_MODULE_ALIASES.get(module, module)}.{name}"
    if path in _GLOBALS:
        return _GLOBALS[path]
    if module == "torch" and name in _MISSING_STORAGES:
        raise missing_dtype(_MISSING_STORAGES[name])
    if module == "torch" and re.fullmatch(r"(b?float|q?u?int|complex|bits)\d\w*", name):
        raise missing_dtype(name)
    if path in _MISSING_TENSORS:
        raise FormatError(f"it holds {_MISSING_TENSORS[path]} tensors, which quickgrad lacks")
    raise NotAllowedError(
        f"it names {path[:200]!r}, which is not on the allow-list. quickgrad reads only tensors "
        "and plain data, even with weights_only=False. If you trust the file, open it with "
        "PyTorch and save a state_dict() and plain values in place of such objects"
    )


def set_state(target: object, state: Any) -> None:
    """Carry out the BUILD opcode, for the few types that need it."""
    if type(target) is OrderedDict:
        _set_attributes(target, state)
    elif isinstance(target, np.dtype):
        _set_byte_order(target, _expect(state, tuple)[1])
    elif type(target) is np.ndarray:
        _fill_array(target, *_expect(state, tuple)[1:])
    else:
        raise FormatError(f"it sets the state of a {type(target).__name__}")


def _expect(value: Any, kind: type) -> Any:
    if not isinstance(value, kind):
        raise FormatError(f"it has a {type(value).__name__} where a {kind.__name__} belongs")
    return value


def _set_attributes(target: Any, attributes: Any) -> Any:
    for name, value in _expect(attributes, dict).items():
        if hasattr(type(target), _expect(name, str)):
            raise FormatError(f"it overrides {type(target).__name__}.{name}")
        setattr(target, name, value)
    return target


def _tensor(
    storage: Any,
    offset: Any,
    shape: Any,
    strides: Any,
    requires_grad: Any = False,
    hooks: Any = None,
    lazy_flags: Any = None,
) -> Tensor:
    storage = _expect(storage, Tensor)._storage_view()
    if lazy_flags is not None and _expect(lazy_flags, dict):
        raise FormatError("a tensor is lazily negated; save its resolve_neg() instead")
    check_shape(shape)
    if not (is_counts(strides) and is_counts((offset,)) and len(strides) == len(shape)):
        raise FormatError(f"a tensor of shape {shape} has invalid strides or an invalid offset")
    last = offset + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))
    if 0 in shape:
        view = _C.empty(shape, dtype=storage.dtype)
    elif last < storage.numel():
        view = storage.as_strided(shape, strides, offset).detach()
    else:
        raise FormatError(
            f"a tensor with shape {shape}, strides {strides} and offset {offset} reaches beyond "
            f"its storage of {storage.numel()} elements"
        )
    return view.requires_grad_(_check_requires_grad(view, requires_grad))


def _check_requires_grad(tensor: Tensor, requires_grad: Any) -> bool:
    if _expect(requires_grad, bool) and not tensor.dtype.is_floating_point:
        raise FormatError(f"a tensor of dtype {tensor.dtype.name} claims to require gradients")
    return requires_grad


def _untyped_tensor(*arguments: Any) -> Tensor:
    # PyTorch keeps this form for newer dtypes. Their names come later in the pickle and are
    # refused there, with a better message than refusing this function's name would give.
    raise FormatError("it holds a tensor over an untyped storage")


def _tensor_with_attributes(function: Any, cls: Any, arguments: Any, attributes: Any) -> Tensor:
    return _set_attributes(_tensor(*_expect(arguments, tuple)), attributes)


def _parameter(data: Any, requires_grad: Any, hooks: Any, attributes: Any = None) -> Parameter:
    parameter = Parameter(data, _check_requires_grad(_expect(data, Tensor), requires_grad))
    return parameter if attributes is None else _set_attributes(parameter, attributes)


def _size(sizes: Any) -> Size:
    return Size([_expect(size, int) for size in _expect(sizes, tuple)])


def _device(kind: Any, index: Any = None) -> _C.device:
    return _C.device(default_device(_expect(kind, str)))  # where the tensors go too


def _bytes(text: Any = "", encoding: Any = "latin1") -> bytes:
    # Any other codec would be imported by name.
    if _expect(encoding, str) != "latin1":
        raise FormatError("it encodes bytes with a codec other than latin1")
    return _expect(text, str).encode("latin1")


def _numpy_dtype(code: Any, *flags: Any) -> np.dtype:
    if not re.fullmatch(rf"[<>|]?[{NUMPY_KINDS}]\d{{1,9}}", _expect(code, str)):
        raise FormatError(
            f"it holds NumPy data of dtype {code[:20]!r}, but only numbers and strings are "
            "read; save the array's tolist() instead"
        )
    return np.dtype(code, copy=True)  # BUILD changes it, so it must not be NumPy's shared one


def _set_byte_order(dtype: Any, order: Any) -> None:
    # __setstate__ trusts its argument, flags and sizes included, so NumPy itself supplies it.
    dtype.__setstate__(dtype.newbyteorder(_expect(order, str)).__reduce__()[2])


def _check_numpy_data(shape: Any, dtype: Any, data: Any) -> None:
    itemsize = _expect(dtype, np.dtype).itemsize
    if not is_counts(shape) or len(shape) > 64:
        raise FormatError("a NumPy array has an invalid shape")
    if math.prod(shape) * max(itemsize, 1) != len(_expect(data, bytes)):
        raise FormatError(f"a NumPy array of shape {shape} does not match its {len(data)} bytes")


def _fill_array(array: Any, shape: Any, dtype: Any, is_fortran: Any, data: Any) -> None:
    _check_numpy_data(shape, dtype, data)
    array.__setstate__((1, shape, dtype, _expect(is_fortran, bool), data))


def _numpy_scalar(dtype: Any, data: Any) -> Any:
    if _expect(dtype, np.dtype).itemsize == 0:  # an empty string
        return dtype.type()
    _check_numpy_data((), dtype, data)
    return np.frombuffer(data, dtype)[0]


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "torch._utils._rebuild_tensor_v2": _tensor,
    "torch._utils._rebuild_tensor_v3": _untyped_tensor,
    "torch._tensor._rebuild_from_type_v2": _tensor_with_attributes,
    "torch._utils._rebuild_parameter": _parameter,
    "torch._utils._rebuild_parameter_with_state": _parameter,
    "torch.Size": _size,
    "torch.device": _device,
    "collections.OrderedDict": lambda: OrderedDict(),
    "collections.Counter": lambda counts: Counter(_expect(counts, dict)),
    "builtins.set": lambda members: set(_expect(members, list)),
    "builtins.complex": lambda real, imag: complex(_expect(real, float), _expect(imag, float)),
    "builtins.bytearray": lambda data=b"": bytearray(_expect(data, bytes)),
    "builtins.bytes": lambda: b"",
    "_codecs.encode": _bytes,
    "numpy.dtype": _numpy_dtype,
    # An array starts empty, whatever the arguments claim, and gets its contents from BUILD.
    "numpy.ndarray": lambda *_: np.empty(0),
    "numpy._core.multiarray._reconstruct": lambda *_: np.empty(0),
    "numpy._core.multiarray.scalar": _numpy_scalar,
}

_GLOBALS: dict[str, object] = {
    **{name: Function(function) for name, function in _FUNCTIONS.items()},
    **{name: StorageClass(dtype) for dtype, name in STORAGE_CLASSES.items()},
    **{f"torch.{dtype.name}": dtype for dtype in STORAGE_CLASSES},
    "torch.storage.UntypedStorage": StorageClass(_C.uint8),
    "torch.Tensor": None,  # only ever an unused argument of _rebuild_from_type_v2
}

# Pickle protocol 2 uses Python 2's name for builtins, and NumPy 2 renamed its core.
_MODULE_ALIASES = {"__builtin__": "builtins", "numpy.core.multiarray": "numpy._core.multiarray"}

_MISSING_STORAGES = {
    "HalfStorage": "float16",
    "BFloat16Storage": "bfloat16",
    "ShortStorage": "int16",
    "CharStorage": "int8",
    "ComplexFloatStorage": "complex64",
    "ComplexDoubleStorage": "complex128",
}

_MISSING_TENSORS = {
    "torch._utils._rebuild_sparse_tensor": "sparse",
    "torch._utils._rebuild_qtensor": "quantized",
    "torch._utils._rebuild_nested_tensor": "nested",
    "torch._utils._rebuild_meta_tensor_no_storage": "meta",
}
