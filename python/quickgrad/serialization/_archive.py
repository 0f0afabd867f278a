"""The zip container: records in one top-level folder, stored uncompressed."""

from __future__ import annotations

import io
import struct
import zipfile
import zlib
from collections.abc import Iterable
from typing import IO, Any

from quickgrad.serialization._errors import FormatError

ZIP_MAGIC = b"PK\x03\x04"
# The records together may unpack to UNPACKED_ALLOWANCE + MAX_COMPRESSION * the file's size.
UNPACKED_ALLOWANCE = 1 << 20
MAX_COMPRESSION = 100

_ALIGNMENT = 64  # so that torch.load(mmap=True) gets aligned tensors
_CHUNK = 1 << 18  # small enough to be still in the cache when it is checksummed
_LOCAL_HEADER = struct.Struct("<26xHH")  # ends with the lengths of the name and the extra field
_PADDING_HEADER = struct.Struct("<2sH")
_ZIP64_FIELD_SIZE = 20
_ZIP64_FROM = 1 << 30  # safely below the size at which zipfile adds that field unasked


class _Stream:
    """A file as zipfile should see it: starting at zero and never rewound."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._position = 0

    def write(self, data: Any) -> int:
        rest = memoryview(data)
        while rest:
            written = self._file.write(rest)  # an unbuffered file may take only a part
            rest = rest[len(rest) if written is None else written :]
        self._position += len(data)
        return len(data)

    def tell(self) -> int:
        return self._position

    def flush(self) -> None:
        self._file.flush()


def write_archive(file: IO[bytes], records: Iterable[tuple[str, bytes | memoryview]]) -> None:
    """Write named records; equal records give equal bytes."""
    stream: Any = _Stream(file)
    with zipfile.ZipFile(stream, "w") as archive:
        for name, data in records:
            info = zipfile.ZipInfo(f"archive/{name}")
            zip64 = len(data) >= _ZIP64_FROM
            header = _LOCAL_HEADER.size + len(info.filename) + _PADDING_HEADER.size
            padding = -(stream.tell() + header + zip64 * _ZIP64_FIELD_SIZE) % _ALIGNMENT
            info.extra = _PADDING_HEADER.pack(b"FB", padding) + bytes(padding)
            with archive.open(info, "w", force_zip64=zip64) as record:
                for start in range(0, len(data), _CHUNK):
                    record.write(data[start : start + _CHUNK])


class ArchiveReader:
    """Checksummed access to the records of an archive whose claimed sizes are plausible."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file: Any = file
        self._file_size = file.seek(0, io.SEEK_END)
        try:
            self._zip = zipfile.ZipFile(file)
        except (zipfile.BadZipFile, NotImplementedError, ValueError) as error:
            raise FormatError(
                f"it is truncated or its zip directory is damaged ({error})"
            ) from None
        infos = self._zip.infolist()
        self._check_sizes(infos)
        self._records = {info.filename.partition("/")[2]: info for info in infos}

    def _check_sizes(self, infos: list[zipfile.ZipInfo]) -> None:
        packed = sum(info.compress_size for info in infos)
        if packed > self._file_size:
            raise FormatError(f"it has {self._file_size} bytes, but its records claim {packed}")
        unpacked = sum(info.file_size for info in infos)
        if unpacked > UNPACKED_ALLOWANCE + MAX_COMPRESSION * self._file_size:
            raise FormatError(
                f"its {self._file_size} bytes claim to unpack to {unpacked}, beyond the limit of "
                f"1 MiB plus {MAX_COMPRESSION} times the file's size; if you trust the file, "
                "repack it without compression"
            )

    def __contains__(self, name: str) -> bool:
        return name in self._records

    def size(self, name: str) -> int:
        if name not in self._records:
            raise FormatError(f"its record {name!r} is missing")
        return self._records[name].file_size

    def read(self, name: str) -> bytearray:
        data = bytearray(self.size(name))
        self.read_into(name, memoryview(data))
        return data

    def read_into(self, name: str, buffer: memoryview) -> None:
        """Fill `buffer`, which has the record's size."""
        info = self._records[name]
        try:
            checksum = self._fill(buffer, self._open(info))
        except (zipfile.BadZipFile, zlib.error, struct.error, EOFError, RuntimeError) as error:
            raise FormatError(f"its record {name!r} is damaged ({error})") from None
        # PyTorch writes zero when it is told to skip checksums.
        if info.CRC not in (checksum, 0):
            raise FormatError(f"its record {name!r} is damaged (the checksum does not match)")

    def _open(self, info: zipfile.ZipInfo) -> Any:
        """A stream that stands at the record's first byte."""
        if not 0 <= info.header_offset < self._file_size:
            raise zipfile.BadZipFile("it lies outside the file")
        if info.compress_type == zipfile.ZIP_DEFLATED:
            return self._zip.open(info)
        if info.compress_type != zipfile.ZIP_STORED or info.compress_size != info.file_size:
            raise zipfile.BadZipFile("it is neither stored nor deflated")
        # zipfile's own reader would pass the data through bytes objects.
        self._file.seek(info.header_offset)
        lengths = _LOCAL_HEADER.unpack(self._file.read(_LOCAL_HEADER.size))
        self._file.seek(sum(lengths), io.SEEK_CUR)
        return self._file

    @staticmethod
    def _fill(buffer: memoryview, source: Any) -> int:
        checksum = 0
        while buffer:
            count = source.readinto(buffer[:_CHUNK])
            if not count:
                raise EOFError("it ends early")
            checksum = zlib.crc32(buffer[:count], checksum)
            buffer = buffer[count:]
        return checksum
