"""The Tensor class: the native methods, and the cold ones that are simpler in Python."""

from __future__ import annotations

import builtins
from typing import TYPE_CHECKING, Any, TypeVar

from quickgrad import _C
from quickgrad._ops import elementwise, products, random, reduction
from quickgrad._ops import shape as shapes
from quickgrad._ops.errors import composite
from quickgrad.cuda import gpu_named

if TYPE_CHECKING:
    from collections.abc import Iterator

    import numpy as np

_T = TypeVar("_T", bound="Tensor")


class Size(tuple[int, ...]):
    """A tensor's shape."""

    __slots__ = ()

    def numel(self) -> int:
        """The number of elements in a tensor of this shape."""
        count = 1
        for size in self:
            count *= size
        return count

    def __getitem__(self, key: Any) -> Any:
        item = tuple.__getitem__(self, key)
        return Size(item) if key.__class__ is slice else item

    def __add__(self, other: Any) -> Size:
        return Size(tuple.__add__(self, other))

    def __repr__(self) -> str:
        return f"quickgrad.Size({list(self)})"


class Tensor(_C.TensorBase):
    """An array of numbers that can record how it was computed.

    `Tensor(data)` copies the data as float32, and `Tensor(2, 3)` is uninitialised.
    """

    # Makes NumPy leave `array * tensor` to the tensor.
    __array_priority__ = 1000

    clamp = clip = elementwise.clamp
    clamp_ = clip_ = elementwise.clamp_
    masked_fill = elementwise.masked_fill
    masked_fill_ = elementwise.masked_fill_
    logical_not = elementwise.logical_not
    bitwise_not = __invert__ = elementwise.bitwise_not
    logical_not_ = elementwise.logical_not_
    bitwise_not_ = elementwise.bitwise_not_
    isnan = elementwise.isnan
    isinf = elementwise.isinf
    isfinite = elementwise.isfinite
    isclose = elementwise.isclose
    allclose = elementwise.allclose
    equal = elementwise.equal

    mm = products.mm
    bmm = products.bmm
    mv = products.mv
    dot = products.dot

    bernoulli = random.bernoulli
    bernoulli_ = random.bernoulli_

    max = reduction.max
    min = reduction.min
    var = reduction.var
    std = reduction.std
    norm = reduction.norm
    logsumexp = reduction.logsumexp

    split = shapes.split
    chunk = shapes.chunk
    unbind = shapes.unbind
    nonzero = shapes.nonzero

    def __new__(cls: type[_T], *data: Any) -> _T:
        if len(data) == 1 and isinstance(data[0], Tensor) and cls is Tensor:
            return data[0].float().view(data[0].shape)  # type: ignore[return-value]
        if len(data) == 1 and hasattr(data[0], "__len__") and not isinstance(data[0], Size):
            return _C.make_subclass(cls, _C.tensor(data[0], dtype=_C.float32), False)
        return _C.make_subclass(cls, _C.empty(*(data or (0,))), False)

    @staticmethod
    def _make_subclass(cls: type[_T], data: Tensor, requires_grad: builtins.bool = False) -> _T:
        return _C.make_subclass(cls, data, requires_grad)

    def backward(
        self,
        gradient: Tensor | None = None,
        retain_graph: builtins.bool | None = None,
        create_graph: builtins.bool = False,
        inputs: Any = None,
    ) -> None:
        """Adds this tensor's gradient to `.grad` of the leaves that it was computed from."""
        if gradient is None and inputs is None and not (retain_graph or create_graph):
            return self._backward()
        from quickgrad.autograd import backward

        backward(self, gradient, retain_graph, create_graph, inputs=inputs)

    def to(
        self,
        *targets: Any,
        device: Any = None,
        dtype: _C.dtype | None = None,
        non_blocking: builtins.bool = False,
        copy: builtins.bool = False,
    ) -> Tensor:
        """This tensor with another dtype or device: given as such, or as a tensor to match."""
        flags = []
        for target in targets:
            if isinstance(target, builtins.bool):
                flags.append(target)
            elif isinstance(target, Tensor):
                device, dtype = target.device, target.dtype
            elif isinstance(target, (_C.dtype, type)):
                dtype = target  # type: ignore[assignment]
            else:
                device = target
        result = self if device is None else self._to_device(device)
        result = result if dtype is None else result._to_dtype(dtype)
        return self.clone() if result is self and (copy or flags[1:] == [True]) else result

    def where(self, condition: Tensor, other: builtins.float | Tensor) -> Tensor:
        return _C.select_by(condition, self, other)

    def cpu(self) -> Tensor:
        return self._to_device("cpu")

    def cuda(self, device: Any = None, non_blocking: builtins.bool = False) -> Tensor:
        return self._to_device(gpu_named(device))

    def type_as(self, other: Tensor) -> Tensor:
        return self.to(other)

    def float(self) -> Tensor:
        return self._to_dtype(_C.float32)

    def double(self) -> Tensor:
        return self._to_dtype(_C.float64)

    def long(self) -> Tensor:
        return self._to_dtype(_C.int64)

    def int(self) -> Tensor:
        return self._to_dtype(_C.int32)

    def byte(self) -> Tensor:
        return self._to_dtype(_C.uint8)

    def bool(self) -> Tensor:
        return self._to_dtype(_C.bool)

    def element_size(self) -> builtins.int:
        return self.dtype.itemsize

    def nelement(self) -> builtins.int:
        return self.numel()

    @composite
    def view_as(self, other: Tensor) -> Tensor:
        return self.view(other.shape)

    @composite
    def reshape_as(self, other: Tensor) -> Tensor:
        return self.reshape(other.shape)

    @composite
    def expand_as(self, other: Tensor) -> Tensor:
        return self.expand(other.shape)

    @property
    def T(self) -> Tensor:
        """A view with the dimensions reversed."""
        return self.permute(range(self.ndim)[::-1])

    @property
    def mT(self) -> Tensor:
        """A view with the last two dimensions swapped."""
        return self.transpose(-2, -1)

    def __pos__(self) -> Tensor:
        return self

    def __bool__(self) -> builtins.bool:
        if self.numel() != 1:
            raise RuntimeError(
                f"bool: the truth of a tensor of shape {tuple(self.shape)} is ambiguous; "
                "use any() or all()"
            )
        return builtins.bool(self.item())

    def __float__(self) -> builtins.float:
        return builtins.float(self.item())

    def __int__(self) -> builtins.int:
        return builtins.int(self.item())

    def __index__(self) -> builtins.int:
        if self.is_floating_point() or self.numel() != 1:
            raise TypeError(
                "index: only an integer tensor with one element is an index, "
                f"got {self.dtype.name} of shape {tuple(self.shape)}"
            )
        return builtins.int(self.item())

    def __iter__(self) -> Iterator[Tensor]:
        return map(self.__getitem__, range(len(self)))

    def __contains__(self, value: Any) -> builtins.bool:
        return builtins.bool(self.eq(value).any())

    def __format__(self, spec: str) -> str:
        return format(self.item(), spec) if self.ndim == 0 else object.__format__(self, spec)

    def __repr__(self) -> str:
        from quickgrad._printing import format_tensor

        return format_tensor(self)

    def __array__(self, dtype: Any = None, copy: builtins.bool | None = None) -> np.ndarray:
        array = self.numpy()
        converted = array.astype(dtype or array.dtype, copy=builtins.bool(copy))
        if copy is False and converted is not array:
            raise ValueError(f"numpy: converting {self.dtype.name} to {dtype} needs a copy")
        return converted

    def __array_wrap__(self, array: np.ndarray, *_: Any) -> Any:
        return _C.tensor(array) if array.dtype.name in _DTYPE_NAMES else array

    def __deepcopy__(self: _T, memo: dict[builtins.int, Any]) -> _T:
        import copy

        if not self.is_leaf:
            raise RuntimeError("deepcopy: only leaf tensors can be copied; detach() it first")
        # Tensors that share memory are copied to tensors that share memory.
        storage = self._storage_view()
        key: Any = ("storage", storage.data_ptr(), storage.numel(), self.dtype)
        if key not in memo:
            memo[key] = storage.clone()
        data = memo[key].as_strided(self.shape, self.stride(), self.storage_offset())
        result = _C.make_subclass(type(self), data, self.requires_grad)
        memo[id(self)] = result
        result.grad = copy.deepcopy(self.grad, memo)
        vars(result).update(copy.deepcopy(vars(self), memo))
        return result

    def __copy__(self: _T) -> _T:
        result = _C.make_subclass(type(self), self, self.requires_grad)
        vars(result).update(vars(self))
        return result

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        values = self.numpy(force=True)
        return _unpickle, (type(self), values, self.device, self.requires_grad), vars(self) or None


_DTYPE_NAMES = ("bool", "uint8", "int32", "int64", "float32", "float64")


def _unpickle(cls: type[_T], values: np.ndarray, device: _C.device, requires_grad: bool) -> _T:
    return _C.make_subclass(cls, _C.tensor(values, device=device), requires_grad)


def is_tensor(obj: object) -> bool:
    """Whether `obj` is a tensor."""
    return isinstance(obj, Tensor)


_C.set_result_types(Tensor, Size)
