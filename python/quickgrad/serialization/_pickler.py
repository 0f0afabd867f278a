"""Writes the pickle that `torch.save` would write.

The standard pickler imports each global that it names, and these globals are PyTorch's. Only
opcodes that `torch.load` accepts with `weights_only=True` are used.
"""

from __future__ import annotations

import pickle
import reprlib
import struct
from collections import Counter, OrderedDict
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from quickgrad import _C
from quickgrad._tensor import Size, Tensor
from quickgrad.nn.parameter import Parameter
from quickgrad.serialization._allow_list import NUMPY_KINDS
from quickgrad.serialization._storage import STORAGE_CLASSES
from quickgrad.serialization._unpickler import MAX_DEPTH

_PROTOCOL = 2
_pack_uint32 = struct.Struct("<I").pack


class _Global(NamedTuple):
    name: str


class _Call(NamedTuple):
    function: str
    arguments: tuple[Any, ...]


class _Storage(NamedTuple):
    data: Tensor


class Pickler:
    """Encodes one object, collecting the storages that the pickle refers to by key."""

    def __init__(self) -> None:
        self.storages: dict[str, Tensor] = {}
        self._storage_keys: dict[tuple[int, int, _C.dtype], str] = {}
        self._output = bytearray()
        # Holding each object keeps its id from being reused.
        self._memo: dict[int, tuple[int, object]] = {}
        self._path: list[object] = []

    def dumps(self, obj: object) -> bytes:
        self._output += pickle.PROTO + bytes([_PROTOCOL])
        self._write(obj)
        return bytes(self._output + pickle.STOP)

    def _write(self, obj: Any) -> None:
        kind = type(obj)
        if obj is None or kind in (bool, int, float):
            self._output += pickle.dumps(obj, _PROTOCOL)[2:-1]  # without PROTO and STOP
        elif id(obj) in self._memo:
            self._output += pickle.LONG_BINGET + _pack_uint32(self._memo[id(obj)][0])
        elif kind is str:
            text = obj.encode("utf-8", "surrogatepass")
            self._output += pickle.BINUNICODE + _pack_uint32(len(text)) + text
            self._remember(obj)
        elif kind is tuple:
            self._write_items(enumerate(obj), pickle.TUPLE)
            self._remember(obj)
        elif kind is list:
            self._output += pickle.EMPTY_LIST
            self._remember(obj)
            self._write_items(enumerate(obj), pickle.APPENDS)
        elif kind in (dict, OrderedDict):
            self._write_dict(obj)
        elif kind is _Global:
            module, _, name = obj.name.rpartition(".")
            self._output += pickle.GLOBAL + f"{module}\n{name}\n".encode()
        elif kind is _Call:
            self._write(_Global(obj.function))
            self._write_arguments(obj.arguments)
            self._output += pickle.REDUCE
        elif kind is _Storage:
            self._write_storage(obj.data)
        elif kind is np.ndarray and obj.dtype.kind in NUMPY_KINDS:
            self._write_array(obj)
        else:
            self._write(self._stand_in(obj))
            self._remember(obj)

    def _remember(self, obj: object) -> None:
        if id(obj) not in self._memo:
            self._output += pickle.LONG_BINPUT + _pack_uint32(len(self._memo))
            self._memo[id(obj)] = (len(self._memo), obj)

    def _write_arguments(self, arguments: tuple[Any, ...]) -> None:
        self._write_items(((..., argument) for argument in arguments), pickle.TUPLE)

    def _write_items(self, items: Iterable[tuple[object, object]], opcode: bytes) -> None:
        """Write values, each given with the subscript that leads to it, or `...` if none does."""
        if len(self._path) >= MAX_DEPTH:
            raise ValueError(f"save: the object is nested beyond the limit of {MAX_DEPTH} levels")
        self._output += pickle.MARK
        self._path.append(...)
        for self._path[-1], value in items:
            self._write(value)
        self._path.pop()
        self._output += opcode

    def _write_dict(self, mapping: dict[Any, Any]) -> None:
        if type(mapping) is dict:
            self._output += pickle.EMPTY_DICT
        else:
            self._write(_Call("collections.OrderedDict", ()))
        self._remember(mapping)
        if mapping:
            items = (item for key, value in mapping.items() for item in ((..., key), (key, value)))
            self._write_items(items, pickle.SETITEMS)
        if attributes := getattr(mapping, "__dict__", None):  # a state dict's _metadata
            self._write(attributes)
            self._output += pickle.BUILD

    def _write_storage(self, data: Tensor) -> None:
        identity = (data.data_ptr(), data.numel(), data.dtype)
        key = self._storage_keys.setdefault(identity, str(len(self._storage_keys)))
        self.storages.setdefault(key, data)
        storage_class = _Global(STORAGE_CLASSES[data.dtype])
        self._write_arguments(("storage", storage_class, key, str(data.device), data.numel()))
        self._output += pickle.BINPERSID

    def _write_array(self, array: np.ndarray) -> None:
        self._write(_Call("numpy.ndarray", ((0,),)))
        self._remember(array)
        self._write_arguments((1, array.shape, array.dtype, False, array.tobytes()))
        self._output += pickle.BUILD

    def _stand_in(self, obj: Any) -> object:
        """What to write in place of an object that has no opcode of its own."""
        kind = type(obj)
        if kind in (Tensor, Parameter):
            return _tensor_call(obj)
        if kind is Size:
            return _Call("torch.Size", (tuple(obj),))
        if kind is _C.dtype:
            return _Global(f"torch.{obj.name}")
        if kind is _C.device:
            return _Call("torch.device", (obj.type,))
        if kind is Counter:
            return _Call("collections.Counter", (dict(obj),))
        if kind is set:
            return _Call("builtins.set", (list(obj),))
        if kind is complex:
            return _Call("builtins.complex", (obj.real, obj.imag))
        if kind is bytes:
            return _Call("_codecs.encode", (obj.decode("latin1"), "latin1"))
        if kind is bytearray:
            return _Call("builtins.bytearray", (bytes(obj),))
        if isinstance(obj, np.dtype) and obj.kind in NUMPY_KINDS:
            return _Call("numpy.dtype", (obj.str,))
        if isinstance(obj, np.generic) and obj.dtype.kind in NUMPY_KINDS:
            # torch.load refuses NumPy scalars by default; the Python value is the same number.
            value = obj.item()
            if not isinstance(value, np.generic):  # long double has no Python equivalent
                return value
        where = "".join(f"[{reprlib.repr(key)}]" for key in self._path if key is not ...)
        raise TypeError(
            f"save: obj{where} is of type {kind.__name__}, which load would refuse, since it "
            f"reads only tensors and plain data; {_remedy(obj)}"
        )


def _tensor_call(tensor: Tensor) -> _Call:
    is_parameter = type(tensor) is Parameter
    attributes = dict(vars(tensor))
    no_hooks: OrderedDict[int, object] = OrderedDict()
    layout = (_Storage(tensor._storage_view()), tensor.storage_offset(), tuple(tensor.shape))
    arguments: tuple[Any, ...]
    arguments = (*layout, tensor.stride(), tensor.requires_grad and not is_parameter, no_hooks)
    plain = _Call("torch._utils._rebuild_tensor_v2", arguments)
    if is_parameter:
        arguments = (plain, tensor.requires_grad, no_hooks)
        if attributes:
            return _Call("torch._utils._rebuild_parameter_with_state", (*arguments, attributes))
        return _Call("torch._utils._rebuild_parameter", arguments)
    if attributes:
        arguments = (_Global(plain.function), _Global("torch.Tensor"), arguments, attributes)
        return _Call("torch._tensor._rebuild_from_type_v2", arguments)
    return plain


def _remedy(obj: object) -> str:
    if hasattr(obj, "state_dict"):
        return "save its state_dict() instead, and restore it with load_state_dict()"
    if hasattr(obj, "get_state"):
        return "save its get_state() instead"
    if isinstance(obj, Tensor):
        return "save its .data instead"
    if isinstance(obj, np.ndarray):
        return "arrays must be plain ndarrays of numbers or strings; save its tolist() instead"
    if isinstance(obj, Mapping):
        return "convert it with dict()"
    if isinstance(obj, Iterable):
        return "convert it with list()"
    if callable(obj):
        return "call it and save the result, or save its name"
    return "convert it to numbers, strings, lists and dicts, for example with str() or vars()"
