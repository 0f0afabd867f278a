"""Batch normalisation: values, gradients, running statistics and cancellation."""

import contextlib

import numpy as np
import pytest
import torch

import quickgrad
from checks import (
    FLOATS,
    GuardedMemory,
    assert_all_close,
    assert_close,
    assert_equal,
    leaves,
    normal,
    value_and_gradients,
)
from quickgrad.nn import functional as F

SHAPES = [(5, 1), (4, 3), (9, 16), (7, 37), (128, 100), (1, 3, 7), (4, 5, 19), (3, 2, 4, 5)]
LARGE_SHAPES = [(523, 261), (70, 1031), (20_011, 5), (33, 7, 601)]


def arguments(shape, dtype):
    """Input, weight, bias, running mean and running variance."""
    weight, bias, mean, spread = (normal(shape[1], dtype=dtype, seed=i) for i in range(4))
    return 2 * normal(*shape, dtype=dtype) + 1, weight, bias, mean, 0.5 + spread**2


def results(lib, shape, dtype, *, affine=(True, True), prepare=lambda x: x, **options):
    x, weight, bias, mean, variance = arguments(shape, dtype)
    running = [lib.tensor(mean), lib.tensor(variance)]
    learned = {
        name: array
        for name, array, used in zip(["weight", "bias"], [weight, bias], affine, strict=True)
        if used
    }

    def normalise(lib, x, *parameters):
        named = dict(zip(learned, parameters, strict=True))
        return lib.nn.functional.batch_norm(prepare(x), *running, **named, **options)

    return value_and_gradients(lib, normalise, x, *learned.values()) + running


def assert_follows_pytorch(*case, **options):
    assert_all_close(results(quickgrad, *case, **options), results(torch, *case, **options))


@pytest.mark.parametrize("training", [True, False], ids=["train", "eval"])
@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("shape", SHAPES + LARGE_SHAPES, ids=str)
def test_values_gradients_and_statistics_follow_pytorch(shape, dtype, training, isa):
    assert_follows_pytorch(shape, dtype, training=training)


@pytest.mark.parametrize("training", [True, False], ids=["train", "eval"])
@pytest.mark.parametrize(
    "options",
    [
        {"affine": (False, False)},
        {"affine": (True, False)},
        {"affine": (False, True)},
        {"momentum": 0.0},
        {"momentum": 1.0},
        {"momentum": 0.3, "eps": 0.5},
        {"prepare": lambda x: x[::2]},
        {"prepare": lambda x: x.transpose(0, 1).contiguous().transpose(0, 1)},
    ],
)
def test_options_and_layouts_follow_pytorch(options, training, isa):
    for shape in [(11, 37), (6, 5, 19)]:
        assert_follows_pytorch(shape, "float32", training=training, **options)


@pytest.mark.parametrize("shape", [(7, 37), (4, 5, 19)], ids=str)
def test_training_follows_the_definition(shape, isa):
    x, _, _, mean, variance = arguments(shape, "float64")
    axes = (0, *range(2, x.ndim))
    running = quickgrad.tensor(np.stack([mean, variance], 1))
    y = F.batch_norm(quickgrad.tensor(x), running[:, 0], running[:, 1], training=True)
    centred = x - x.mean(axes, keepdims=True)
    assert_close(y, centred / np.sqrt(x.var(axes, keepdims=True) + 1e-5))
    assert_close(running[:, 0], 0.9 * mean + 0.1 * x.mean(axes))
    assert_close(running[:, 1], 0.9 * variance + 0.1 * x.var(axes, ddof=1))


@pytest.mark.parametrize("training", [True, False], ids=["train", "eval"])
@pytest.mark.parametrize("shape", [(5, 3), (2, 3, 4)], ids=str)
def test_gradients_follow_finite_differences(shape, training, isa):
    *learned, mean, variance = arguments(shape, "float64")

    def normalise(x, weight, bias):
        running = quickgrad.tensor(mean), quickgrad.tensor(variance)
        return F.batch_norm(x, *running, weight, bias, training)

    assert quickgrad.autograd.gradcheck(normalise, leaves(quickgrad, *learned))


def test_two_batches_may_share_running_statistics_before_backward():
    def twice(lib, a, b):
        running = lib.zeros(3), lib.ones(3)
        first, second = (lib.nn.functional.batch_norm(x, *running, training=True) for x in (a, b))
        return first * second

    arrays = normal(6, 3), normal(6, 3, seed=1)
    assert_all_close(*(value_and_gradients(lib, twice, *arrays) for lib in (quickgrad, torch)))


@pytest.mark.parametrize("shape", [(100, 3), (7, 37), (50_001, 3), (9, 3, 35)], ids=str)
@pytest.mark.parametrize("value", [12345.678, -0.1, 1e20, 3e38])
def test_a_constant_channel_becomes_exactly_zero(shape, value, isa):
    mean, variance = quickgrad.zeros(shape[1]), quickgrad.ones(shape[1])
    y = F.batch_norm(quickgrad.full(shape, value), mean, variance, training=True, momentum=1.0)
    assert not y.any() and not variance.any()
    assert not F.batch_norm(quickgrad.full(shape, value), mean, variance).any()


@pytest.mark.parametrize("shape", [(100, 19), (50_001, 3), (40, 3, 35)], ids=str)
@pytest.mark.parametrize("first_row", [10_000, 0], ids=["typical first row", "outlier first"])
def test_a_large_mean_does_not_swamp_the_variance(shape, first_row, isa):
    x = 10_000 + normal(*shape)
    x[0] = first_row

    def normalise(lib, x):
        return lib.nn.functional.batch_norm(x, None, None, training=True)

    exact = value_and_gradients(torch, normalise, x.astype(np.float64))
    # The mean itself is only known to half a unit in the last place of 10,000, or 5e-4.
    expected = [result.float() for result in exact]
    assert_all_close(value_and_gradients(quickgrad, normalise, x), expected, tolerance=1e-3)


def test_nan_stays_in_its_channel(isa):
    for channel in range(37):
        x = quickgrad.randn(4, 37)
        x[2, channel] = np.nan
        y = F.batch_norm(x, None, None, training=True)
        assert_equal(y.isnan(), np.tile(np.arange(37) == channel, (4, 1)))


@pytest.mark.parametrize("training", [True, False], ids=["train", "eval"])
def test_operands_ending_at_a_guard_page(training, isa):
    memories = [GuardedMemory() for _ in range(5)]
    for shape in [(5, size) for size in range(1, 34)] + [(5, 2, size) for size in range(1, 34)]:
        arrays = arguments(shape, "float32")
        x, weight, bias, mean, variance = map(GuardedMemory.place, memories, arrays)
        learned = [tensor.requires_grad_() for tensor in (x, weight, bias)]
        y = F.batch_norm(x, mean, variance, weight, bias, training)
        quickgrad.autograd.grad(y, learned, x.detach())
        assert_close(y, results(torch, shape, "float32", training=training)[0])


@pytest.mark.parametrize("shape", [(1, 3), (1, 3, 1)], ids=str)
def test_one_value_per_channel_is_an_error_in_training_only(shape):
    mean, variance = quickgrad.zeros(3), quickgrad.ones(3)
    with pytest.raises((RuntimeError, ValueError), match=r"batch_norm.*\b1, 3\b"):
        F.batch_norm(quickgrad.ones(shape), mean, variance, training=True)
    assert_all_close([mean, variance], [[0, 0, 0], [1, 1, 1]])
    assert_close(
        F.batch_norm(quickgrad.ones(shape), mean, variance, eps=3.0),
        np.full(shape, 0.5, np.float32),
    )


def test_an_empty_batch_never_spoils_the_running_statistics():
    mean, variance = quickgrad.zeros(3), quickgrad.ones(3)
    assert F.batch_norm(quickgrad.ones(0, 3), mean, variance).shape == (0, 3)
    with contextlib.suppress(RuntimeError, ValueError):
        F.batch_norm(quickgrad.ones(0, 3), mean, variance, training=True)
    assert_all_close([mean, variance], [[0, 0, 0], [1, 1, 1]])
