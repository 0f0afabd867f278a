"""Checkpoints in PyTorch's zip format, and safetensors files."""

from __future__ import annotations

import os
from typing import IO, TYPE_CHECKING, Any

if TYPE_CHECKING:
    from quickgrad.serialization._placement import MapLocation

    File = str | os.PathLike[str] | IO[bytes]

__all__ = ["load", "save"]

# The private modules are imported on first use: zipfile, pickle and NumPy are slow to import.


def save(obj: object, f: File) -> None:
    """Write tensors and plain Python data to a path or a binary file, as `torch.save` does.

    A path is replaced atomically, and one ending in `.safetensors` gets that format.
    Whatever `load` could not read back is refused before anything is written.
    """
    from quickgrad.serialization import _atomic, _checkpoint, _safetensors

    path = _path_of(f, "save", "write")
    is_safetensors = path is not None and _safetensors.has_suffix(path)
    write = (_safetensors if is_safetensors else _checkpoint).prepare(obj)
    if path is None:
        write(f)
    else:
        with _atomic.replacing(path) as file:
            write(file)


def load(f: File, map_location: MapLocation = None, *, weights_only: bool | None = None) -> Any:
    """Read what `save` or `torch.save` wrote, or a safetensors file.

    Unless `map_location` says otherwise, tensors saved from a GPU go to the GPU if there is one.
    A file never gets to run code: only tensors and plain data are rebuilt, whatever
    `weights_only` says.
    """
    from quickgrad.serialization import _checkpoint, _placement, _safetensors

    place = _placement.placement(map_location)
    path = _path_of(f, "load", "readinto")
    if path is None:
        return _checkpoint.read(f, "the file", place)  # type: ignore[arg-type]
    with open(path, "rb") as file:
        if _safetensors.recognises(path, file.peek(16)):
            return _safetensors.read(path, place)
        return _checkpoint.read(file, repr(path), place)


def _path_of(f: File, caller: str, method: str) -> str | None:
    """The path that `f` names, or None if it is a binary file with the given method."""
    import io

    if isinstance(f, (str, os.PathLike)):
        return os.fsdecode(f)
    if isinstance(f, io.TextIOBase) or not hasattr(f, method):
        raise TypeError(
            f"{caller}: f must be a path or a file opened in binary mode, not {type(f).__name__}"
        )
    return None
