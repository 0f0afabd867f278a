"""Turning samples into batches of tensors."""

from __future__ import annotations

import sys
from collections.abc import Mapping, MutableMapping, Sequence
from typing import Any

from quickgrad import _C
from quickgrad._ops.creation import as_tensor
from quickgrad._tensor import Tensor


def default_collate(batch: Sequence[Any]) -> Any:
    """Stack samples along a new first dimension, field by field.

    Tensors, arrays and numbers become one tensor, strings stay as they are, and dicts, named
    tuples and sequences keep their structure, with plain tuples becoming lists.
    """
    first = batch[0]
    if isinstance(first, Tensor):
        return _C.stack(list(batch))
    if isinstance(first, (str, bytes)):
        return batch
    if _is_numpy(first):
        if first.dtype.kind not in "biufc":
            raise TypeError(f"default_collate: cannot make a tensor of NumPy dtype {first.dtype}")
        return _C.stack([as_tensor(sample) for sample in batch])
    if isinstance(first, float):
        return _C.tensor(batch, dtype=_C.float64)
    if isinstance(first, int):
        return _C.tensor(batch)
    if isinstance(first, Mapping):
        fields = {key: default_collate([sample[key] for sample in batch]) for key in first}
        return _like_mapping(first, fields)
    if isinstance(first, Sequence):
        if len(lengths := set(map(len, batch))) > 1:
            raise RuntimeError(
                f"default_collate: samples have the unequal lengths {sorted(lengths)}; "
                "pad them, or pass a collate_fn"
            )
        return _like_sequence(first, [default_collate(field) for field in zip(*batch, strict=True)])
    raise TypeError(
        f"default_collate: cannot batch samples of type {type(first).__name__}; return tensors, "
        "arrays, numbers, strings, or dicts and sequences of them, or pass a collate_fn"
    )


def default_convert(data: Any) -> Any:
    """Turn the numeric NumPy values in one sample into tensors, without batching."""
    if _is_numpy(data):
        return as_tensor(data) if data.dtype.kind in "biufc" else data
    if isinstance(data, Mapping):
        return _like_mapping(data, {key: default_convert(value) for key, value in data.items()})
    if isinstance(data, Sequence) and not isinstance(data, (str, bytes)):
        return _like_sequence(data, [default_convert(item) for item in data])
    return data


def _is_numpy(value: object) -> bool:
    numpy = sys.modules.get("numpy")  # if it was never imported, there are no arrays
    return numpy is not None and isinstance(value, (numpy.ndarray, numpy.generic))


def _like_mapping(model: Any, fields: dict[Any, Any]) -> Any:
    if isinstance(model, MutableMapping):
        import copy  # slow to import, and few datasets need it

        result = copy.copy(model)  # keeps what a constructor would need, such as a default factory
        result.update(fields)
        return result
    try:
        return type(model)(fields)
    except TypeError:
        return fields


def _like_sequence(model: Any, items: list[Any]) -> Any:
    if isinstance(model, tuple):
        return type(model)(*items) if hasattr(model, "_fields") else items
    try:
        return type(model)(items)
    except TypeError:  # a range, for instance
        return items
