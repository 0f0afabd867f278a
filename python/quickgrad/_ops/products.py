"""`matmul` under the names that fix the operands' dimensions."""

from __future__ import annotations

from typing import TYPE_CHECKING

from quickgrad import _C
from quickgrad._ops.errors import composite

if TYPE_CHECKING:
    from quickgrad._tensor import Tensor


def _product(op: str, a: Tensor, b: Tensor, dims: tuple[int, int]) -> Tensor:
    if not isinstance(a, _C.TensorBase) or not isinstance(b, _C.TensorBase):
        raise TypeError(f"{op}: expected tensors, got {type(a).__name__} and {type(b).__name__}")
    if (
        (a.ndim, b.ndim) != dims
        or a.size(-1) != b.size(-min(b.ndim, 2))
        or (dims[0] == 3 and a.size(0) != b.size(0))
    ):
        raise RuntimeError(
            f"{op}: expected matching tensors of {dims[0]} and {dims[1]} dimensions, "
            f"got shapes {tuple(a.shape)} and {tuple(b.shape)}"
        )
    return a.matmul(b)


@composite
def mm(input: Tensor, mat2: Tensor) -> Tensor:
    """The product of two matrices."""
    return _product("mm", input, mat2, (2, 2))


@composite
def bmm(input: Tensor, mat2: Tensor) -> Tensor:
    """The products of two batches of matrices."""
    return _product("bmm", input, mat2, (3, 3))


@composite
def mv(input: Tensor, vec: Tensor) -> Tensor:
    """The product of a matrix and a vector."""
    return _product("mv", input, vec, (2, 1))


@composite
def dot(input: Tensor, tensor: Tensor) -> Tensor:
    """The product of two vectors."""
    return _product("dot", input, tensor, (1, 1))
