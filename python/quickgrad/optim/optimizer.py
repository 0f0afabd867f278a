"""The base class of optimizers: parameter groups and state."""

from __future__ import annotations

from collections import defaultdict
from typing import TYPE_CHECKING, Any

from quickgrad import _C
from quickgrad._tensor import Tensor

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable

    Params = Iterable[Tensor] | Iterable[dict[str, Any]] | Iterable[tuple[str, Tensor]]


def _restored(name: str, value: Any, parameter: Tensor) -> Any:
    """A private copy of a saved state entry, in the form that `parameter` needs."""
    if name == "step":
        return _C.tensor(float(value))
    if isinstance(value, Tensor):
        dtype = parameter.dtype if value.is_floating_point() else value.dtype
        return _C.tensor(value, dtype=dtype, device=parameter.device)
    import copy

    return copy.deepcopy(value)


class Optimizer:
    """Holds `param_groups`, whose options may be edited between steps, and `state` by parameter."""

    def __init__(self, params: Params, defaults: dict[str, Any]) -> None:
        if isinstance(params, Tensor):
            raise TypeError(
                f"{type(self).__name__}: params must be an iterable of tensors, got a tensor"
            )
        self.defaults = defaults
        self.state: defaultdict[Tensor, Any] = defaultdict(dict)
        self.param_groups: list[dict[str, Any]] = []
        groups: list[Any] = list(params)
        if not groups:
            raise ValueError(f"{type(self).__name__}: got an empty parameter list")
        for group in groups if isinstance(groups[0], dict) else [{"params": groups}]:
            self.add_param_group(group)

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        """Adds parameters with their own options. One that is listed twice is updated once."""
        op = type(self).__name__
        if not isinstance(param_group, dict):
            raise TypeError(f"{op}: a parameter group is a dict, got {type(param_group).__name__}")
        listed = param_group["params"]
        if isinstance(listed, set):
            raise TypeError(f"{op}: params must be ordered, and a set is not; use a list")
        names: dict[Tensor, str | None] = {}
        for entry in [listed] if isinstance(listed, Tensor) else listed:
            name, parameter = entry if isinstance(entry, tuple) else (None, entry)
            if not isinstance(parameter, Tensor):
                raise TypeError(
                    f"{op}: only tensors can be optimized, got {type(parameter).__name__}"
                )
            if not parameter.is_leaf:
                raise ValueError(
                    f"{op}: cannot optimize a non-leaf tensor; use detach().requires_grad_()"
                )
            names.setdefault(parameter, name)
        if any(p in names for group in self.param_groups for p in group["params"]):
            raise ValueError(f"{op}: some parameters appear in more than one parameter group")
        self._check_options(self.defaults | param_group)
        param_group["params"] = list(names)
        if any(names.values()):
            param_group["param_names"] = list(names.values())
        for option, value in self.defaults.items():
            param_group.setdefault(option, value)
        self.param_groups.append(param_group)

    def _check_options(self, options: dict[str, Any]) -> None:
        """Raises ValueError for options that the algorithm cannot use."""

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Drops every gradient, or fills it with zeros."""
        for group in self.param_groups:
            _C.clear_grads(group["params"], set_to_none)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Updates the parameters. `closure`, if given, first recomputes and returns the loss."""
        raise NotImplementedError(f"{type(self).__name__} does not define step()")

    def state_dict(self) -> dict[str, Any]:
        """State and options, with parameters replaced by their positions. Tensors are shared."""
        parameters = [p for group in self.param_groups for p in group["params"]]
        positions = {parameter: i for i, parameter in enumerate(parameters)}
        return {
            "state": {positions[p]: dict(self.state[p]) for p in parameters if p in self.state},
            "param_groups": [
                group | {"params": [positions[p] for p in group["params"]]}
                for group in self.param_groups
            ],
        }

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Restores a `state_dict`, ours or PyTorch's. If it does not fit, nothing changes."""
        import copy

        saved_groups = copy.deepcopy(state_dict["param_groups"])
        ours, theirs = (
            [len(g["params"]) for g in groups] for groups in (self.param_groups, saved_groups)
        )
        if ours != theirs:
            raise ValueError(
                f"load_state_dict: the saved parameter groups have sizes {theirs}, "
                f"but this optimizer's have {ours}"
            )
        groups, state = [], {}
        for group, saved in zip(self.param_groups, saved_groups, strict=True):
            for position, parameter in zip(saved["params"], group["params"], strict=True):
                if position in state_dict["state"]:
                    entries = state_dict["state"][position].items()
                    state[parameter] = {
                        name: _restored(name, value, parameter) for name, value in entries
                    }
            groups.append(self.defaults | saved | {"params": group["params"]})
            self._check_options(groups[-1])
        self._check_state(state)
        self.param_groups, self.state = groups, defaultdict(dict, state)

    def _check_state(self, state: dict[Tensor, dict[str, Any]]) -> None:
        """Raises ValueError for loaded state that the algorithm cannot use."""

    def __repr__(self) -> str:
        lines = [f"{type(self).__name__} ("]
        for number, group in enumerate(self.param_groups):
            lines += [""] * (number > 0) + [f"Parameter Group {number}"]
            lines += [f"    {key}: {group[key]}" for key in sorted(group) if key != "params"]
        return "\n".join([*lines, ")"])
