"""The batch normalisation layer."""

from __future__ import annotations

from quickgrad import _C
from quickgrad._tensor import Tensor
from quickgrad.nn import init
from quickgrad.nn.modules.module import Module
from quickgrad.nn.parameter import Parameter


class BatchNorm1d(Module):
    """Normalises each channel of an (N, C) or (N, C, L) input, then scales and shifts it.

    Training uses the batch's mean and variance and moves the running ones toward them by
    `momentum` (None keeps a plain average). Evaluation uses the running ones.
    """

    weight: Parameter | None
    bias: Parameter | None
    running_mean: Tensor | None
    running_var: Tensor | None
    num_batches_tracked: Tensor | None
    # Weights converted from other libraries have no such counter.
    _optional_state = ("num_batches_tracked",)

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        device: _C.device | str | None = None,
        dtype: _C.dtype | None = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__()
        self.num_features = num_features
        self.eps = eps
        self.momentum = momentum
        self.affine = affine
        self.track_running_stats = track_running_stats

        def per_channel() -> Tensor:
            return _C.empty(num_features, device=device, dtype=dtype)

        counter = _C.empty((), device=device, dtype=_C.int64)
        self.register_parameter("weight", Parameter(per_channel()) if affine else None)
        self.register_parameter("bias", Parameter(per_channel()) if affine and bias else None)
        self.register_buffer("running_mean", per_channel() if track_running_stats else None)
        self.register_buffer("running_var", per_channel() if track_running_stats else None)
        self.register_buffer("num_batches_tracked", counter if track_running_stats else None)
        self.reset_parameters()

    def reset_running_stats(self) -> None:
        """Forget the batches seen so far."""
        _fill_if_present(self.running_mean, 0)
        _fill_if_present(self.running_var, 1)
        _fill_if_present(self.num_batches_tracked, 0)

    def reset_parameters(self) -> None:
        """Return to the state of a new layer."""
        self.reset_running_stats()
        _fill_if_present(self.weight, 1)
        _fill_if_present(self.bias, 0)

    def forward(self, input: Tensor) -> Tensor:
        if input.ndim not in (2, 3):
            raise ValueError(
                f"BatchNorm1d: expected an input of shape (N, C) or (N, C, L), "
                f"got {tuple(input.shape)}"
            )
        mean, var = self.running_mean, self.running_var
        if not self.training:
            return _C.batch_norm(
                input, mean, var, self.weight, self.bias, mean is None, 0.0, self.eps
            )
        if not self.track_running_stats:
            return _C.batch_norm(input, None, None, self.weight, self.bias, True, 0.0, self.eps)

        counter, momentum = self.num_batches_tracked, self.momentum
        if momentum is None:
            momentum = 0.0 if counter is None else 1 / (counter.item() + 1)
        output = _C.batch_norm(input, mean, var, self.weight, self.bias, True, momentum, self.eps)
        # Counted last, so that a refused batch leaves no trace.
        if counter is not None:
            counter.add_(1)
        return output

    def extra_repr(self) -> str:
        return (
            f"{self.num_features}, eps={self.eps}, momentum={self.momentum}, "
            f"affine={self.affine}, bias={self.bias is not None}, "
            f"track_running_stats={self.track_running_stats}"
        )


def _fill_if_present(tensor: Tensor | None, value: int) -> None:
    if tensor is not None:
        init.constant_(tensor, value)
