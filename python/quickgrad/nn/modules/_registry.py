"""The dicts in which a module lists its parameters, buffers and children."""

from __future__ import annotations

import weakref
from typing import Any


class Registry(dict[str, Any]):
    """Mirrors every change into the owner's attributes, which is where `forward` reads members.

    Model surgery often writes straight into `_modules` or `_parameters`.
    """

    __slots__ = ("_owner",)

    def __init__(self, owner: object, members: Any = ()) -> None:
        super().__init__(members)
        self._owner = weakref.ref(owner)

    def __setitem__(self, name: str, member: Any) -> None:
        super().__setitem__(name, member)
        if (owner := self._owner()) is not None:
            object.__setattr__(owner, name, member)

    def __delitem__(self, name: str) -> None:
        super().__delitem__(name)
        if (owner := self._owner()) is not None:
            object.__delattr__(owner, name)

    def pop(self, name: str, /, *default: Any) -> Any:
        if name not in self:
            return super().pop(name, *default)
        member = self[name]
        del self[name]
        return member

    def popitem(self) -> tuple[str, Any]:
        if not self:
            raise KeyError("popitem: there are no members")
        name = next(reversed(self))
        return name, self.pop(name)

    def clear(self) -> None:
        while self:
            self.popitem()

    def setdefault(self, name: str, member: Any = None, /) -> Any:
        if name not in self:
            self[name] = member
        return self[name]

    def update(self, *args: Any, **kwargs: Any) -> None:
        for name, member in dict(*args, **kwargs).items():
            self[name] = member

    def __reduce__(self) -> tuple[Any, ...]:
        # A copy is a plain dict until a module adopts it.
        return dict, (), None, None, iter(self.items())
