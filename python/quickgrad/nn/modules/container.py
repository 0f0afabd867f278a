"""Modules that hold other modules."""

from __future__ import annotations

import operator
from collections import OrderedDict
from collections.abc import ItemsView, Iterable, Iterator, KeysView, Mapping, ValuesView
from itertools import count, groupby
from types import MethodType
from typing import Any, TypeVar

from quickgrad import _C
from quickgrad.nn.modules.activation import ReLU, Sigmoid, Tanh
from quickgrad.nn.modules.linear import Linear
from quickgrad.nn.modules.module import Module

_Self = TypeVar("_Self", bound="_ModuleSequence")

# Recognised by their `forward`, so that a hook, an override or a patch is never bypassed.
_LINEAR_FORWARD = Linear.forward
_FUSED: dict[Any, Any] = {
    ReLU.forward: _C.linear_relu,
    Sigmoid.forward: _C.linear_sigmoid,
    Tanh.forward: _C.linear_tanh,
}


class _ModuleSequence(Module):
    """The list behaviour of Sequential and ModuleList. Inserting and deleting renumber children."""

    def __len__(self) -> int:
        return len(self._modules)

    def __iter__(self) -> Iterator[Module]:
        return iter(self._modules.values())

    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            return self._slice(index)
        return self._modules[self._name_at(index)]

    def __setitem__(self, index: int, module: Module) -> None:
        self.add_module(self._name_at(index), module)

    def __delitem__(self, index: int | slice) -> None:
        if not isinstance(index, slice):
            self._name_at(index)
        modules = list(self)
        del modules[index]
        self._renumber(modules)

    def __iadd__(self: _Self, modules: Iterable[Module]) -> _Self:
        return self.extend(modules)

    def append(self: _Self, module: Module) -> _Self:
        """Add a module at the end."""
        # A slice keeps its children's names, so the next number may be taken already.
        name = next(name for name in map(str, count(len(self))) if name not in self._modules)
        self.add_module(name, module)
        return self

    def extend(self: _Self, modules: Iterable[Module]) -> _Self:
        """Add several modules at the end."""
        additions = list(modules)
        for position, module in enumerate(additions, len(self)):
            self._check_member(str(position), module, Module)
        for module in additions:
            self.append(module)
        return self

    def insert(self: _Self, index: int, module: Module) -> _Self:
        """Add a module before position `index`."""
        self._check_member(str(index), module, Module)
        if index != len(self):
            self._name_at(index)
        modules = list(self)
        modules.insert(index, module)
        self._renumber(modules)
        return self

    def pop(self, key: int | slice) -> Any:
        """Remove and return the module or modules at `key`."""
        removed = self[key]
        del self[key]
        return removed

    def _slice(self: _Self, index: slice) -> _Self:
        raise NotImplementedError

    def _name_at(self, index: int) -> str:
        """The name of the child at a position. Raises IndexError if there is none."""
        try:
            return list(self._modules)[operator.index(index)]
        except IndexError:
            raise IndexError(
                f"{type(self).__name__}: index {index} is out of range for {len(self)} modules"
            ) from None

    def _renumber(self, modules: list[Module]) -> None:
        for name in list(self._modules):
            delattr(self, name)
        self.extend(modules)


class Sequential(_ModuleSequence):
    """Runs its children in order. Takes them as arguments, or as one dict of names to modules."""

    def __init__(self, *args: Any) -> None:
        super().__init__()
        if len(args) == 1 and isinstance(args[0], Mapping):
            for name, module in args[0].items():
                self.add_module(name, module)
        else:
            self.extend(args)

    def forward(self, input: Any) -> Any:
        waiting = None  # a Linear that may share its kernel with the next module
        for module in self._modules.values():
            # Going straight to forward takes a third of the time of calling the module.
            run = module if module._is_intercepted else module.forward
            function = run.__func__ if run.__class__ is MethodType else None
            if waiting is not None:
                fused = _FUSED.get(function)
                input = (fused or _C.linear)(input, waiting.weight, waiting.bias)
                waiting = None
                if fused:
                    continue
            if function is _LINEAR_FORWARD:
                waiting = run.__self__
            else:
                input = run(input)
        return input if waiting is None else _C.linear(input, waiting.weight, waiting.bias)

    def __add__(self, other: Sequential) -> Sequential:
        if not isinstance(other, Sequential):
            return NotImplemented
        return Sequential(*self, *other)

    def _slice(self, index: slice) -> Sequential:
        return type(self)(OrderedDict(list(self._modules.items())[index]))


class ModuleList(_ModuleSequence):
    """A list whose modules are registered as children."""

    def __init__(self, modules: Iterable[Module] | None = None) -> None:
        super().__init__()
        if modules is not None:
            self.extend(modules)

    def __add__(self, other: Iterable[Module]) -> ModuleList:
        return ModuleList([*self, *other])

    def _slice(self, index: slice) -> ModuleList:
        return type(self)(list(self)[index])

    def _child_reprs(self) -> list[str]:
        lines = []
        first = 0
        for text, run in groupby(map(repr, self)):
            length = len(list(run))
            if length == 1:
                lines.append(f"({first}): {text}")
            else:
                lines.append(f"({first}-{first + length - 1}): {length} x {text}")
            first += length
        return lines


class ModuleDict(Module):
    """An ordered dict whose modules are registered as children."""

    def __init__(
        self, modules: Mapping[str, Module] | Iterable[tuple[str, Module]] | None = None
    ) -> None:
        super().__init__()
        if modules is not None:
            self.update(modules)

    def __len__(self) -> int:
        return len(self._modules)

    def __iter__(self) -> Iterator[str]:
        return iter(self._modules)

    def __contains__(self, key: str) -> bool:
        return key in self._modules

    def __getitem__(self, key: str) -> Module:
        return self._modules[key]

    def __setitem__(self, key: str, module: Module) -> None:
        self.add_module(key, module)

    def __delitem__(self, key: str) -> None:
        self.pop(key)

    def keys(self) -> KeysView[str]:
        """The children's names."""
        return self._modules.keys()

    def values(self) -> ValuesView[Module]:
        """The children."""
        return self._modules.values()

    def items(self) -> ItemsView[str, Module]:
        """The children with their names."""
        return self._modules.items()

    def update(self, modules: Mapping[str, Module] | Iterable[tuple[str, Module]]) -> None:
        """Add or replace children from a mapping, or from pairs of name and module."""
        for key, module in dict(modules).items():
            self[key] = module

    def pop(self, key: str) -> Module:
        """Remove and return the child called `key`."""
        module = self[key]
        delattr(self, key)
        return module

    def clear(self) -> None:
        """Remove every child."""
        for key in list(self):
            del self[key]
