"""Turns recording on and off for the current thread, in a `with` block or as a decorator."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any

from quickgrad import _C

if TYPE_CHECKING:
    from collections.abc import Callable, Generator

_GENERATOR_FLAG = 0x20  # inspect.CO_GENERATOR, without the slow import


class _GradMode:
    def __init__(self, mode: bool) -> None:
        self._mode = mode
        self._outer_modes: list[bool] = []

    def __enter__(self) -> None:
        self._outer_modes.append(_C.is_grad_enabled())
        _C.set_grad_enabled(self._mode)

    def __exit__(self, *exception: object) -> None:
        _C.set_grad_enabled(self._outer_modes.pop())

    def __call__(self, function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*args: Any, **kwargs: Any) -> Any:
            with _GradMode(self._mode):
                return function(*args, **kwargs)

        def generate(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
            # The mode holds while the generator's body runs, and not while it is suspended.
            generator = function(*args, **kwargs)
            resume, value = generator.send, None
            while True:
                try:
                    with _GradMode(self._mode):
                        item = resume(value)
                except StopIteration as stop:
                    return stop.value
                try:
                    resume, value = generator.send, (yield item)
                except BaseException as error:
                    resume, value = generator.throw, error

        flags = getattr(getattr(function, "__code__", None), "co_flags", 0)
        return functools.wraps(function)(generate if flags & _GENERATOR_FLAG else call)


class _FixedGradMode(_GradMode):
    mode: bool

    def __new__(cls, function: Callable[..., Any] | None = None) -> Any:
        return super().__new__(cls) if function is None else cls()(function)

    def __init__(self, function: None = None) -> None:
        super().__init__(self.mode)


class no_grad(_FixedGradMode):
    """Ops are not recorded: for evaluation, and for changing parameters in place."""

    mode = False


class enable_grad(_FixedGradMode):
    """Ops are recorded, even inside `no_grad`."""

    mode = True


class set_grad_enabled(_GradMode):
    """Sets the mode at once; a `with` block restores the earlier one when it ends."""

    def __init__(self, mode: bool) -> None:
        super().__init__(mode)
        super().__enter__()

    def __enter__(self) -> None:
        if self._outer_modes:
            _C.set_grad_enabled(self._mode)
        else:
            super().__enter__()

    def __call__(self, function: Callable[..., Any]) -> Callable[..., Any]:
        self.__exit__()
        return super().__call__(function)
