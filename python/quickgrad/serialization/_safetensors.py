"""Flat dicts of tensors in the safetensors format, through the safetensors library."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from quickgrad import _C
from quickgrad._tensor import Tensor
from quickgrad.serialization._archive import ZIP_MAGIC
from quickgrad.serialization._errors import FormatError, missing_dtype
from quickgrad.serialization._placement import Placement
from quickgrad.serialization._storage import check_bools, check_shape

_DTYPES = {"F32", "F64", "I64", "I32", "U8", "BOOL"}
_USE_CHECKPOINT = "a .safetensors file holds one flat dict of tensors; use a .pt path for the rest"


def has_suffix(path: str) -> bool:
    return path.endswith(".safetensors")


def recognises(path: str, head: bytes) -> bool:
    """Whether to read the file at `path`, which starts with `head`, as safetensors."""
    # The format opens with the 64-bit length of a JSON object, and then that object.
    return not head.startswith(ZIP_MAGIC) and (has_suffix(path) or head[4:9] == b"\0\0\0\0{")


def prepare(obj: object) -> Callable[[Any], None]:
    """Check and encode `obj`; return the function that writes it to a file."""
    library = _library("save")
    if not isinstance(obj, Mapping):
        raise TypeError(
            f"save: expected a dict such as model.state_dict(), not {type(obj).__name__}: "
            + _USE_CHECKPOINT
        )
    for name, value in obj.items():
        if not isinstance(name, str) or name == "__metadata__":
            raise TypeError(f"save: {name!r} cannot name a tensor: {_USE_CHECKPOINT}")
        if not isinstance(value, Tensor):
            raise TypeError(
                f"save: obj[{name!r}] is of type {type(value).__name__}: {_USE_CHECKPOINT}"
            )
    # The library takes an array's memory as it lies, whatever its strides.
    arrays = {name: tensor.detach().cpu().contiguous().numpy() for name, tensor in obj.items()}
    data = library.numpy.save(arrays, metadata={"format": "pt"})
    return lambda file: file.write(data)


def read(path: str, place: Placement) -> dict[str, Tensor]:
    library = _library("load")
    try:
        with library.safe_open(path, framework="numpy") as file:
            names = file.keys()
            return {name: place(_read_tensor(file, name), "cpu") for name in names}
    except library.SafetensorError as error:
        problem = f"it is damaged or not a safetensors file ({error})"
    except FormatError as error:
        problem = str(error)
    raise RuntimeError(f"load: cannot read {path!r}: {problem}")


def _read_tensor(file: Any, name: str) -> Tensor:
    entry = file.get_slice(name)
    if entry.get_dtype() not in _DTYPES:
        raise missing_dtype(f"{entry.get_dtype()} (in {name!r})")
    check_shape(tuple(entry.get_shape()))
    array = file.get_tensor(name)
    check_bools(array)
    return _C.from_numpy(array)


def _library(caller: str) -> Any:
    try:
        import safetensors.numpy
    except ImportError as error:
        raise ImportError(
            f"{caller}: .safetensors files need the safetensors library: "
            "pip install 'quickgrad[safetensors]'"
        ) from error
    return safetensors
