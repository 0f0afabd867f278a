"""Forward hooks: their records, their handles and the call that runs them."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from quickgrad.nn.modules.module import Module


class Hook:
    """One registration of a function. Compared by identity, as a function may be added twice."""

    def __init__(
        self, function: Callable[..., Any], with_kwargs: bool, always_call: bool = False
    ) -> None:
        if not callable(function):
            raise TypeError(f"a hook must be callable, not {type(function).__name__}")
        self.function = function
        self.with_kwargs = with_kwargs
        self.always_call = always_call

    def __call__(self, module: Module, args: tuple, kwargs: dict[str, Any], *output: Any) -> Any:
        if self.with_kwargs:
            return self.function(module, args, kwargs, *output)
        return self.function(module, args, *output)


class RemovableHandle:
    """Takes a hook off its module, on `remove()` or at the end of a `with` block."""

    def __init__(self, module: Module, hooks: list[Hook], hook: Hook) -> None:
        self._module = module
        self._hooks = hooks
        self._hook = hook

    def remove(self) -> None:
        """Remove the hook, if it is still there."""
        if self._hook in self._hooks:
            self._hooks.remove(self._hook)
            self._module._update_is_intercepted()

    def __enter__(self) -> RemovableHandle:
        return self

    def __exit__(self, *exception: object) -> None:
        self.remove()


def call_with_hooks(module: Module, /, *args: Any, **kwargs: Any) -> Any:
    """Run the module's pre-hooks, its forward and its hooks."""
    output = None
    # Both loops work on copies, so that a hook may remove itself.
    pending = list(module._forward_hooks)
    try:
        for hook in list(module._forward_pre_hooks):
            args, kwargs = _run_pre_hook(hook, module, args, kwargs)
        output = module.forward(*args, **kwargs)
        pending = list(module._forward_hooks)
        while pending:
            replacement = pending.pop(0)(module, args, kwargs, output)
            if replacement is not None:
                output = replacement
    except Exception:
        for hook in pending:
            if hook.always_call:
                hook(module, args, kwargs, output)
        raise
    return output


def _run_pre_hook(
    hook: Hook, module: Module, args: tuple, kwargs: dict[str, Any]
) -> tuple[tuple, dict[str, Any]]:
    result = hook(module, args, kwargs)
    if result is None:
        return args, kwargs
    if not hook.with_kwargs:
        return (result if isinstance(result, tuple) else (result,)), kwargs
    if not (isinstance(result, tuple) and len(result) == 2):
        raise RuntimeError(
            "a forward pre-hook with with_kwargs=True must return None or (args, kwargs), "
            f"not {result!r}"
        )
    return result
