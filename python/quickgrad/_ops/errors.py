"""Makes a composition behave like a native op: errors name it, and NumPy's spellings work."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any, TypeVar, cast

if TYPE_CHECKING:
    from collections.abc import Callable

_Function = TypeVar("_Function", bound="Callable[..., Any]")
_NUMPY_SPELLINGS = (("axis", "dim"), ("keepdims", "keepdim"))


def composite(function: _Function) -> _Function:
    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        if kwargs:
            for numpy_name, name in _NUMPY_SPELLINGS:
                if numpy_name in kwargs and name not in kwargs:
                    kwargs[name] = kwargs.pop(numpy_name)
        try:
            return function(*args, **kwargs)
        except (RuntimeError, IndexError) as error:
            inner_op, _, cause = str(error).partition(": ")
            if inner_op.isidentifier():
                error.args = (f"{call.__name__}: {cause}",)
            raise
        except AttributeError as error:
            given = type(error.obj).__name__
            raise TypeError(f"{call.__name__}: got an unexpected {given} as an argument") from error

    return cast("_Function", call)
