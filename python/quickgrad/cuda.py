"""The GPU. Importing this does not start CUDA; the first call that needs it does."""

from __future__ import annotations

from typing import Any

from quickgrad import _C
from quickgrad._C import OutOfMemoryError as OutOfMemoryError


def is_available() -> bool:
    """Whether "cuda" can be used. If not, moving a tensor there raises with the reason."""
    return not _C.cuda_obstacle()


def device_count() -> int:
    """How many GPUs this process can use: 1 or 0. CUDA_VISIBLE_DEVICES chooses which."""
    return int(is_available())


def gpu_named(device: Any) -> _C.device:
    """The device that an optional `device` argument means; it must be the GPU."""
    named = _C.resolve_device("cuda" if device is None else device)
    if named.type != "cuda":
        raise ValueError(f"cuda: expected a cuda device, got '{named}'")
    return named


def get_device_name(device: Any = None) -> str:
    """The GPU's product name."""
    gpu_named(device)
    return _C.cuda_device_name()


def synchronize(device: Any = None) -> None:
    """Waits for all queued work, and raises any bad label or index that it found."""
    gpu_named(device)
    _C.cuda_synchronize()


def memory_allocated(device: Any = None) -> int:
    """The bytes that live tensors hold."""
    return _C.memory_stats(gpu_named(device))["live_bytes"]


def max_memory_allocated(device: Any = None) -> int:
    """The most that `memory_allocated` has been since `reset_peak_memory_stats`."""
    return _C.memory_stats(gpu_named(device))["peak_bytes"]


def reset_peak_memory_stats(device: Any = None) -> None:
    """Starts `max_memory_allocated` afresh."""
    _C.reset_peak_memory(gpu_named(device))


def memory_reserved(device: Any = None) -> int:
    """The bytes taken from the driver: those of live tensors, and the cache."""
    stats = _C.memory_stats(gpu_named(device))
    return stats["live_bytes"] + stats["cached_bytes"]


def empty_cache() -> None:
    """Returns the cached memory that no tensor holds to the driver."""
    _C.empty_cache("cuda")
