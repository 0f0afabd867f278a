"""Replacing a file so that its path always holds the whole old or the whole new contents."""

from __future__ import annotations

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO


@contextmanager
def replacing(path: str) -> Iterator[IO[bytes]]:
    """Open a temporary file that takes the place of `path` once the block has succeeded."""
    try:
        old = os.stat(path)
    except FileNotFoundError:
        old = None
    if old and not stat.S_ISREG(old.st_mode):
        # A pipe or a device has no contents to protect, and must not be renamed over.
        with open(path, "wb") as file:
            yield file
        return
    if old and not os.access(path, os.W_OK):
        # Renaming would get around the write protection.
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), path)

    target = os.path.realpath(path)
    directory, name = os.path.split(target)
    temporary = os.path.join(directory, f".{name[:40]}.{os.urandom(6).hex()}.tmp")
    try:
        # tempfile would ignore the umask for a new file.
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
        descriptor = os.open(temporary, flags, 0o600 if old else 0o666)
    except OSError as error:
        raise OSError(
            error.errno, f"{error.strerror}: cannot create a file in", directory
        ) from None
    try:
        with open(descriptor, "wb") as file:
            if old:
                _copy_permissions(old, descriptor)
            yield file
            file.flush()
            os.fsync(descriptor)
        os.replace(temporary, target)
    except BaseException:
        with suppress(OSError):
            os.unlink(temporary)
        raise
    _sync_directory(directory)


def _copy_permissions(old: os.stat_result, descriptor: int) -> None:
    # Each step may be beyond this user or this file system, which is no reason to lose the save.
    with suppress(OSError):
        os.fchown(descriptor, -1, old.st_gid)
        os.fchown(descriptor, old.st_uid, -1)
    with suppress(OSError):
        os.fchmod(descriptor, stat.S_IMODE(old.st_mode))


def _sync_directory(directory: str) -> None:
    """Make the rename survive a power cut, where the file system can."""
    with suppress(OSError):
        descriptor = os.open(directory, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
