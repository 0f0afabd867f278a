"""Layers and losses as functions."""

from __future__ import annotations

from quickgrad import _C
from quickgrad._C import linear as linear
from quickgrad._C import relu_ as relu_
from quickgrad._C import sigmoid as sigmoid
from quickgrad._C import tanh as tanh
from quickgrad._tensor import Tensor


def relu(input: Tensor, inplace: bool = False) -> Tensor:
    """max(x, 0)"""
    return relu_(input) if inplace else _C.relu(input)


def leaky_relu(input: Tensor, negative_slope: float = 0.01, inplace: bool = False) -> Tensor:
    """x above zero, and negative_slope * x below."""
    return _C.leaky_relu(input, negative_slope, 0.0, inplace)


def elu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """x above zero, and alpha * (exp(x) - 1) below."""
    return _C.elu(input, alpha, 0.0, inplace)


def gelu(input: Tensor, approximate: str = "none") -> Tensor:
    """x times the normal distribution function of x, exact or by its "tanh" approximation."""
    if approximate == "none":
        return _C.gelu(input, 0.0, 0.0, False)
    if approximate == "tanh":
        return _C.gelu_tanh(input, 0.0, 0.0, False)
    raise RuntimeError(f"gelu: approximate must be 'none' or 'tanh', got {approximate!r}")


def silu(input: Tensor, inplace: bool = False) -> Tensor:
    """x * sigmoid(x)"""
    return _C.silu(input, 0.0, 0.0, inplace)


def softplus(input: Tensor, beta: float = 1.0, threshold: float = 20.0) -> Tensor:
    """log(1 + exp(beta * x)) / beta, and x itself where beta * x is above the threshold."""
    return _C.softplus(input, beta, threshold, False)


def _softmax_dim(input: Tensor, dim: int | None) -> int:
    """Without `dim`, PyTorch's guess at where the classes are."""
    if dim is not None:
        return dim
    return 0 if input.ndim in (0, 1, 3) else 1


def softmax(input: Tensor, dim: int | None = None, *, dtype: _C.dtype | None = None) -> Tensor:
    """Scores along `dim` as probabilities."""
    return _C.softmax(input, _softmax_dim(input, dim), dtype)


def log_softmax(input: Tensor, dim: int | None = None, *, dtype: _C.dtype | None = None) -> Tensor:
    """Scores along `dim` as log-probabilities."""
    return _C.log_softmax(input, _softmax_dim(input, dim), dtype)


def dropout(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """In training, zeroes elements with probability `p` and scales the rest by 1 / (1 - p)."""
    result = _C.dropout(input, p, training)
    return input.copy_(result) if inplace and result is not input else result


def batch_norm(
    input: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Normalises each channel (dimension 1) by the batch's statistics or the running ones."""
    return _C.batch_norm(input, running_mean, running_var, weight, bias, training, momentum, eps)


def one_hot(tensor: Tensor, num_classes: int = -1) -> Tensor:
    """Class labels as rows of zeros with a single one."""
    if tensor.dtype is not _C.int64:
        raise RuntimeError(f"one_hot: expected int64 labels, got {tensor.dtype.name}")
    if num_classes == -1:
        num_classes = int(tensor.amax()) + 1
    _C.check_one_hot(tensor, num_classes)
    return tensor.unsqueeze(-1).eq(_C.iota(num_classes, tensor.device)).long()


def cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """Softmax cross-entropy of logits against class labels or class probabilities."""
    return _C.cross_entropy(input, target, weight, ignore_index, reduction, label_smoothing)


def nll_loss(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
) -> Tensor:
    """Minus the log-probability that `input` gives each target class."""
    return _C.nll_loss(input, target, weight, ignore_index, reduction, 0.0)


def _scale(op: str, terms: Tensor, name: str, factors: Tensor) -> Tensor:
    if not isinstance(factors, Tensor):
        raise TypeError(f"{op}: {name} must be a tensor, got {type(factors).__name__}")
    sizes = zip(reversed(factors.shape), reversed(terms.shape), strict=False)
    if factors.ndim > terms.ndim or any(ours not in (1, theirs) for ours, theirs in sizes):
        raise RuntimeError(
            f"{op}: {name} of shape {tuple(factors.shape)} does not broadcast to the input's "
            f"shape {tuple(terms.shape)}"
        )
    return terms * factors


def _reduce(op: str, terms: Tensor, weight: Tensor | None, reduction: str) -> Tensor:
    if reduction not in ("none", "mean", "sum"):
        raise ValueError(f"{op}: reduction must be 'none', 'mean' or 'sum', got {reduction!r}")
    if weight is not None:
        terms = _scale(op, terms, "weight", weight)
    return terms if reduction == "none" else terms.mean() if reduction == "mean" else terms.sum()


def binary_cross_entropy(
    input: Tensor, target: Tensor, weight: Tensor | None = None, *, reduction: str = "mean"
) -> Tensor:
    """Cross-entropy of probabilities against targets in [0, 1]."""
    if weight is None:
        return _C.binary_cross_entropy(input, target, reduction)
    terms = _C.binary_cross_entropy(input, target, "none")
    return _reduce("binary_cross_entropy", terms, weight, reduction)


def binary_cross_entropy_with_logits(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    *,
    reduction: str = "mean",
    pos_weight: Tensor | None = None,
) -> Tensor:
    """Cross-entropy of logits against targets in [0, 1]; `pos_weight` scales the positive term."""
    if weight is None and pos_weight is None:
        return _C.binary_cross_entropy_with_logits(input, target, reduction)
    op = "binary_cross_entropy_with_logits"
    terms = _C.binary_cross_entropy_with_logits(input, target, "none")
    if pos_weight is not None:
        # Where the positive term is absent, an infinite logit must not turn into 0 * inf.
        logits = _C.select_by(target.eq(0) & input.eq(-float("inf")), 0, input)
        positive = target * softplus(-logits, threshold=50.0)
        terms = terms + _scale(op, positive, "pos_weight", pos_weight - 1)
    return _reduce(op, terms, weight, reduction)


def l1_loss(input: Tensor, target: Tensor, *, reduction: str = "mean") -> Tensor:
    """The absolute error."""
    return _C.l1_loss(input, target, reduction)


def mse_loss(input: Tensor, target: Tensor, *, reduction: str = "mean") -> Tensor:
    """The squared error."""
    return _C.mse_loss(input, target, reduction)


def smooth_l1_loss(
    input: Tensor, target: Tensor, *, reduction: str = "mean", beta: float = 1.0
) -> Tensor:
    """The absolute error, with a quadratic bowl where it is below `beta`."""
    if beta == 0:
        return _C.l1_loss(input, target, reduction)
    if not beta > 0:
        raise RuntimeError(f"smooth_l1_loss: beta must not be negative, got {beta}")
    return _C.smooth_l1_loss(input, target, reduction, beta)


def huber_loss(
    input: Tensor, target: Tensor, reduction: str = "mean", delta: float = 1.0
) -> Tensor:
    """Half the squared error up to `delta`, and linear beyond."""
    if not delta > 0:
        raise RuntimeError(f"huber_loss: delta must be positive, got {delta}")
    return _C.huber_loss(input, target, reduction, delta)
