"""Seeding, and random constructors beyond `rand` and `randn`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from quickgrad import _C
from quickgrad._C import Generator, default_generator
from quickgrad._ops.errors import composite

if TYPE_CHECKING:
    from quickgrad._tensor import Tensor


def manual_seed(seed: int) -> Generator:
    """Seeds the default generator, and returns it."""
    return default_generator.manual_seed(seed)


def seed() -> int:
    """Seeds the default generator from the system, and returns the seed."""
    return default_generator.seed()


def initial_seed() -> int:
    """The default generator's seed."""
    return default_generator.initial_seed()


def get_rng_state() -> Tensor:
    """The default generator's state, as bytes."""
    return default_generator.get_state()


def set_rng_state(new_state: Tensor) -> None:
    """Restores a state from `get_rng_state`."""
    default_generator.set_state(new_state)


@composite
def randint(
    low: int = 0,
    high: Any = None,
    size: Any = None,
    *,
    generator: Generator | None = None,
    dtype: _C.dtype | None = None,
    device: Any = None,
    requires_grad: bool = False,
) -> Tensor:
    """Integers in [low, high), as `randint(high, size)` or `randint(low, high, size)`."""
    if size is None:
        low, high, size = 0, low, high
    elif high is None:
        low, high = 0, low
    if not isinstance(size, (tuple, list)):
        raise TypeError(f"randint: size must be a tuple of integers, got {size!r}")
    result = _C.empty(size, dtype=dtype or _C.int64, device=device)
    return _C.fill_integers(result, low, high, generator).requires_grad_(requires_grad)


@composite
def randint_like(input: Tensor, low: int = 0, high: int | None = None, **options: Any) -> Tensor:
    """As `randint`, with the shape, dtype and device of `input`."""
    options = {"dtype": input.dtype, "device": input.device, **options}
    return randint(low, high, input.shape, **options)


@composite
def randperm(
    n: int, *, generator: Generator | None = None, dtype: _C.dtype | None = None, device: Any = None
) -> Tensor:
    """The integers below `n` in random order."""
    if dtype is not None and n > 0:
        _C.full((), n - 1, dtype=dtype)  # refuses a dtype that is too narrow
    return _C.permutation(n, generator).to(device=device, dtype=dtype)


@composite
def normal(
    mean: float | Tensor = 0.0,
    std: float | Tensor = 1.0,
    size: Any = None,
    *,
    generator: Generator | None = None,
    requires_grad: bool = False,
    **options: Any,
) -> Tensor:
    """Normal random numbers, in the shape `size` or else that of the tensors given."""
    if not isinstance(mean, _C.TensorBase) and not isinstance(std, _C.TensorBase):
        result = _C.empty(size, **options).normal_(mean, std, generator=generator)
        return result.requires_grad_(requires_grad)
    if size is not None or options:
        raise TypeError("normal: a tensor mean or std sets the size, dtype and device")
    if not _C.tensor(std).ge(0).all():
        raise RuntimeError("normal: std must not be negative")
    result = _C.add(mean, std).detach().normal_(generator=generator)
    return result.mul_(std).add_(mean).detach().requires_grad_(requires_grad)


def _draw_bernoulli(like: Tensor, p: float | Tensor, generator: Generator | None) -> Tensor:
    chances = _C.tensor(p, dtype=_C.float64)
    valid = chances.ge(0) & chances.le(1)
    if not valid.all():
        raise RuntimeError(f"bernoulli: p must be between 0 and 1, got {chances[~valid][0].item()}")
    return _C.rand(like.shape, dtype=_C.float64, device=like.device, generator=generator).lt(p)


@composite
def bernoulli(
    input: Tensor, p: float | None = None, *, generator: Generator | None = None
) -> Tensor:
    """Ones with the probabilities in `input`, or with `p`, and zeros otherwise."""
    return _draw_bernoulli(input, input if p is None else p, generator).to(input.dtype)


@composite
def bernoulli_(
    input: Tensor, p: float | Tensor = 0.5, *, generator: Generator | None = None
) -> Tensor:
    """Fills `input` with ones at probability `p`, and zeros otherwise."""
    return input.copy_(_draw_bernoulli(input, p, generator))
