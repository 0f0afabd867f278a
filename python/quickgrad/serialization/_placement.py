"""The meaning of `load`'s `map_location` argument."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from quickgrad import _C
from quickgrad._tensor import Tensor

MapLocation = str | _C.device | Mapping[str, str] | Callable[[Tensor, str], Tensor | None] | None
# Given freshly read data and the device that it was saved from, returns the data to use.
Placement = Callable[[Tensor, str], Tensor]


def placement(map_location: MapLocation) -> Placement:
    """Check `map_location` and turn it into a function."""
    if isinstance(map_location, (str, _C.device)):
        _require_cpu(map_location)
    elif not (map_location is None or isinstance(map_location, Mapping) or callable(map_location)):
        raise TypeError(
            "load: map_location must be a device, a string, a dict or a function, "
            f"not {type(map_location).__name__}"
        )

    def place(data: Tensor, location: str) -> Tensor:
        if isinstance(map_location, Mapping):
            _require_cpu(map_location.get(location, "cpu"))
        elif callable(map_location) and (moved := map_location(data, location)) is not None:
            if not isinstance(moved, Tensor) or moved.shape != data.shape:
                raise TypeError("load: map_location must return the storage it is given, or None")
            return moved
        return data

    return place


def _require_cpu(device: str | _C.device) -> None:
    if str(device).partition(":")[0] != "cpu":
        raise RuntimeError(
            f"load: map_location names '{device}', but quickgrad runs on the CPU only; "
            "pass map_location='cpu'"
        )
