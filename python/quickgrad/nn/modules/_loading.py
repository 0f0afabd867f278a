"""Loading a state dict into a module: all of it, or none."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from quickgrad._tensor import Tensor
from quickgrad.autograd import no_grad
from quickgrad.nn.parameter import Parameter

if TYPE_CHECKING:
    from quickgrad.nn.modules.module import Module


class IncompatibleKeys(NamedTuple):
    """The keys that a state dict lacked, and those that the module had no place for."""

    missing_keys: list[str]
    unexpected_keys: list[str]

    def __repr__(self) -> str:
        if not self.missing_keys and not self.unexpected_keys:
            return "<All keys matched successfully>"
        return (
            f"IncompatibleKeys(missing_keys={self.missing_keys}, "
            f"unexpected_keys={self.unexpected_keys})"
        )


class _Slot(NamedTuple):
    owner: Module
    name: str
    tensor: Tensor


def load_state(
    module: Module, state: Mapping[str, Any], strict: bool, assign: bool
) -> IncompatibleKeys:
    """Check every entry of `state` against `module`, and only then write them."""
    if not isinstance(state, Mapping):
        raise TypeError(f"load_state_dict: expected a mapping, not {type(state).__name__}")
    slots = {
        f"{path}.{name}" if path else name: _Slot(owner, name, tensor)
        for path, owner in module.named_modules(remove_duplicate=False)
        for name, tensor in owner._own_state()
    }
    missing = [
        key
        for key, slot in slots.items()
        if key not in state and slot.name not in slot.owner._optional_state
    ]
    unexpected = [key for key in state if key not in slots]
    matched = {key: slot for key, slot in slots.items() if key in state}

    problems = []
    if strict and missing:
        problems.append(f"Missing keys: {', '.join(map(repr, missing))}")
    if strict and unexpected:
        problems.append(f"Unexpected keys: {', '.join(map(repr, unexpected))}")
    for key, slot in matched.items():
        if problem := _find_mismatch(key, state[key], slot.tensor):
            problems.append(problem)
    if problems:
        heading = f"load_state_dict: nothing was loaded into {type(module).__name__}"
        raise RuntimeError("\n  ".join([heading, *problems]))

    write_all = _assign_all if assign else _copy_all
    write_all([(slot, state[key]) for key, slot in matched.items()])
    return IncompatibleKeys(missing, unexpected)


def _find_mismatch(key: str, value: Any, target: Tensor) -> str | None:
    if not isinstance(value, Tensor):
        return f"{key!r} must be a quickgrad Tensor, not {type(value)}"
    if value.shape != target.shape:
        return (
            f"size mismatch for {key}: the state dict has {tuple(value.shape)}, "
            f"the model {tuple(target.shape)}"
        )
    return None


def _copy_all(updates: list[tuple[_Slot, Tensor]]) -> None:
    # A copy can still fail (a read-only target, Ctrl-C), so keep what it takes to undo the others.
    overwritten = []
    with no_grad():
        try:
            for slot, value in updates:
                previous = slot.tensor.clone()
                slot.tensor.copy_(value)
                overwritten.append((slot.tensor, previous))
        except BaseException:
            for tensor, previous in reversed(overwritten):
                tensor.copy_(previous)
            raise


def _assign_all(updates: list[tuple[_Slot, Tensor]]) -> None:
    # Wrapping can fail (integers cannot require gradients), so it comes before any assignment.
    replacements = [(slot, _in_role_of(slot, value)) for slot, value in updates]
    for slot, replacement in replacements:
        setattr(slot.owner, slot.name, replacement)


def _in_role_of(slot: _Slot, value: Tensor) -> Tensor:
    if slot.name in slot.owner._parameters:
        return Parameter(value, slot.tensor.requires_grad)
    return value.detach()
