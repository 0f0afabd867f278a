"""Learning-rate schedules.

Attributes are named as in PyTorch, private ones included, because they are the state dict's keys.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise
from types import FunctionType
from typing import Any, SupportsFloat

from quickgrad.optim.optimizer import Optimizer

__all__ = [
    "CosineAnnealingLR",
    "ExponentialLR",
    "LRScheduler",
    "LambdaLR",
    "MultiStepLR",
    "OneCycleLR",
    "ReduceLROnPlateau",
    "StepLR",
]


class LRScheduler:
    """Sets each parameter group's rate on every `step()`. Subclasses define `get_lr`.

    To resume, either load a state dict, or pass the last finished epoch as `last_epoch` with an
    optimizer whose state has been loaded.
    """

    _is_initial = False

    def __init__(self, optimizer: Optimizer, last_epoch: int = -1) -> None:
        self._attach(optimizer)
        for group in optimizer.param_groups:
            if last_epoch == -1:
                group.setdefault("initial_lr", group["lr"])
            elif "initial_lr" not in group:
                raise KeyError(
                    f"{type(self).__name__}: resuming with last_epoch={last_epoch} needs "
                    "'initial_lr' in every parameter group; load the optimizer's state first"
                )
        self.base_lrs = [group["initial_lr"] for group in optimizer.param_groups]
        self.last_epoch = last_epoch
        self._step_count = 0
        self._is_initial = True
        self.step()
        self._is_initial = False

    def get_lr(self) -> list[float]:
        """Compute the rates for `last_epoch`. To read the rates in use, call `get_last_lr`."""
        raise NotImplementedError(f"{type(self).__name__} must define get_lr")

    def get_last_lr(self) -> list[float]:
        """The rate that the latest step gave each parameter group."""
        return self._last_lr

    def step(self, epoch: int | None = None) -> None:
        """Move to the next epoch, or jump to `epoch`."""
        self._step_count += 1
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        self._get_lr_called_within_step = True
        try:
            self._set_rates(self.get_lr() if epoch is None else self._get_closed_form_lr())
        finally:
            self._get_lr_called_within_step = False

    def state_dict(self) -> dict[str, Any]:
        """Everything but the optimizer, whose own state dict holds the current rates."""
        return {name: value for name, value in vars(self).items() if name != "optimizer"}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Restore what `state_dict` returned, here or in PyTorch."""
        vars(self).update(state_dict)

    def _get_closed_form_lr(self) -> list[float]:
        """The rates for `last_epoch` from the base rates alone, whatever the current ones are."""
        return self.get_lr()

    def _attach(self, optimizer: Optimizer) -> None:
        if not isinstance(optimizer, Optimizer):
            raise TypeError(
                f"{type(self).__name__}: expected an Optimizer, got {type(optimizer).__name__}"
            )
        self.optimizer = optimizer

    def _rates(self) -> list[float]:
        return [group["lr"] for group in self.optimizer.param_groups]

    def _set_rates(self, rates: Iterable[float]) -> None:
        groups, rates = self.optimizer.param_groups, list(rates)
        self._require(
            len(rates) == len(groups),
            f"it has rates for {len(rates)} parameter groups, but the optimizer has {len(groups)}; "
            "add groups before making the scheduler",
        )
        for group, rate in zip(groups, rates, strict=True):
            group["lr"] = rate
        self._last_lr = rates

    def _per_group(self, name: str, value: Any) -> list[Any]:
        """One value for each parameter group, from one value or a list."""
        count = len(self.optimizer.param_groups)
        if not isinstance(value, (list, tuple)):
            return [value] * count
        self._require(
            len(value) == count, f"{name} has {len(value)} values for {count} parameter groups"
        )
        return list(value)

    def _require(self, condition: bool, problem: str) -> None:
        if not condition:
            raise ValueError(f"{type(self).__name__}: {problem}")


_LRScheduler = LRScheduler  # PyTorch exports both, and many custom schedules derive from this one

# StepLR, MultiStepLR, ExponentialLR and CosineAnnealingLR scale the current rate instead of
# computing it afresh, so that schedules can be chained and edits by hand are kept.


class StepLR(LRScheduler):
    """Multiply the rate by `gamma` every `step_size` epochs."""

    def __init__(
        self, optimizer: Optimizer, step_size: int, gamma: float = 0.1, last_epoch: int = -1
    ) -> None:
        self._require(step_size > 0, f"step_size must be positive, got {step_size}")
        self.step_size = step_size
        self.gamma = gamma
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        if self.last_epoch == 0 or self.last_epoch % self.step_size:
            return self._rates()
        return [rate * self.gamma for rate in self._rates()]

    def _get_closed_form_lr(self) -> list[float]:
        return [base * self.gamma ** (self.last_epoch // self.step_size) for base in self.base_lrs]


class MultiStepLR(LRScheduler):
    """Multiply the rate by `gamma` at each of the `milestones`."""

    def __init__(
        self,
        optimizer: Optimizer,
        milestones: Iterable[int],
        gamma: float = 0.1,
        last_epoch: int = -1,
    ) -> None:
        self.milestones = Counter(milestones)
        self.gamma = gamma
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        factor = self.gamma ** self.milestones.get(self.last_epoch, 0)
        return [rate * factor for rate in self._rates()]

    def _get_closed_form_lr(self) -> list[float]:
        passed = sum(count for epoch, count in self.milestones.items() if epoch <= self.last_epoch)
        return [base * self.gamma**passed for base in self.base_lrs]


class ExponentialLR(LRScheduler):
    """Multiply the rate by `gamma` every epoch."""

    def __init__(self, optimizer: Optimizer, gamma: float, last_epoch: int = -1) -> None:
        self.gamma = gamma
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        return self._rates() if self._is_initial else [rate * self.gamma for rate in self._rates()]

    def _get_closed_form_lr(self) -> list[float]:
        return [base * self.gamma**self.last_epoch for base in self.base_lrs]


class CosineAnnealingLR(LRScheduler):
    """Follow a cosine down to `eta_min` over `T_max` epochs, and back up after that."""

    def __init__(
        self, optimizer: Optimizer, T_max: int, eta_min: float = 0.0, last_epoch: int = -1
    ) -> None:
        self._require(T_max > 0, f"T_max must be positive, got {T_max}")
        self.T_max = T_max
        self.eta_min = eta_min
        super().__init__(optimizer, last_epoch)

    def _height(self, epoch: int) -> float:
        return _half_cosine(epoch / self.T_max)

    def get_lr(self) -> list[float]:
        if self._is_initial:
            return self._rates()
        floor, epoch = self.eta_min, self.last_epoch
        if (epoch - 1) % (2 * self.T_max) == self.T_max:
            # Leaving the trough: a height of zero cannot be scaled, so add the rise.
            rises = [(base - floor) * self._height(epoch) for base in self.base_lrs]
            return [rate + rise for rate, rise in zip(self._rates(), rises, strict=False)]
        ratio = self._height(epoch) / self._height(epoch - 1)
        return [floor + (rate - floor) * ratio for rate in self._rates()]

    def _get_closed_form_lr(self) -> list[float]:
        height = self._height(self.last_epoch)
        return [self.eta_min + (base - self.eta_min) * height for base in self.base_lrs]


class LambdaLR(LRScheduler):
    """Set the rate to the initial rate times `lr_lambda(epoch)`."""

    def __init__(
        self,
        optimizer: Optimizer,
        lr_lambda: Callable[[int], float] | Sequence[Callable[[int], float]],
        last_epoch: int = -1,
    ) -> None:
        self._attach(optimizer)
        self.lr_lambdas = self._per_group("lr_lambda", lr_lambda)
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        pairs = zip(self.base_lrs, self.lr_lambdas, strict=True)
        return [base * factor(self.last_epoch) for base, factor in pairs]

    def state_dict(self) -> dict[str, Any]:
        """Functions are left out; the attributes of callable objects are kept."""
        states = [None if isinstance(f, FunctionType) else dict(vars(f)) for f in self.lr_lambdas]
        return {**super().state_dict(), "lr_lambdas": states}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        states = self._per_group("the state's lr_lambdas", state_dict["lr_lambdas"])
        super().load_state_dict({**state_dict, "lr_lambdas": self.lr_lambdas})
        for function, state in zip(self.lr_lambdas, states, strict=True):
            if state is not None:
                vars(function).update(state)


class OneCycleLR(LRScheduler):
    """Raise the rate to `max_lr` and then lower it far below its start; step after every batch.

    Momentum, or Adam's first beta, moves the opposite way unless `cycle_momentum` is false.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        max_lr: float | Sequence[float],
        total_steps: int | None = None,
        epochs: int | None = None,
        steps_per_epoch: int | None = None,
        pct_start: float = 0.3,
        anneal_strategy: str = "cos",
        cycle_momentum: bool = True,
        base_momentum: float | Sequence[float] = 0.85,
        max_momentum: float | Sequence[float] = 0.95,
        div_factor: float = 25.0,
        final_div_factor: float = 1e4,
        three_phase: bool = False,
        last_epoch: int = -1,
    ) -> None:
        self._attach(optimizer)
        self._require(0 <= pct_start <= 1, f"pct_start must be between 0 and 1, got {pct_start}")
        self._require(
            anneal_strategy in ("cos", "linear"),
            f"anneal_strategy must be 'cos' or 'linear', got {anneal_strategy!r}",
        )
        self.total_steps = self._count_steps(total_steps, epochs, steps_per_epoch)
        self._schedule_phases = _cycle_phases(self.total_steps, pct_start, three_phase)
        self._anneal_func_type = anneal_strategy
        self.cycle_momentum = cycle_momentum

        # The turning points live in the parameter groups, so they are saved with the optimizer.
        peaks = self._per_group("max_lr", max_lr)
        starts = [peak / div_factor for peak in peaks]
        ends = [start / final_div_factor for start in starts]
        settings = {"initial_lr": starts, "max_lr": peaks, "min_lr": ends}
        if cycle_momentum:
            self.use_beta1 = "betas" in optimizer.defaults
            self._require(
                self.use_beta1 or "momentum" in optimizer.defaults,
                f"{type(optimizer).__name__} has no momentum to cycle; pass cycle_momentum=False",
            )
            settings["max_momentum"] = self._per_group("max_momentum", max_momentum)
            settings["base_momentum"] = self._per_group("base_momentum", base_momentum)
        if last_epoch == -1:
            for index, group in enumerate(optimizer.param_groups):
                group.update({name: values[index] for name, values in settings.items()})
        super().__init__(optimizer, last_epoch)

    def _count_steps(self, total_steps: Any, epochs: Any, steps_per_epoch: Any) -> int:
        factors = [epochs, steps_per_epoch] if total_steps is None else [total_steps]
        self._require(
            all(isinstance(factor, int) and factor > 0 for factor in factors),
            "total_steps, or else both epochs and steps_per_epoch, must be positive ints; "
            f"got {total_steps=}, {epochs=}, {steps_per_epoch=}",
        )
        return math.prod(factors)

    def get_lr(self) -> list[float]:
        self._require(
            self.last_epoch <= self.total_steps,
            f"stepped {self.last_epoch} times, but the cycle has {self.total_steps} steps",
        )
        phase, remaining = self._position()

        def blend(group: dict[str, Any], quantity: str) -> float:
            start, end = group[phase[f"start_{quantity}"]], group[phase[f"end_{quantity}"]]
            return end + (start - end) * remaining

        groups = self.optimizer.param_groups
        for group in groups if self.cycle_momentum else ():
            if self.use_beta1:
                group["betas"] = (blend(group, "momentum"), *group["betas"][1:])
            else:
                group["momentum"] = blend(group, "momentum")
        return [blend(group, "lr") for group in groups]

    def _position(self) -> tuple[dict[str, Any], float]:
        """The current phase, and how much of the way from its start to its end values is left."""
        start, phase = 0.0, self._schedule_phases[0]
        for following in self._schedule_phases[1:]:
            if self.last_epoch <= phase["end_step"]:
                break
            start, phase = phase["end_step"], following
        length = phase["end_step"] - start
        progress = (self.last_epoch - start) / length if length else 1.0
        return phase, _half_cosine(progress) if self._anneal_func_type == "cos" else 1 - progress


class ReduceLROnPlateau(LRScheduler):
    """Multiply the rate by `factor` once a metric has not improved for over `patience` epochs."""

    def __init__(
        self,
        optimizer: Optimizer,
        mode: str = "min",
        factor: float = 0.1,
        patience: int = 10,
        threshold: float = 1e-4,
        threshold_mode: str = "rel",
        cooldown: int = 0,
        min_lr: float | Sequence[float] = 0,
        eps: float = 1e-8,
    ) -> None:
        self._attach(optimizer)
        self._require(factor < 1, f"factor must be below 1, got {factor}")
        self._require(mode in ("min", "max"), f"mode must be 'min' or 'max', got {mode!r}")
        self._require(
            threshold_mode in ("rel", "abs"),
            f"threshold_mode must be 'rel' or 'abs', got {threshold_mode!r}",
        )
        self.mode = mode
        self.factor = factor
        self.patience = patience
        self.threshold = threshold
        self.threshold_mode = threshold_mode
        self.cooldown = cooldown
        self.min_lrs = self._per_group("min_lr", min_lr)
        self.default_min_lr = None if isinstance(min_lr, (list, tuple)) else min_lr
        self.eps = eps
        self.mode_worse = math.inf if mode == "min" else -math.inf
        self.best = self.mode_worse
        self.num_bad_epochs = 0
        self.cooldown_counter = 0
        self.last_epoch = 0
        self._last_lr = self._rates()

    @property
    def in_cooldown(self) -> bool:
        return self.cooldown_counter > 0

    def step(self, metrics: SupportsFloat, epoch: int | None = None) -> None:  # type: ignore[override]
        """Record this epoch's metric, such as the validation loss."""
        value = float(metrics)
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        if self._improves(value):
            self.best, self.num_bad_epochs = value, 0
        else:
            self.num_bad_epochs += 1
        if self.in_cooldown:
            self.cooldown_counter -= 1
            self.num_bad_epochs = 0
        if self.num_bad_epochs > self.patience:
            self._reduce()
            self.cooldown_counter, self.num_bad_epochs = self.cooldown, 0
        self._last_lr = self._rates()

    def _improves(self, value: float) -> bool:
        margin = -self.threshold if self.mode == "min" else self.threshold
        bar = self.best * (1 + margin) if self.threshold_mode == "rel" else self.best + margin
        return value < bar if self.mode == "min" else value > bar

    def _reduce(self) -> None:
        groups = self.optimizer.param_groups
        if len(self.min_lrs) != len(groups):  # groups were added since
            floors = self.min_lrs if self.default_min_lr is None else self.default_min_lr
            self.min_lrs = self._per_group("min_lrs", floors)
        for group, floor in zip(groups, self.min_lrs, strict=True):
            reduced = max(group["lr"] * self.factor, floor)
            if group["lr"] - reduced > self.eps:
                group["lr"] = reduced


def _half_cosine(progress: float) -> float:
    """Falls from 1 to 0 as `progress` goes from 0 to 1."""
    return (1 + math.cos(math.pi * progress)) / 2


def _cycle_phases(total_steps: int, pct_start: float, three_phase: bool) -> list[dict[str, Any]]:
    """Each phase's last step, and the parameter-group keys of the values that it moves between."""
    rise = float(pct_start * total_steps) - 1
    points = [(0, "initial_lr", "max_momentum"), (rise, "max_lr", "base_momentum")]
    if three_phase:
        points.append((2 * rise, "initial_lr", "max_momentum"))
    points.append((total_steps - 1, "min_lr", "max_momentum"))
    return [
        dict(end_step=step, start_lr=lr, end_lr=end_lr, start_momentum=mom, end_momentum=end_mom)
        for (_, lr, mom), (step, end_lr, end_mom) in pairwise(points)
    ]
