"""Floating-point behaviour at the edges: extremes, NaN, long sums, subnormals and accuracy."""

import functools
import itertools
import math
import sys

import numpy as np
import pytest
import torch

import quickgrad
from checks import (
    FLOATS,
    as_array,
    assert_close,
    assert_equal,
    leaves,
    normal,
    run_python,
    thread_count,
)
from quickgrad.nn import functional as F

INF, NAN = math.inf, math.nan
each_float = pytest.mark.parametrize("dtype", FLOATS)


def with_gradient(function, array, lib=quickgrad):
    """The values of `function`, and the gradient of their sum, as arrays."""
    (x,) = leaves(lib, array)
    y = function(x)
    y.sum().backward()
    return as_array(y), as_array(x.grad)


def named(lib, name):
    """An activation or function of one tensor."""
    if name == "tanh_gelu":
        return lambda x: lib.nn.functional.gelu(x, approximate="tanh")
    return getattr(lib, name) if hasattr(lib.Tensor, name) else getattr(lib.nn.functional, name)


# Losses.


@each_float
@pytest.mark.parametrize("logit", [1e8, -1e8, 3e38, -3e38])
@pytest.mark.parametrize("classes", [2, 16, 37])
def test_huge_equal_logits(logit, classes, dtype, isa):
    logits = np.full((1, classes), logit, dtype)
    one_hot = np.eye(classes, dtype=dtype)[[1]]
    for loss in [
        lambda x: F.cross_entropy(x, quickgrad.tensor([1])),
        lambda x: F.cross_entropy(x, quickgrad.tensor(one_hot)),
        lambda x: F.nll_loss(x.log_softmax(1), quickgrad.tensor([1])),
        lambda x: -x.t().softmax(0)[1, 0].log(),
    ]:
        value, gradient = with_gradient(loss, logits)
        assert_close(value, math.log(classes))
        assert_close(gradient, 1 / classes - one_hot)
    smoothed = F.cross_entropy(quickgrad.tensor(logits), quickgrad.tensor([1]), label_smoothing=0.1)
    assert_close(smoothed, math.log(classes))


@each_float
def test_far_apart_logits(dtype, isa):
    logits = np.array([[1e4, 0, -1e4], [1e4, 0, -1e4]], dtype)
    labels = quickgrad.tensor([0, 2])
    value, gradient = with_gradient(lambda x: F.cross_entropy(x, labels, reduction="none"), logits)
    assert_equal(value, [0, 2e4])
    assert_equal(gradient, [[0, 0, 0], [1, 0, -1]])
    assert_equal(quickgrad.tensor(logits).logsumexp(1), [1e4, 1e4])


@each_float
@pytest.mark.parametrize("classes", [2, 5, 16, 37])
def test_masked_classes_cost_nothing(classes, dtype, isa):
    allowed = np.eye(classes, dtype=dtype)
    logits = np.where(allowed, 0, -INF).astype(dtype)
    weight = quickgrad.ones(classes, dtype=getattr(quickgrad, dtype))
    targets = [quickgrad.tensor(allowed), quickgrad.arange(classes)]
    for target, options in itertools.product(targets, [{}, {"weight": weight}]):
        loss = functools.partial(F.cross_entropy, target=target, **options)
        value, gradient = with_gradient(loss, logits)
        assert value == 0 and not gradient.any()
    for dim in (0, 1):
        assert_equal(quickgrad.tensor(logits).softmax(dim), allowed)
        assert_equal(quickgrad.tensor(logits).log_softmax(dim), logits)
    assert F.cross_entropy(quickgrad.tensor(logits), (targets[1] + 1) % classes).item() == INF


@pytest.mark.parametrize("name", ["cross_entropy", "nll_loss"])
@pytest.mark.parametrize("junk", [NAN, INF, -INF])
def test_ignored_rows_add_nothing_to_the_loss_whatever_they_hold(name, junk, isa):
    logits, labels = quickgrad.tensor([[1.0, 2.0], [junk, junk]]), quickgrad.tensor([0, -100])
    assert_equal(getattr(F, name)(logits, labels), getattr(F, name)(logits[:1], labels[:1]))


def test_a_batch_with_every_label_ignored_gives_zero_gradients(isa):
    labels = quickgrad.full((3,), -100)
    value, gradient = with_gradient(lambda x: F.cross_entropy(x, labels), normal(3, 4))
    assert np.isnan(value) and not gradient.any()


def test_logsumexp_of_infinities(isa):
    x = quickgrad.tensor([[-INF, -INF], [INF, 0], [-INF, 0], [INF, INF]])
    assert_equal(x.logsumexp(1), [-INF, INF, 0, INF])


@each_float
def test_binary_cross_entropy_at_certainty(dtype, isa):
    p, y = (np.tile(np.array(values, dtype), 9) for values in ([0, 1, 0, 1], [0, 1, 1, 0]))
    (value, gradient), (_, expected) = (
        with_gradient(
            lambda p, lib=lib: lib.nn.functional.binary_cross_entropy(
                p, lib.tensor(y), reduction="none"
            ),
            p,
            lib,
        )
        for lib in (quickgrad, torch)
    )
    assert_equal(value, [0, 0, 100, 100] * 9)
    np.testing.assert_allclose(gradient, expected, rtol=1e-6)


@each_float
def test_logistic_loss_at_zero_and_at_extremes(dtype, isa):
    # Logit, target, loss and gradient.
    rows = [
        (0, 0, math.log(2), 0.5),
        (0, 1, math.log(2), -0.5),
        (1e4, 0, 1e4, 1),
        (-1e4, 1, 1e4, -1),
        (1e4, 1, 0, 0),
        (-3e38, 0, 0, 0),
        (-30, 0, math.exp(-30), math.exp(-30)),
    ]
    x, y, losses, gradients = np.array(rows * 5, dtype).T.copy()
    value, gradient = with_gradient(
        lambda x: F.binary_cross_entropy_with_logits(x, quickgrad.tensor(y), reduction="none"), x
    )
    np.testing.assert_allclose(value, losses, rtol=1e-6)
    np.testing.assert_allclose(gradient, gradients, rtol=1e-6)


# Extremes.

# The values, then the slopes, at -inf, -huge, huge and inf.
HUGE = 3e38
LIMITS = {
    "relu": ([0, 0, HUGE, INF], [0, 0, 1, 1]),
    "leaky_relu": ([-INF, -HUGE / 100, HUGE, INF], [0.01, 0.01, 1, 1]),
    "elu": ([-1, -1, HUGE, INF], [0, 0, 1, 1]),
    "gelu": ([0, 0, HUGE, INF], [0, 0, 1, 1]),
    "tanh_gelu": ([0, 0, HUGE, INF], [0, 0, 1, 1]),
    "silu": ([0, 0, HUGE, INF], [0, 0, 1, 1]),
    "softplus": ([0, 0, HUGE, INF], [0, 0, 1, 1]),
    "sigmoid": ([0, 0, 1, 1], [0, 0, 0, 0]),
    "tanh": ([-1, -1, 1, 1], [0, 0, 0, 0]),
    "exp": ([0, 0, INF, INF], [0, 0, INF, INF]),
    "expm1": ([-1, -1, INF, INF], [0, 0, INF, INF]),
}


@each_float
@pytest.mark.parametrize("name", LIMITS)
def test_activations_reach_their_limits(name, dtype, isa):
    results = with_gradient(named(quickgrad, name), np.array([-INF, -HUGE, HUGE, INF] * 9, dtype))
    for result, limits in zip(results, LIMITS[name], strict=True):
        np.testing.assert_allclose(result, limits * 9, rtol=1e-6)


SPECIAL_VALUES = [0.0, -0.0, 1.0, -1.0, 0.5, -2.5, 3.0, 2.0**23 + 1, -1e10, 1e30, INF, -INF, NAN]


@each_float
@pytest.mark.parametrize(
    "name",
    [
        "neg",
        "abs",
        "sqrt",
        "rsqrt",
        "square",
        "reciprocal",
        "log",
        "log1p",
        "sin",
        "cos",
        "floor",
        "ceil",
        "round",
        "trunc",
    ],
)
def test_functions_of_special_values_follow_pytorch(name, dtype, isa):
    x = np.array(SPECIAL_VALUES * 3, dtype)
    ours, theirs = (as_array(named(lib, name)(lib.tensor(x))) for lib in (quickgrad, torch))
    np.testing.assert_allclose(ours, theirs, rtol=4 * np.finfo(dtype).eps)


@each_float
@pytest.mark.parametrize(
    "name",
    [
        "add",
        "subtract",
        "multiply",
        "divide",
        "power",
        "maximum",
        "minimum",
        "remainder",
        "floor_divide",
    ],
)
def test_arithmetic_on_special_values_follows_numpy(name, dtype, isa):
    x, y = np.array(list(itertools.product(SPECIAL_VALUES, repeat=2)), dtype).T.copy()
    short_name = name[:3] if name in ("subtract", "multiply", "divide", "power") else name
    with np.errstate(all="ignore"):
        expected = getattr(np, name)(x, y)
    result = getattr(quickgrad, short_name)(quickgrad.tensor(x), quickgrad.tensor(y))
    np.testing.assert_allclose(result.numpy(), expected, rtol=4 * np.finfo(dtype).eps)


def test_division_by_a_number_is_correctly_rounded(isa):
    x = np.arange(1000, dtype=np.float32)
    for divisor in (3, 255, 1e-39):
        with np.errstate(over="ignore"):
            assert_equal(quickgrad.tensor(x) / divisor, x / np.float32(divisor))


@pytest.mark.parametrize("dtype", ["int64", "int32"])
def test_integer_extremes_wrap_and_never_trap(dtype, isa):
    limits = np.iinfo(dtype)
    low, high = (quickgrad.tensor(np.full(19, value, dtype)) for value in (limits.min, limits.max))
    for wrapped in (high + 1, -low, low // -1, low.div(-1, rounding_mode="trunc")):
        assert_equal(wrapped, low)
    assert not (low % -1).any()
    assert_equal(high // 1, high)
    assert (high > high - 1).all() and (high != limits.max - 1).all()
    assert (low.max().item(), high.min().item()) == (limits.min, limits.max)
    assert_equal(high.clamp(max=limits.max - 1), high - 1)


def test_small_integers_are_summed_and_compared_in_full(isa):
    pixels = quickgrad.full((300_000,), 255, dtype=quickgrad.uint8)
    assert pixels.sum().item() == 255 * 300_000 and (pixels > 0).sum().item() == 300_000
    assert quickgrad.full((5,), 2**31 - 1, dtype=quickgrad.int32).sum().item() == 5 * (2**31 - 1)
    assert quickgrad.tensor([2**60, 1]).sum().item() == 2**60 + 1


# NaN.

NAN_SIZES = [1, 3, 16, 37, 83]


def with_nan_on_the_diagonal(size, dtype):
    return np.where(np.eye(size, dtype=bool), NAN, 0.1 + np.abs(normal(size, size))).astype(dtype)


ELEMENTWISE = {
    **{name: named(quickgrad, name) for name in [*LIMITS, "log", "log1p", "sqrt", "abs", "round"]},
    "relu_": lambda x: x.clone().relu_(),
    "clamp": lambda x: x.clamp(0.5, 1),
    "clamp min": lambda x: x.clamp(min=0.5),
    "clamp max": lambda x: x.clamp(max=0.5),
    "maximum left": lambda x: x.maximum(quickgrad.ones_like(x)),
    "maximum right": lambda x: quickgrad.ones_like(x).maximum(x),
    "minimum left": lambda x: x.minimum(quickgrad.ones_like(x)),
    "minimum right": lambda x: quickgrad.ones_like(x).minimum(x),
    "dropout": lambda x: F.dropout(x, 0.5),
    **{
        name: lambda x, name=name: getattr(F, name)(x, quickgrad.ones_like(x), reduction="none")
        for name in [
            "l1_loss",
            "mse_loss",
            "smooth_l1_loss",
            "huber_loss",
            "binary_cross_entropy_with_logits",
        ]
    },
}


@each_float
@pytest.mark.parametrize("name", ELEMENTWISE)
def test_nan_comes_out_of_its_own_lane_and_no_other(name, dtype, isa):
    for size in NAN_SIZES:
        for row in with_nan_on_the_diagonal(size, dtype):
            assert_equal(ELEMENTWISE[name](quickgrad.tensor(row)).isnan(), np.isnan(row))


REDUCTIONS = {
    **{
        name: lambda x, dim, name=name: getattr(x, name)(dim=dim)
        for name in ["sum", "mean", "prod", "amax", "amin", "norm", "logsumexp"]
    },
    "max": lambda x, dim: x.max(dim).values,
    "min": lambda x, dim: x.min(dim).values,
    "var": lambda x, dim: x.var(dim, correction=0),
    "softmax": lambda x, dim: x.softmax(dim).select(dim, 0),
    "log_softmax": lambda x, dim: x.log_softmax(dim).select(dim, -1),
    "cross_entropy": lambda x, dim: F.cross_entropy(
        x.transpose(dim, 1), quickgrad.zeros(x.size(1 - dim)).long(), reduction="none"
    ),
}


@each_float
@pytest.mark.parametrize("name", REDUCTIONS)
def test_nan_survives_a_reduction_from_every_position(name, dtype, isa):
    for size in NAN_SIZES:
        rows = np.vstack([with_nan_on_the_diagonal(size, dtype), np.ones((1, size), dtype)])
        for array, dim in [(rows, 1), (rows.T.copy(), 0)]:
            assert_equal(
                REDUCTIONS[name](quickgrad.tensor(array), dim).isnan(), [True] * size + [False]
            )


@each_float
@pytest.mark.parametrize("name", ["max", "min"])
def test_the_first_nan_is_the_extreme(name, dtype, isa):
    for size, position in [*((83, i) for i in range(83)), (300_001, 0), (300_001, 200_000)]:
        x = quickgrad.rand(size, dtype=getattr(quickgrad, dtype))
        x[position] = x[-1] = NAN
        assert getattr(x, name)().isnan()
        assert getattr(x, f"arg{name}")().item() == getattr(x, name)(0).indices.item() == position


@each_float
def test_extremes_of_infinities_alone(dtype, isa):
    x = quickgrad.tensor(np.full((3, 37), INF, dtype))
    assert (x.min().item(), (-x).max().item()) == (INF, -INF)
    assert not x.argmin(1).any() and not (-x).argmax(0).any()
    assert (x.sum().item(), x.mean().item(), x.norm().item()) == (INF, INF, INF)


def test_unselected_nan_stays_out_of_values_and_gradients(isa):
    keep = quickgrad.arange(37) % 2 == 0
    upstream = quickgrad.where(keep, 1.0, NAN)
    assert_equal(upstream.masked_fill(~keep, 0), keep.float())
    for select in (lambda x: quickgrad.where(keep, x, 0.0), lambda x: (x * keep).relu()):
        x = quickgrad.ones(37, requires_grad=True)
        select(x).backward(upstream)
        assert_equal(x.grad, keep.float())


# Long sums.


def test_the_mean_of_twenty_million_ones(isa):
    ones = quickgrad.ones(20_000_000, 2)
    assert_equal(ones.mean(0), [1, 1])
    assert_equal(ones.view(2, -1).mean(1), [1, 1])
    assert ones.sum().item() == 40_000_000 and ones[:, 0].sum().item() == 20_000_000


LENGTH = 3_000_000
TENTH = float(np.float32(0.1))


def tenths(*shape):
    return quickgrad.full(shape, 0.1)


def gradient_of_a_shared_term(combine):
    term = quickgrad.zeros(2, requires_grad=True)
    combine(term).backward(tenths(LENGTH, 2))
    return term.grad


LONG_SUMS = {
    "sum": (lambda: tenths(LENGTH).sum(), LENGTH * TENTH),
    "sum of rows": (lambda: tenths(LENGTH // 10, 19).sum(0), LENGTH // 10 * TENTH),
    "sum of a middle dimension": (lambda: tenths(2, LENGTH // 2, 2).sum(1), LENGTH // 2 * TENTH),
    "sum of outer dimensions": (lambda: tenths(LENGTH // 2, 2, 2).sum((0, 2)), LENGTH * TENTH),
    "sum of an expansion": (lambda: tenths(1).expand(LENGTH).sum(), LENGTH * TENTH),
    "norm": (lambda: tenths(LENGTH).norm(), math.sqrt(LENGTH) * TENTH),
    "std": (lambda: (tenths(LENGTH, 1) * quickgrad.tensor([1, -1])).std(correction=0), TENTH),
    "dot": (lambda: tenths(LENGTH).dot(quickgrad.ones(LENGTH)), LENGTH * TENTH),
    "softmax": (
        lambda: quickgrad.cat([tenths(1) * 0, -tenths(LENGTH)]).softmax(0)[0],
        1 / (1 + LENGTH * math.exp(-TENTH)),
    ),
    "mse_loss": (lambda: F.mse_loss(tenths(LENGTH), quickgrad.zeros(LENGTH)), TENTH**2),
    "cross_entropy": (
        lambda: F.cross_entropy(tenths(LENGTH // 3, 3), tenths(LENGTH // 3).long()),
        math.log(3),
    ),
    "broadcast gradient": (
        lambda: gradient_of_a_shared_term(lambda b: b + tenths(LENGTH, 2)),
        LENGTH * TENTH,
    ),
    "bias gradient": (
        lambda: gradient_of_a_shared_term(lambda b: F.linear(tenths(LENGTH, 1), tenths(2, 1), b)),
        LENGTH * TENTH,
    ),
}


@pytest.mark.parametrize("name", LONG_SUMS)
def test_long_sums_do_not_drift(name, isa):
    compute, expected = LONG_SUMS[name]
    np.testing.assert_allclose(as_array(compute()), expected, rtol=1e-5)


@pytest.mark.parametrize("dim", [None, 0, 1])
def test_variance_does_not_cancel(dim, isa):
    assert not quickgrad.full((100, 37), 12345.678).var(dim).any()
    x = 10_000 + normal(1000, 37)
    assert_close(
        quickgrad.tensor(x).var(dim), x.astype(np.float64).var(dim, ddof=1).astype(np.float32)
    )


# Subnormals.


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("SGD", {"momentum": 0.9}),
        ("RMSprop", {"alpha": 0.9, "momentum": 0.9, "centered": True}),
        ("Adadelta", {}),
        ("Adam", {}),
        ("AdamW", {"betas": (0.9, 0.9), "amsgrad": True}),
    ],
)
def test_decaying_optimizer_state_never_lingers_in_the_slow_subnormal_range(name, options, isa):
    w = quickgrad.ones(37, requires_grad=True)
    optimizer = getattr(quickgrad.optim, name)([w], **options)
    w.grad = quickgrad.full((37,), 1e-3)
    for step in range(1501):
        optimizer.step()
        w.grad.zero_()
        if step % 50 == 0:
            for key, value in optimizer.state[w].items():
                sizes = np.abs(as_array(value))
                assert not sizes[sizes < np.finfo(np.float32).tiny].any(), f"{key} at step {step}"
    assert w.isfinite().all()


@pytest.mark.parametrize("threads", [1, 3])
def test_subnormals_outside_quickgrad_stay_non_zero(threads, isa):
    w = quickgrad.ones(300, 300, requires_grad=True)
    with thread_count(threads):
        (w @ w).sigmoid().sum().backward()
        quickgrad.optim.Adam([w]).step()
        with pytest.raises(IndexError):
            F.cross_entropy(w, quickgrad.full((300,), 300))
    # Text, because with subnormals off a comparison would read both sides as zero.
    assert repr(sys.float_info.min / 4 * 2) == "1.1125369292536007e-308"


def test_importing_leaves_subnormals_on():
    source = "import sys, quickgrad; print(sys.float_info.min / 4 * 2)"
    assert run_python(source) == "1.1125369292536007e-308"


@pytest.mark.parametrize("size", [3, 300_000])
def test_copies_keep_subnormals(size, isa):
    array = np.full((2, size), 1e-40, np.float32)
    x = quickgrad.tensor(array)
    for copied in (x.clone(), x.t().contiguous().t(), x[[1, 0]], quickgrad.cat([x[:1], x[1:]])):
        assert_equal(copied, array)


# Accuracy.


def sweep(low, high, dtype):
    """Even steps over the range, and geometric ones towards zero from both sides."""
    sizes = np.geomspace(1e-30, max(-low, high), 10_000)
    points = np.concatenate([np.linspace(low, high, 20_001), sizes, -sizes, 1 + sizes, 1 - sizes])
    return points[(low <= points) & (points <= high)].astype(dtype)


def logistic(x):
    return 1 / (1 + np.exp(-x))


def normal_cdf(x):
    return torch.special.erfc(torch.from_numpy(-x / math.sqrt(2))).numpy() / 2


def units_of_error(actual, exact, floor=0.0):
    """The largest error, in units of the dtype's epsilon times the exact size or `floor`."""
    limits = np.finfo(actual.dtype)
    return (
        np.abs(actual - exact) / np.maximum(np.abs(exact), max(floor, limits.tiny))
    ).max() / limits.eps


# The reference, the range for float32 and the range for float64.
ACCURATE_EVERYWHERE = {
    "exp": (np.exp, (-87, 88.72), (-708, 709.78)),
    "expm1": (np.expm1, (-100, 88.72), (-800, 709.78)),
    "log": (np.log, (1.2e-38, 3e38), (1e-307, 1e307)),
    "log1p": (np.log1p, (-0.999999, 3e38), (-0.999999, 1e307)),
    "tanh": (np.tanh, (-20, 20), (-40, 40)),
    "sigmoid": (logistic, (-87, 100), (-708, 800)),
    "silu": (lambda x: x * logistic(x), (-87, 100), (-708, 800)),
    "softplus": (lambda x: np.logaddexp(0, x), (-87, 19.9), (-708, 19.9)),
    "elu": (lambda x: np.where(x > 0, x, np.expm1(x)), (-100, 10), (-800, 10)),
    "sin": (np.sin, (-1e4, 1e4), (-1e4, 1e4)),
    "cos": (np.cos, (-1e4, 1e4), (-1e4, 1e4)),
    "rsqrt": (lambda x: x**-0.5, (1.2e-38, 3e38), (1e-307, 1e307)),
}


@each_float
@pytest.mark.parametrize("name", ACCURATE_EVERYWHERE)
def test_relative_error_is_a_few_units_in_the_last_place(name, dtype, isa):
    reference, *ranges = ACCURATE_EVERYWHERE[name]
    x = sweep(*ranges[FLOATS.index(dtype)], dtype)
    result = named(quickgrad, name)(quickgrad.tensor(x)).numpy()
    assert units_of_error(result, reference(x.astype(np.float64))) <= 4


@each_float
def test_gelu_is_accurate(dtype, isa):
    x = sweep(-12, 12, dtype)
    exact = x.astype(np.float64)
    value, slope = with_gradient(F.gelu, x)
    density = np.exp(-(exact**2) / 2) / math.sqrt(2 * math.pi)
    # Left of -1 the value falls off so fast that only its absolute error can be that small.
    assert units_of_error(value[x >= -1], (exact * normal_cdf(exact))[x >= -1]) <= 8
    assert units_of_error(value, exact * normal_cdf(exact), floor=1) <= 4
    assert units_of_error(slope, normal_cdf(exact) + exact * density, floor=1) <= 4


@pytest.mark.parametrize("name", ["tanh", "sigmoid", "silu", "softplus", "elu", "tanh_gelu"])
def test_float32_activations_and_slopes_follow_float64(name, isa):
    x = sweep(-30, 30, "float32")
    results = with_gradient(named(quickgrad, name), x)
    exact = with_gradient(named(torch, name), x.astype(np.float64), torch)
    for result, expected in zip(results, exact, strict=True):
        assert units_of_error(result, expected, floor=1) <= 16


@each_float
def test_exact_points(dtype, isa):
    points = {"exp": (0, 1), "log": (1, 0), "tanh": (0, 0), "sigmoid": (0, 0.5), "gelu": (0, 0)}
    for name, (x, y) in points.items():
        assert_equal(
            named(quickgrad, name)(quickgrad.tensor(np.full(37, x, dtype))), [y] * 37, name
        )
    x = quickgrad.tensor(sweep(-200, 200, dtype))
    assert x.tanh().abs().max() == 1 and x.sigmoid().max() == 1 and x.sigmoid().min() >= 0
    assert_equal(x.neg().tanh(), x.tanh().neg())
