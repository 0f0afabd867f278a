"""PyTorch's checkpoint format: a pickle of the structure, and one record for each storage."""

from __future__ import annotations

import io
import pickle
import sys
from collections.abc import Callable
from typing import IO, Any

from quickgrad import _C
from quickgrad._tensor import Tensor
from quickgrad.serialization._archive import ZIP_MAGIC, ArchiveReader, write_archive
from quickgrad.serialization._errors import FormatError, NotAllowedError
from quickgrad.serialization._pickler import Pickler
from quickgrad.serialization._placement import Placement
from quickgrad.serialization._storage import check_bools, memory_of
from quickgrad.serialization._unpickler import Unpickler

_LEGACY_MAGIC = (0x1950A86A20F9469CFC6C).to_bytes(10, "little")


def prepare(obj: object) -> Callable[[Any], None]:
    """Check and encode `obj`; return the function that writes it to a file."""
    pickler = Pickler()
    structure = pickler.dumps(obj)
    try:
        # A trial run of the reader keeps its limits in one place. No tensor data is copied.
        Unpickler(structure, lambda key, *_: pickler.storages[key]).load()
    except FormatError as error:
        raise ValueError(f"save: load would refuse this object: {error}") from None
    records: list[tuple[str, bytes | memoryview]] = [
        ("data.pkl", structure),
        ("byteorder", sys.byteorder.encode()),
        *((f"data/{key}", memory_of(storage.cpu())) for key, storage in pickler.storages.items()),
        ("version", b"3\n"),
    ]
    return lambda file: write_archive(file, records)


def read(file: IO[bytes], name: str, place: Placement) -> Any:
    """Load a checkpoint, raising PyTorch's types of exception."""
    try:
        _check_signature(file)
        return _Reader(ArchiveReader(file), place).load()
    except NotAllowedError as error:
        raise pickle.UnpicklingError(f"load: refused {name}: {error}") from None
    except FormatError as error:
        raise RuntimeError(f"load: cannot read {name}: {error}") from None


def _check_signature(file: IO[bytes]) -> None:
    if not file.seekable():
        raise FormatError("it is not seekable; read it into an io.BytesIO first")
    head = file.read(32)
    if head.startswith(ZIP_MAGIC):
        return
    if not head:
        rewind = "; call seek(0) after writing to it" if file.seek(0, io.SEEK_END) else ""
        raise FormatError(f"it is empty or already read to its end{rewind}")
    if _LEGACY_MAGIC in head:
        raise FormatError(
            "it is in PyTorch's legacy non-zip format; convert it with "
            "torch.save(torch.load(path), new_path)"
        )
    raise FormatError(f"it is not a checkpoint: it starts with {head[:16]!r}, unlike a zip archive")


class _Reader:
    """Rebuilds the object in an archive, reading each storage when it is first named."""

    def __init__(self, archive: ArchiveReader, place: Placement) -> None:
        self._archive = archive
        self._place = place
        self._storages: dict[tuple[str, _C.dtype], Tensor] = {}
        byteorder = archive.read("byteorder") if "byteorder" in archive else b"little"
        if byteorder not in (b"little", b"big"):
            raise FormatError("its byte order is neither little nor big")
        self._swap_bytes = byteorder != sys.byteorder.encode()

    def load(self) -> Any:
        if "constants.pkl" in self._archive:
            raise FormatError(
                "it is a TorchScript program; save torch.jit.load(path).state_dict() instead"
            )
        if "data.pkl" not in self._archive:
            raise FormatError("it is a zip archive but not a checkpoint: data.pkl is missing")
        return Unpickler(self._archive.read("data.pkl"), self._storage).load()

    def _storage(self, key: str, dtype: _C.dtype, length: int, location: str) -> Tensor:
        record = f"data/{key}"
        size = self._archive.size(record)
        if size != length * dtype.itemsize:
            raise FormatError(
                f"its record {record!r} has {size} bytes, but claims {length} {dtype.name} values"
            )
        if (key, dtype) not in self._storages:
            storage = _C.empty(length, dtype=dtype)
            self._archive.read_into(record, memory_of(storage))
            if self._swap_bytes:
                storage.numpy().byteswap(inplace=True)
            check_bools(storage.numpy())
            self._storages[key, dtype] = self._place(storage, location)
        return self._storages[key, dtype]
