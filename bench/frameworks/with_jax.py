"""JAX with optax: each piece of work is one jitted function, with its state donated."""

from functools import partial
from itertools import cycle, pairwise
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from bench import kernels
from bench.device import Device
from bench.frameworks import Call
from bench.kernels import DIFFERENTIABLE, KERNELS, operand_layout
from bench.networks import READY_BATCHES, Network
from bench.optimizers import LEARNING_RATE, OPTIMIZERS
from bench.suites import KernelCall, Product, Update, Work

# Arrays are made by NumPy: jax.random would compile a program for every shape.
_rng = np.random.default_rng(0)


def _random(shape: tuple[int, ...], bound: int | None = None, scale: float = 1.0) -> jax.Array:
    if bound:
        return jnp.array(_rng.integers(bound, size=shape, dtype=np.int32))
    return jnp.array(_rng.standard_normal(shape, np.float32) * scale)


def _key(setting: str) -> jax.Array | None:
    return None if setting == "default" else jax.random.key(0, impl=setting)


def _optimizer(name: str) -> optax.GradientTransformation:
    spec = OPTIMIZERS[name]
    return getattr(optax, spec.optax_name)(LEARNING_RATE, **spec.optax_options)


def _initial_model(network: Network) -> tuple[list, list]:
    """Each layer's parameters, and each batch norm's running mean and variance."""
    layers, statistics = [], []
    for inputs, outputs in pairwise(network.widths):
        scale = (3 * inputs) ** -0.5
        layers.append([_random((inputs, outputs), scale=scale), _random((outputs,), scale=scale)])
    if network.batch_norm:
        for layer, width in zip(layers[:-1], network.widths[1:-1], strict=True):
            layer += [jnp.ones(width), jnp.zeros(width)]
            statistics.append([jnp.zeros(width), jnp.ones(width)])
    return layers, statistics


def _loss(network: Network, layers: list, statistics: list, key: Any, x: Any, targets: Any) -> Any:
    new_statistics = []
    for index, (weight, bias, *affine) in enumerate(layers[:-1]):
        x = x @ weight + bias
        if network.batch_norm:
            x, *running = kernels.jax_batch_norm(jax, x, *affine, *statistics[index])
            new_statistics.append(running)
        x = kernels.jax_activation(jax, network.activation, x)
        if network.dropout:
            x = kernels.jax_dropout(jax, jax.random.fold_in(key, index), x, network.dropout)
    weight, bias = layers[-1]
    criterion = kernels.jax_mse if network.loss == "mse" else kernels.jax_cross_entropy
    return criterion(jax, x @ weight + bias, targets), new_statistics


def _batch(network: Network) -> tuple[jax.Array, jax.Array]:
    inputs = _random((network.batch, network.widths[0]))
    if network.loss == "mse":
        return inputs, _random((network.batch, network.widths[-1]))
    return inputs, _random((network.batch,), network.widths[-1])


def _training_step(network: Network, setting: str) -> Call:
    optimizer = _optimizer(network.optimizer)
    loss_and_gradients = jax.value_and_grad(partial(_loss, network), has_aux=True)

    @partial(jax.jit, donate_argnums=0)
    def advance(state: Any, inputs: Any, targets: Any) -> Any:
        layers, statistics, moments, key = state
        key, step_key = jax.random.split(key) if network.dropout else (None, None)
        (loss, statistics), grads = loss_and_gradients(
            layers, statistics, step_key, inputs, targets
        )
        updates, moments = optimizer.update(grads, moments, layers)
        return (optax.apply_updates(layers, updates), statistics, moments, key), loss

    layers, statistics = _initial_model(network)
    state = layers, statistics, jax.jit(optimizer.init)(layers), _key(setting)
    batches = cycle([_batch(network) for _ in range(READY_BATCHES)])

    def step() -> float:
        nonlocal state
        state, loss = advance(state, *next(batches))
        return loss.item()

    return step


def _product(product: Product, blocking: bool) -> Call:
    multiply = jax.jit(lambda a, b: jnp.matmul(*product.oriented(a, b)))
    a, b = (_random(shape) for shape in product.stored_shapes)
    if not blocking:
        return partial(multiply, a, b)
    return lambda: multiply(a, b).block_until_ready()


def _kernel(call: KernelCall, setting: str, blocking: bool) -> Call:
    kernel = KERNELS[call.kernel]
    operands = [_random(*operand_layout(kind, call.rows, call.columns)) for kind in kernel.operands]
    count = sum(kind in DIFFERENTIABLE for kind in kernel.operands)  # These come first.
    leaves, constants, key = operands[:count], operands[count:], _key(setting)

    def forward(key: Any, leaves: list, constants: list) -> Any:
        keys = [key] if kernel.random else []
        output, *statistics = jax.tree.leaves(kernel.jax(jax, *keys, *leaves, *constants))
        return output, statistics

    def both_passes(key: Any, leaves: list, constants: list, upstream: Any) -> Any:
        output, pull_back, statistics = jax.vjp(
            lambda leaves: forward(key, leaves, constants), leaves, has_aux=True
        )
        return output, statistics, pull_back(upstream)

    if kernel.backward:
        upstream = _random(jax.eval_shape(forward, key, leaves, constants)[0].shape)
        run = partial(jax.jit(both_passes), key, leaves, constants, upstream)
    else:
        run = partial(jax.jit(forward), key, leaves, constants)
    if not blocking:
        return run
    return lambda: run()[0].block_until_ready()  # A program's outputs become ready together.


def _update(update: Update, blocking: bool) -> Call:
    optimizer = _optimizer(update.optimizer)

    @partial(jax.jit, donate_argnums=(0, 1))
    def advance(parameter: Any, moments: Any, grad: Any) -> Any:
        updates, moments = optimizer.update(grad, moments, parameter)
        return optax.apply_updates(parameter, updates), moments

    parameter, grad = (_random((update.rows, update.columns)) for _ in range(2))
    moments = optimizer.init(parameter)

    def step() -> jax.Array:
        nonlocal parameter, moments
        parameter, moments = advance(parameter, moments, grad)
        return parameter.block_until_ready() if blocking else parameter

    return step


class Jax:
    def __init__(self, device: Device, async_dispatch: bool) -> None:
        self.blocking = not device.is_gpu  # Whether each call waits for its own results.
        if device.is_gpu:  # JAX would use TF32 unasked.
            precision = "tensorfloat32" if device.tf32 else "highest"
            jax.config.update("jax_default_matmul_precision", precision)
        else:
            jax.config.update("jax_cpu_enable_async_dispatch", async_dispatch)

    def settings(self, work: Work) -> list[str]:
        draws_numbers = (isinstance(work, Network) and work.dropout > 0) or (
            isinstance(work, KernelCall) and KERNELS[work.kernel].random
        )
        return ["threefry2x32", "rbg"] if draws_numbers else ["default"]

    def build(self, work: Work, setting: str) -> Call:
        match work:
            case Network():
                return _training_step(work, setting)
            case Product():
                return _product(work, self.blocking)
            case KernelCall():
                return _kernel(work, setting, self.blocking)
            case Update():
                return _update(work, self.blocking)
        raise TypeError(f"cannot build {work!r}")

    def synchronize(self, last_result: object) -> None:
        if not self.blocking:
            jax.block_until_ready(last_result)  # A GPU runs the programs in order.

    def gpu_name(self) -> str | None:
        try:
            return jax.devices()[0].device_kind
        except (RuntimeError, AssertionError):  # The latter if JAX sees no NVIDIA device at all.
            return None

    def describe(self) -> dict[str, object]:
        return {}
