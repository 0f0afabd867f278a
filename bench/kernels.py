"""The single kernels that are timed, each in PyTorch's spelling and in JAX's."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from bench.networks import ACTIVATIONS

SIZES = {"small": (32, 100), "large": (1024, 1000)}

# One such matrix is 262 MB, five times an H100's L2 cache.
BEYOND_CACHE = (65536, 1000)


@dataclass(frozen=True)
class Kernel:
    """Both functions take the framework's top-level module, then the operands.

    An operand is one of these kinds, for a size of (rows, columns):
      matrix, target   (rows, columns) floats      row, statistic   (columns,) floats
      column           (rows, 1) floats            labels           (rows,) integers below columns
      indices          (rows,) integers below rows
    With `backward`, the gradients for the DIFFERENTIABLE kinds are timed too. With `random`, the
    JAX function takes a key before its operands.
    """

    operands: tuple[str, ...]
    torch: Callable[..., Any]
    jax: Callable[..., Any]
    backward: bool = False
    random: bool = False


DIFFERENTIABLE = ("matrix", "row", "column")


def operand_layout(kind: str, rows: int, columns: int) -> tuple[tuple[int, ...], int | None]:
    """An operand's shape and, for integers, the bound that they stay below."""
    return {
        "matrix": ((rows, columns), None),
        "target": ((rows, columns), None),
        "row": ((columns,), None),
        "statistic": ((columns,), None),
        "column": ((rows, 1), None),
        "labels": ((rows,), columns),
        "indices": ((rows,), rows),
    }[kind]


def jax_activation(jax: Any, name: str, x: Any) -> Any:
    if name == "gelu":
        return jax.nn.gelu(x, approximate=False)  # PyTorch's default is the exact form.
    return getattr(jax.nn, name)(x)


def jax_cross_entropy(jax: Any, logits: Any, labels: Any) -> Any:
    import optax

    return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean()


def jax_mse(jax: Any, output: Any, target: Any) -> Any:
    return ((output - target) ** 2).mean()


def jax_batch_norm(jax: Any, x: Any, weight: Any, bias: Any, mean: Any, variance: Any) -> Any:
    """The output, then the new running mean and variance."""
    batch_mean, batch_variance = x.mean(0), x.var(0)
    unbiased = batch_variance * (len(x) / (len(x) - 1))
    output = (x - batch_mean) * (jax.lax.rsqrt(batch_variance + 1e-5) * weight) + bias
    return output, 0.9 * mean + 0.1 * batch_mean, 0.9 * variance + 0.1 * unbiased


def jax_dropout(jax: Any, key: Any, x: Any, p: float) -> Any:
    return jax.numpy.where(jax.random.bernoulli(key, 1 - p, x.shape), x / (1 - p), 0)


def _activation(name: str) -> Kernel:
    return Kernel(
        ("matrix",),
        lambda fw, x: getattr(fw.nn.functional, name)(x),
        lambda jax, x: jax_activation(jax, name, x),
        backward=True,
    )


def _same_in_both(function: Callable[..., Any], *operands: str, backward: bool = False) -> Kernel:
    return Kernel(operands, function, function, backward)


KERNELS = {
    **{name: _activation(name) for name in ACTIVATIONS},
    "add": _same_in_both(lambda _, x, y: x + y, "matrix", "matrix"),
    "mul": _same_in_both(lambda _, x, y: x * y, "matrix", "matrix", backward=True),
    "exp": Kernel(("matrix",), lambda _, x: x.exp(), lambda jax, x: jax.numpy.exp(x), True),
    "add-row": _same_in_both(lambda _, x, y: x + y, "matrix", "row", backward=True),
    "mul-column": _same_in_both(lambda _, x, y: x * y, "matrix", "column", backward=True),
    "sum": _same_in_both(lambda _, x: x.sum(), "matrix"),
    "sum-dim0": _same_in_both(lambda _, x: x.sum(0), "matrix"),
    "mean-dim1": _same_in_both(lambda _, x: x.mean(1), "matrix"),
    "argmax-dim1": _same_in_both(lambda _, x: x.argmax(1), "matrix"),
    "softmax": Kernel(
        ("matrix",), lambda _, x: x.softmax(1), lambda jax, x: jax.nn.softmax(x), backward=True
    ),
    "cross-entropy": Kernel(
        ("matrix", "labels"),
        lambda fw, x, labels: fw.nn.functional.cross_entropy(x, labels),
        jax_cross_entropy,
        backward=True,
    ),
    "mse": Kernel(
        ("matrix", "target"),
        lambda fw, x, target: fw.nn.functional.mse_loss(x, target),
        jax_mse,
        backward=True,
    ),
    "batch-norm": Kernel(
        ("matrix", "row", "row", "statistic", "statistic"),
        lambda fw, x, weight, bias, mean, variance: fw.nn.functional.batch_norm(
            x, mean, variance, weight, bias, training=True
        ),
        jax_batch_norm,
        backward=True,
    ),
    "dropout": Kernel(
        ("matrix",),
        lambda fw, x: fw.nn.functional.dropout(x, 0.2),
        lambda jax, key, x: jax_dropout(jax, key, x, 0.2),
        backward=True,
        random=True,
    ),
    "gather": _same_in_both(lambda _, x, indices: x[indices], "matrix", "indices"),
    "transposed-copy": Kernel(("matrix",), lambda _, x: x.T.contiguous(), lambda _, x: x.T),
    "rand": Kernel(
        ("matrix",),
        lambda fw, x: fw.rand_like(x),
        lambda jax, key, x: jax.random.uniform(key, x.shape),
        random=True,
    ),
    "randn": Kernel(
        ("matrix",),
        lambda fw, x: fw.randn_like(x),
        lambda jax, key, x: jax.random.normal(key, x.shape),
        random=True,
    ),
    "copy": Kernel(("matrix",), lambda _, x: x.clone(), lambda jax, x: jax.numpy.copy(x)),
}

# The kernels that memory limits, and the fewest whole matrices that each reads and writes when
# its passes are separate: forward + backward. Whatever else a framework moves counts against it.
MATRICES_MOVED = {
    "copy": 2,
    **dict.fromkeys(ACTIVATIONS, 2 + 3),
    "add": 3,
    "mul": 3 + 5,
    "exp": 2 + 3,
    "add-row": 2 + 1,
    "mul-column": 2 + 3,
    "sum": 1,
    "sum-dim0": 1,
    "mean-dim1": 1,
    "argmax-dim1": 1,
    "softmax": 2 + 3,
    "cross-entropy": 1 + 2,
    "mse": 2 + 3,
    "batch-norm": 3 + 5,  # Either pass reads its inputs twice, first for the sums over columns.
    "dropout": 2 + 2,  # The mask can be drawn again.
    "gather": 2,
    "transposed-copy": 2,
}
