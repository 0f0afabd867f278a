"""The tensor subclass that modules register as trainable."""

from __future__ import annotations

from typing import Any

from quickgrad import _C
from quickgrad._tensor import Tensor


class Parameter(Tensor):
    """A leaf tensor that shares `data`'s memory and joins a Module when assigned to it."""

    def __new__(cls, data: Tensor | None = None, requires_grad: bool = True) -> Parameter:
        if data is None:
            data = _C.empty(0)
        elif not isinstance(data, Tensor):
            raise TypeError(
                f"Parameter: data must be a Tensor, not {type(data).__name__}; "
                "convert it with quickgrad.tensor(data)"
            )
        return Tensor._make_subclass(cls, data, requires_grad)

    def __deepcopy__(self, memo: dict[int, Any]) -> Parameter:
        # A copied model starts without gradients, as in PyTorch.
        twin = super().__deepcopy__(memo)
        twin.grad = None
        return twin

    def __repr__(self) -> str:
        return f"Parameter containing:\n{super().__repr__()}"
