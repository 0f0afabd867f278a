"""The built-in optimizers. Each step is one native call over all parameters.

`foreach` and `fused` choose among PyTorch's implementations of the same update, so they are
accepted and kept in the state dict, and change nothing.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, ClassVar

from quickgrad import _C
from quickgrad.autograd.grad_mode import enable_grad
from quickgrad.optim.optimizer import Optimizer

if TYPE_CHECKING:
    from collections.abc import Callable

    from quickgrad._tensor import Tensor
    from quickgrad.optim.optimizer import Params

_NOT_NEGATIVE = (
    "lr",
    "weight_decay",
    "eps",
    "momentum",
    "lr_decay",
    "alpha",
    "initial_accumulator_value",
)


class _NativeOptimizer(Optimizer):
    _update: ClassVar[Any]
    _state_names: ClassVar[set[str]]

    def __init__(self, params: Params, **defaults: Any) -> None:
        # PyTorch's optimizers expect to find these in a state dict that they load.
        super().__init__(params, defaults | {"differentiable": False})

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Updates the parameters. `closure`, if given, first recomputes and returns the loss."""
        loss = None if closure is None else enable_grad()(closure)()
        self._update(self.param_groups, self.state)
        return loss

    def _require(self, holds: bool, problem: str) -> None:
        if not holds:
            raise ValueError(f"{type(self).__name__}: {problem}")

    def _check_options(self, options: dict[str, Any]) -> None:
        for name in _NOT_NEGATIVE:
            if name in self.defaults:
                self._require(
                    options[name] >= 0, f"{name} must not be negative, got {options[name]}"
                )

    def _check_state(self, state: dict[Tensor, dict[str, Any]]) -> None:
        for parameter, entries in state.items():
            foreign = sorted(set(entries) - self._state_names - {"step"})
            self._require(not foreign, f"the saved state has {foreign}, from another optimizer")
            for name, value in entries.items():
                if name != "step" and value is not None:
                    self._require(
                        value.shape == parameter.shape,
                        f"the saved {name} has shape {tuple(value.shape)}, but its parameter has "
                        f"shape {tuple(parameter.shape)}",
                    )


class SGD(_NativeOptimizer):
    """Gradient descent, optionally with classical or Nesterov momentum."""

    _update = staticmethod(_C.sgd_step)
    _state_names: ClassVar = {"momentum_buffer"}

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        momentum: float = 0,
        dampening: float = 0,
        weight_decay: float = 0,
        nesterov: bool = False,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
        fused: bool | None = None,
    ) -> None:
        super().__init__(
            params,
            lr=lr,
            momentum=momentum,
            dampening=dampening,
            weight_decay=weight_decay,
            nesterov=nesterov,
            maximize=maximize,
            foreach=foreach,
            fused=fused,
        )

    def _check_options(self, options: dict[str, Any]) -> None:
        super()._check_options(options)
        self._require(
            not options["nesterov"] or (options["momentum"] > 0 and options["dampening"] == 0),
            "Nesterov momentum needs a momentum and zero dampening",
        )


class Adagrad(_NativeOptimizer):
    """Divides each step by the root of the sum of squared gradients."""

    _update = staticmethod(_C.adagrad_step)
    _state_names: ClassVar = {"sum"}

    def __init__(
        self,
        params: Params,
        lr: float = 1e-2,
        lr_decay: float = 0,
        weight_decay: float = 0,
        initial_accumulator_value: float = 0,
        eps: float = 1e-10,
        foreach: bool | None = None,
        *,
        maximize: bool = False,
        fused: bool | None = None,
    ) -> None:
        super().__init__(
            params,
            lr=lr,
            lr_decay=lr_decay,
            eps=eps,
            weight_decay=weight_decay,
            initial_accumulator_value=initial_accumulator_value,
            foreach=foreach,
            maximize=maximize,
            fused=fused,
        )


class RMSprop(_NativeOptimizer):
    """Divides each step by the root of a running mean of squared gradients."""

    _update = staticmethod(_C.rmsprop_step)
    _state_names: ClassVar = {"square_avg", "momentum_buffer", "grad_avg"}

    def __init__(
        self,
        params: Params,
        lr: float = 1e-2,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum: float = 0,
        centered: bool = False,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
    ) -> None:
        super().__init__(
            params,
            lr=lr,
            momentum=momentum,
            alpha=alpha,
            eps=eps,
            centered=centered,
            weight_decay=weight_decay,
            capturable=False,
            foreach=foreach,
            maximize=maximize,
        )


class Adadelta(_NativeOptimizer):
    """Scales each step by the ratio of recent steps to recent gradients."""

    _update = staticmethod(_C.adadelta_step)
    _state_names: ClassVar = {"square_avg", "acc_delta"}

    def __init__(
        self,
        params: Params,
        lr: float = 1.0,
        rho: float = 0.9,
        eps: float = 1e-6,
        weight_decay: float = 0,
        foreach: bool | None = None,
        *,
        maximize: bool = False,
    ) -> None:
        super().__init__(
            params,
            lr=lr,
            rho=rho,
            eps=eps,
            weight_decay=weight_decay,
            maximize=maximize,
            capturable=False,
            foreach=foreach,
        )

    def _check_options(self, options: dict[str, Any]) -> None:
        super()._check_options(options)
        self._require(0 <= options["rho"] <= 1, f"rho must be in [0, 1], got {options['rho']}")


class Adam(_NativeOptimizer):
    """Running means of gradients and of their squares, corrected for their start at zero."""

    _update = staticmethod(_C.adam_step)
    _state_names: ClassVar = {"exp_avg", "exp_avg_sq", "max_exp_avg_sq"}

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        amsgrad: bool = False,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
        fused: bool | None = None,
        decoupled_weight_decay: bool = False,
    ) -> None:
        super().__init__(
            params,
            lr=lr,
            betas=betas,
            eps=eps,
            weight_decay=weight_decay,
            amsgrad=amsgrad,
            maximize=maximize,
            foreach=foreach,
            capturable=False,
            fused=fused,
            decoupled_weight_decay=decoupled_weight_decay,
        )

    def _check_options(self, options: dict[str, Any]) -> None:
        super()._check_options(options)
        betas = options["betas"]
        self._require(
            len(betas) == 2 and all(0 <= beta < 1 for beta in betas),
            f"betas must be two numbers in [0, 1), got {betas}",
        )


class AdamW(Adam):
    """Adam whose weight decay shrinks the weights directly, instead of adding to the gradient."""

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
        fused: bool | None = None,
    ) -> None:
        super().__init__(
            params,
            lr,
            betas,
            eps,
            weight_decay,
            amsgrad,
            foreach=foreach,
            maximize=maximize,
            fused=fused,
            decoupled_weight_decay=True,
        )

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Restores a state dict. Weight decay stays decoupled, even if Adam saved it."""
        super().load_state_dict(state_dict)
        for group in self.param_groups:
            group["decoupled_weight_decay"] = True
