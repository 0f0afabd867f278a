"""The meaning of `load`'s `map_location` argument."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from quickgrad import _C, cuda
from quickgrad._tensor import Tensor

MapLocation = str | _C.device | Mapping[str, str] | Callable[[Tensor, str], Tensor | None] | None
# Given freshly read data and the device that it was saved from, returns the data to use.
Placement = Callable[[Tensor, str], Tensor]


def default_device(location: str) -> str:
    """What was on any GPU goes to this process's, and to the CPU if it has none."""
    return "cuda:0" if location.startswith("cuda") and cuda.is_available() else "cpu"


def placement(map_location: MapLocation) -> Placement:
    """Check `map_location` and turn it into a function."""
    if isinstance(map_location, (str, _C.device)):
        _require_usable(map_location)
    elif not (map_location is None or isinstance(map_location, Mapping) or callable(map_location)):
        raise TypeError(
            "load: map_location must be a device, a string, a dict or a function, "
            f"not {type(map_location).__name__}"
        )

    def place(data: Tensor, location: str) -> Tensor:
        if isinstance(map_location, (str, _C.device)):
            return data.to(map_location)
        if isinstance(map_location, Mapping) and location in map_location:
            _require_usable(map_location[location])
            return data.to(map_location[location])
        if callable(map_location) and (moved := map_location(data, location)) is not None:
            if not isinstance(moved, Tensor) or moved.shape != data.shape:
                raise TypeError("load: map_location must return the storage it is given, or None")
            return moved
        return data.to(default_device(location))

    return place


def _require_usable(device: str | _C.device) -> None:
    try:
        _C.empty(0, device=device)
    except RuntimeError as error:
        cause = str(error).partition(": ")[2]
        raise RuntimeError(
            f"load: map_location names '{device}', but {cause}; pass map_location='cpu'"
        ) from None
