"""The base class of every layer and model."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator, Mapping
from types import MethodType
from typing import Any, TypeVar

from quickgrad import _C
from quickgrad._tensor import Tensor
from quickgrad.autograd import no_grad
from quickgrad.cuda import gpu_named
from quickgrad.nn.modules._hooks import Hook, RemovableHandle, call_with_hooks
from quickgrad.nn.modules._loading import IncompatibleKeys, load_state
from quickgrad.nn.modules._registry import Registry
from quickgrad.nn.parameter import Parameter

_Self = TypeVar("_Self", bound="Module")

_REGISTRIES = ("_parameters", "_buffers", "_modules")
_OTHER_CONTAINERS = ("_non_persistent_buffers", "_forward_pre_hooks", "_forward_hooks")


class _method_chooser(property):
    """A property that stands in for a method, by returning the callable to run.

    The caller's arguments then go straight to that callable, which takes a third less time than
    passing them on as *args and **kwargs.
    """

    def __call__(self, instance: Any, /, *args: Any, **kwargs: Any) -> Any:
        # Keeps the unbound spelling, Module.__call__(layer, x), working.
        return self.__get__(instance)(*args, **kwargs)


class Module:
    """Base class for networks: assign layers and parameters in `__init__`, and write `forward`.

    Parameters, buffers and children are ordinary instance attributes, so reading one costs no
    Python call. The three registries list them by kind, and keep the attributes in step.
    """

    training: bool
    _parameters: dict[str, Any]
    _buffers: dict[str, Any]
    _modules: dict[str, Any]
    # Names that a state dict may lack even when loaded strictly.
    _optional_state: tuple[str, ...] = ()

    def __init__(self) -> None:
        for registry_name in _REGISTRIES:
            object.__setattr__(self, registry_name, Registry(self))
        self.training = True
        self._non_persistent_buffers: set[str] = set()
        self._forward_pre_hooks: list[Hook] = []
        self._forward_hooks: list[Hook] = []
        self._update_is_intercepted()

    # Calling

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """The module's computation. Call the module itself, so that its hooks run too."""
        raise NotImplementedError(f"{type(self).__name__} does not define a forward method")

    @_method_chooser
    def __call__(self) -> Callable[..., Any]:
        return MethodType(call_with_hooks, self) if self._is_intercepted else self.forward

    def _update_is_intercepted(self) -> None:
        """Record whether calling the module does more than run `forward`."""
        has_hooks = bool(self._forward_pre_hooks or self._forward_hooks)
        self._is_intercepted = has_hooks or type(self).__call__ is not Module.__call__

    def register_forward_pre_hook(
        self, hook: Callable[..., Any], *, prepend: bool = False, with_kwargs: bool = False
    ) -> RemovableHandle:
        """Call `hook(module, args)` before each forward. What it returns replaces the input."""
        return self._add_hook(self._forward_pre_hooks, Hook(hook, with_kwargs), prepend)

    def register_forward_hook(
        self,
        hook: Callable[..., Any],
        *,
        prepend: bool = False,
        with_kwargs: bool = False,
        always_call: bool = False,
    ) -> RemovableHandle:
        """Call `hook(module, args, output)` after each forward. It may return a new output."""
        return self._add_hook(self._forward_hooks, Hook(hook, with_kwargs, always_call), prepend)

    def _add_hook(self, hooks: list[Hook], hook: Hook, prepend: bool) -> RemovableHandle:
        hooks.insert(0 if prepend else len(hooks), hook)
        self._update_is_intercepted()
        return RemovableHandle(self, hooks, hook)

    # Registering members

    def register_parameter(self, name: str, param: Parameter | None) -> None:
        """Add a parameter. None reserves the name."""
        self._check_name_is_free(name, "_parameters")
        self._check_member(name, param, Parameter)
        self._store(self._parameters, name, param)

    def register_buffer(self, name: str, tensor: Tensor | None, persistent: bool = True) -> None:
        """Add a tensor that is not trained. If `persistent`, it is part of the state dict."""
        self._check_name_is_free(name, "_buffers")
        self._check_member(name, tensor, Tensor)
        self._store(self._buffers, name, tensor)
        if persistent:
            self._non_persistent_buffers.discard(name)
        else:
            self._non_persistent_buffers.add(name)

    def add_module(self, name: str, module: Module | None) -> None:
        """Add a child module."""
        self._check_name_is_free(name, "_modules")
        self._check_member(name, module, Module)
        self._store(self._modules, name, module)

    register_module = add_module

    def __setattr__(self, name: str, value: Any) -> None:
        if isinstance(value, Parameter):
            self._check_name(name)
            self._store(self._parameters, name, value)
        elif name in getattr(self, "_parameters", ()):
            self.register_parameter(name, value)
        elif isinstance(value, Module):
            self._check_name(name)
            self._store(self._modules, name, value)
        elif name in getattr(self, "_modules", ()):
            self.add_module(name, value)
        elif name in getattr(self, "_buffers", ()):
            self.register_buffer(name, value, name not in self._non_persistent_buffers)
        elif name in _REGISTRIES:
            for old_name in list(getattr(self, name, ())):
                if old_name not in value:
                    delattr(self, old_name)
            object.__setattr__(self, name, registry := Registry(self))
            registry.update(value)
        else:
            object.__setattr__(self, name, value)

    def __delattr__(self, name: str) -> None:
        if any(name in getattr(self, registry_name) for registry_name in _REGISTRIES):
            self._unregister(name)
        else:
            object.__delattr__(self, name)

    def _store(self, registry: dict[str, Any], name: str, member: Any) -> None:
        if name not in registry:
            self._unregister(name)
        registry[name] = member

    def _unregister(self, name: str) -> None:
        for registry in (self._parameters, self._buffers, self._modules):
            registry.pop(name, None)
        self._non_persistent_buffers.discard(name)

    def _check_name(self, name: str) -> None:
        owner = type(self).__name__
        if not hasattr(self, "_modules"):
            raise AttributeError(f"{owner}: call super().__init__() before adding {name!r}")
        if not isinstance(name, str):
            raise TypeError(f"{owner}: a member's name must be a str, not {type(name).__name__}")
        if not name or "." in name:
            raise KeyError(f"{owner}: a member's name cannot be empty or hold a dot, got {name!r}")
        if hasattr(getattr(type(self), name, None), "__get__"):
            raise KeyError(f"{owner}: {name!r} is a method or property; choose another name")

    def _check_name_is_free(self, name: str, registry_name: str) -> None:
        self._check_name(name)
        if hasattr(self, name) and name not in getattr(self, registry_name):
            raise KeyError(f"{type(self).__name__}: attribute {name!r} already exists")

    def _check_member(self, name: str, member: Any, kind: type) -> None:
        if member is not None and not isinstance(member, kind):
            given = f"the class {member.__name__}" if isinstance(member, type) else type(member)
            raise TypeError(
                f"{type(self).__name__}: {name!r} must be a {kind.__name__} or None, not {given}"
            )

    def __setstate__(self, state: dict[str, Any]) -> None:
        for name, value in state.items():
            object.__setattr__(self, name, Registry(self, value) if name in _REGISTRIES else value)

    def __copy__(self: _Self) -> _Self:
        # Shared containers would fall out of step with one of the two modules.
        twin = object.__new__(type(self))
        twin.__setstate__(
            vars(self) | {name: getattr(self, name).copy() for name in _OTHER_CONTAINERS}
        )
        return twin

    # Walking the tree

    def named_children(self) -> Iterator[tuple[str, Module]]:
        """Yield the name and module of each distinct direct child."""
        return _distinct(_present(self._modules))

    def children(self) -> Iterator[Module]:
        """Yield each distinct direct child."""
        return (child for _, child in self.named_children())

    def named_modules(
        self, memo: set[Module] | None = None, prefix: str = "", remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Module]]:
        """Yield the dotted path and module of this module and all below it, parents first."""
        memo = set() if memo is None else memo
        if self in memo:
            return
        if remove_duplicate:
            memo.add(self)
        yield prefix, self
        for name, child in _present(self._modules):
            yield from child.named_modules(memo, _join(prefix, name), remove_duplicate)

    def modules(self, remove_duplicate: bool = True) -> Iterator[Module]:
        """Yield this module and all below it, parents first."""
        return (module for _, module in self.named_modules(remove_duplicate=remove_duplicate))

    def named_parameters(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Parameter]]:
        """Yield each parameter with its dotted name."""
        return self._named_tensors("_parameters", prefix, recurse, remove_duplicate)

    def parameters(self, recurse: bool = True) -> Iterator[Parameter]:
        """Yield each distinct parameter, in the order of `named_parameters`."""
        found: dict[int, Parameter] = {}
        self._collect_parameters(found, set(), recurse)
        yield from found.values()

    def _collect_parameters(
        self, found: dict[int, Parameter], visited: set[int], recurse: bool
    ) -> None:
        # Training loops ask on every step (zero_grad, clipping), so this walk builds no names.
        for parameter in self._parameters.values():
            if parameter is not None:
                found[id(parameter)] = parameter
        if recurse and self._modules:
            visited.add(id(self))
            for child in self._modules.values():
                if child is not None and id(child) not in visited:
                    child._collect_parameters(found, visited, recurse)

    def named_buffers(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Tensor]]:
        """Yield each buffer with its dotted name."""
        return self._named_tensors("_buffers", prefix, recurse, remove_duplicate)

    def buffers(self, recurse: bool = True) -> Iterator[Tensor]:
        """Yield each distinct buffer."""
        return (buffer for _, buffer in self.named_buffers(recurse=recurse))

    def _named_tensors(
        self, registry_name: str, prefix: str, recurse: bool, remove_duplicate: bool
    ) -> Iterator[tuple[str, Any]]:
        owners = self.named_modules(None, prefix, remove_duplicate) if recurse else [(prefix, self)]
        named = (
            (_join(path, name), tensor)
            for path, owner in owners
            for name, tensor in _present(getattr(owner, registry_name))
        )
        return _distinct(named) if remove_duplicate else named

    def get_submodule(self, target: str) -> Module:
        """Return the module at a dotted path such as "body.0"."""
        return self._look_up(target, "submodule", self.named_modules(remove_duplicate=False))

    def get_parameter(self, target: str) -> Parameter:
        """Return the parameter at a dotted path such as "body.0.weight"."""
        return self._look_up(target, "parameter", self.named_parameters(remove_duplicate=False))

    def get_buffer(self, target: str) -> Tensor:
        """Return the buffer at a dotted path such as "body.1.running_mean"."""
        return self._look_up(target, "buffer", self.named_buffers(remove_duplicate=False))

    def _look_up(self, target: str, kind: str, named: Iterable[tuple[str, Any]]) -> Any:
        for name, member in named:
            if name == target:
                return member
        raise AttributeError(f"{type(self).__name__} has no {kind} {target!r}")

    def apply(self: _Self, fn: Callable[[Module], Any]) -> _Self:
        """Call `fn` on every module of the tree, children first."""
        for child in self.children():
            child.apply(fn)
        fn(self)
        return self

    # Training

    def train(self: _Self, mode: bool = True) -> _Self:
        """Put the whole tree in training mode, or in evaluation mode if `mode` is False."""
        if not isinstance(mode, bool):
            raise ValueError(f"train: mode must be True or False, not {mode!r}")
        self.training = mode
        for child in self.children():
            child.train(mode)
        return self

    def eval(self: _Self) -> _Self:
        """Put the whole tree in evaluation mode."""
        return self.train(False)

    def requires_grad_(self: _Self, requires_grad: bool = True) -> _Self:
        """Unfreeze every parameter, or freeze them if `requires_grad` is False."""
        for parameter in self.parameters():
            parameter.requires_grad_(requires_grad)
        return self

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Drop every parameter's gradient, or fill it with zeros if `set_to_none` is False."""
        _C.clear_grads(list(self.parameters()), set_to_none)

    # State

    def state_dict(
        self,
        *,
        destination: dict[str, Any] | None = None,
        prefix: str = "",
        keep_vars: bool = False,
    ) -> dict[str, Any]:
        """Map dotted names to parameters and persistent buffers. The tensors share their memory."""
        state = OrderedDict() if destination is None else destination
        for name, tensor in self._own_state():
            state[prefix + name] = tensor if keep_vars else tensor.detach()
        for name, child in _present(self._modules):
            child.state_dict(destination=state, prefix=f"{prefix}{name}.", keep_vars=keep_vars)
        return state

    def load_state_dict(
        self, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False
    ) -> IncompatibleKeys:
        """Copy in the given tensors, or adopt them if `assign`. A failed load changes nothing."""
        return load_state(self, state_dict, strict, assign)

    def _own_state(self) -> Iterator[tuple[str, Tensor]]:
        yield from _present(self._parameters)
        for name, buffer in _present(self._buffers):
            if name not in self._non_persistent_buffers:
                yield name, buffer

    # Conversion

    def to(self: _Self, *args: Any, **kwargs: Any) -> _Self:
        """Convert in place, as `Tensor.to` would. Only floating-point tensors change dtype."""
        probe = _C.empty(0).to(*args, **kwargs)
        if not probe.dtype.is_floating_point:
            raise TypeError(f"to: a module needs a floating-point dtype, not {probe.dtype}")

        def convert(tensor: Tensor) -> Tensor:
            if tensor.dtype.is_floating_point:
                return tensor.to(*args, **kwargs)
            return tensor.to(probe.device)

        with no_grad():
            for parameter in self.parameters():
                _convert_parameter(parameter, convert)
            for module in self.modules():
                for name, buffer in _present(module._buffers):
                    module._store(module._buffers, name, convert(buffer))
        return self

    def float(self: _Self) -> _Self:
        """Convert floating-point parameters and buffers to float32."""
        return self.to(_C.float32)

    def double(self: _Self) -> _Self:
        """Convert floating-point parameters and buffers to float64."""
        return self.to(_C.float64)

    def cpu(self: _Self) -> _Self:
        """Move parameters and buffers to the CPU."""
        return self.to("cpu")

    def cuda(self: _Self, device: Any = None) -> _Self:
        """Move parameters and buffers to the GPU."""
        return self.to(gpu_named(device))

    # Printing

    def extra_repr(self) -> str:
        """The settings that `repr` shows between the parentheses."""
        return ""

    def _child_reprs(self) -> list[str]:
        return [f"({name}): {child!r}" for name, child in self._modules.items()]

    def __repr__(self) -> str:
        settings = self.extra_repr()
        children = self._child_reprs()
        if not children and "\n" not in settings:
            return f"{type(self).__name__}({settings})"
        body = "\n".join([settings, *children] if settings else children).replace("\n", "\n  ")
        return f"{type(self).__name__}(\n  {body}\n)"


def _join(path: str, name: str) -> str:
    return f"{path}.{name}" if path else name


def _present(registry: dict[str, Any]) -> list[tuple[str, Any]]:
    return [(name, member) for name, member in registry.items() if member is not None]


def _distinct(named: Iterable[tuple[str, Any]]) -> Iterator[tuple[str, Any]]:
    seen = set()
    for name, member in named:
        if id(member) not in seen:
            seen.add(id(member))
            yield name, member


def _convert_parameter(parameter: Parameter, convert: Callable[[Tensor], Tensor]) -> None:
    # The Parameter object stays, so that optimizers and tied layers still refer to it.
    data = convert(parameter)
    if data is parameter:
        return
    grad, parameter.grad = parameter.grad, None
    parameter.data = data
    if grad is not None:
        parameter.grad = convert(grad)
