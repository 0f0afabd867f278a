"""Random streams: seeding, state, distributions and dropout.

The statistical bounds are five standard errors wide, and the seeds are fixed.
"""

import math
from collections import Counter

import numpy as np
import pytest

import quickgrad
from checks import FLOATS, INTEGERS, assert_close, assert_equal, leaves, normal, run_python
from quickgrad.nn import functional as F

COUNT = 200_003
DRAWS = {
    "rand": lambda **source: quickgrad.rand(67, **source),
    "randn": lambda **source: quickgrad.randn(67, **source),
    "randn float64": lambda **source: quickgrad.randn(67, dtype=quickgrad.float64, **source),
    "randint": lambda **source: quickgrad.randint(1000, (67,), **source),
    "randperm": lambda **source: quickgrad.randperm(67, **source),
    "normal": lambda **source: quickgrad.normal(1.0, 2.0, (67,), **source),
    "bernoulli": lambda **source: quickgrad.bernoulli(quickgrad.full((67,), 0.5), **source),
    "uniform_": lambda **source: quickgrad.empty(67).uniform_(**source),
    "normal_": lambda **source: quickgrad.empty(67).normal_(**source),
    "bernoulli_": lambda **source: quickgrad.empty(67).bernoulli_(0.5, **source),
}
DEFAULT_DRAWS = DRAWS | {
    "rand_like": lambda: quickgrad.rand_like(quickgrad.empty(67)),
    "randn_like": lambda: quickgrad.randn_like(quickgrad.empty(67)),
    "dropout": lambda: F.dropout(quickgrad.ones(67)),
}


def assert_fraction(events, probability):
    error = math.sqrt(probability * (1 - probability) / events.size)
    assert events.mean() == pytest.approx(probability, abs=5 * error)


def assert_uncorrelated(a, b):
    assert abs(np.corrcoef(a, b)[0, 1]) < 5 / math.sqrt(len(a))


@pytest.mark.parametrize("name", DEFAULT_DRAWS)
def test_seeds_and_states_reproduce_a_stream(name, isa):
    draw = DEFAULT_DRAWS[name]
    quickgrad.manual_seed(7)
    first = draw()
    state = quickgrad.get_rng_state()
    second = draw()
    assert not first.equal(second)
    quickgrad.manual_seed(7)
    assert_equal(draw(), first)
    quickgrad.manual_seed(7 + 2**32)
    assert not draw().equal(first)
    quickgrad.set_rng_state(state)
    assert_equal(draw(), second)


@pytest.mark.parametrize("name", DRAWS)
def test_a_generator_has_its_own_stream(name):
    default_state = quickgrad.get_rng_state()
    generator = quickgrad.Generator().manual_seed(7)
    first = DRAWS[name](generator=generator)
    twin = quickgrad.Generator()
    twin.set_state(generator.get_state())
    assert_equal(DRAWS[name](generator=twin), DRAWS[name](generator=generator))
    assert_equal(quickgrad.get_rng_state(), default_state)
    quickgrad.manual_seed(7)
    assert_equal(DRAWS[name](), first)


@pytest.mark.parametrize("name", DEFAULT_DRAWS)
def test_a_stream_is_the_same_on_each_instruction_set(name, isa):
    results = []
    for instruction_set in (quickgrad._C.instruction_sets()[0], isa):
        quickgrad._C.set_instruction_set(instruction_set)
        quickgrad.manual_seed(3)
        results.append(DEFAULT_DRAWS[name]())
    assert_close(*results)


def test_a_stream_is_the_same_in_a_new_process():
    source = "import quickgrad; quickgrad.manual_seed(5); print(quickgrad.randn(5).tolist())"
    quickgrad.manual_seed(5)
    assert run_python(source) == str(quickgrad.randn(5).tolist())


@pytest.mark.parametrize("seed", [0, 42, 2**63, 2**64 - 1])
def test_generators_remember_their_seed(seed):
    assert quickgrad.manual_seed(seed) is quickgrad.default_generator
    quickgrad.rand(3)
    assert quickgrad.default_generator.initial_seed() == seed


def test_a_damaged_state_is_refused():
    state = quickgrad.get_rng_state()
    with pytest.raises((RuntimeError, ValueError)):
        quickgrad.set_rng_state(state[:-1])
    assert_equal(quickgrad.get_rng_state(), state)


@pytest.mark.parametrize("dtype", FLOATS)
def test_uniform_values(dtype, isa):
    values = quickgrad.rand(COUNT, dtype=getattr(quickgrad, dtype)).numpy()
    assert values.dtype == dtype and 0 <= values.min() < values.max() < 1
    for bound in (0.001, 0.1, 0.5, 0.9, 0.999):
        assert_fraction(values < bound, bound)
    assert len(np.unique(values)) > (0.99 * COUNT if dtype == "float32" else COUNT - 1)
    shifted = quickgrad.from_numpy(values).uniform_(-3, 5).numpy()
    assert -3 <= shifted.min() < shifted.max() < 5
    assert_fraction(shifted < -1, 0.25)


def test_rounding_never_reaches_the_upper_bound_of_uniform(isa):
    assert quickgrad.empty(COUNT).uniform_(1000, 1001).max() < 1001


@pytest.mark.parametrize("dtype", FLOATS)
def test_normal_values(dtype, isa):
    dtype = getattr(quickgrad, dtype)
    means, deviations = (
        quickgrad.linspace(-9, 9, COUNT, dtype=dtype),
        quickgrad.linspace(1, 5, COUNT, dtype=dtype),
    )
    for standard in (
        quickgrad.randn(COUNT, dtype=dtype),
        (quickgrad.empty(COUNT, dtype=dtype).normal_(3, 0.5) - 3) / 0.5,
        (quickgrad.normal(-1.0, 4.0, size=(COUNT,), dtype=dtype) + 1) / 4,
        (quickgrad.normal(means, deviations) - means) / deviations,
    ):
        assert standard.dtype == dtype and standard.abs().max() < 7
        for bound in (-3.3, -2, -1, 0, 0.3, 1, 2, 3.3):
            assert_fraction(standard.numpy() < bound, math.erfc(-bound / math.sqrt(2)) / 2)


@pytest.mark.parametrize(
    "draw", [quickgrad.rand, quickgrad.randn, lambda n: F.dropout(quickgrad.ones(n))]
)
def test_values_are_independent_across_lanes_calls_and_seeds(draw, isa):
    quickgrad.manual_seed(1)
    values, later = draw(50_000).numpy(), draw(50_000).numpy()
    quickgrad.manual_seed(2)
    assert_uncorrelated(values, draw(50_000).numpy())
    assert_uncorrelated(values, later)
    for lag in (1, 2, 3, 4, 8, 16, 32, 64, 1024, 4096, 16384, 25_000):
        assert_uncorrelated(values[lag:], values[:-lag])
        assert_uncorrelated(values[lag:] ** 2, values[:-lag] ** 2)
        assert_uncorrelated(values[lag:], later[:-lag])


def test_successive_short_draws_never_repeat_values(isa):
    draws = [quickgrad.rand(size, dtype=quickgrad.float64) for size in range(1, 70)]
    values = quickgrad.cat(draws).tolist()
    assert len(set(values)) == len(values)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_randint_covers_its_range_evenly(dtype, isa):
    values = quickgrad.randint(3, 10, (COUNT,), dtype=getattr(quickgrad, dtype)).numpy()
    assert values.dtype == dtype and set(np.unique(values)) == set(range(3, 10))
    for value in range(3, 10):
        assert_fraction(values == value, 1 / 7)


@pytest.mark.parametrize("third", [2**30, 2**40, 2**54])
def test_randint_is_unbiased_over_wide_ranges(third):
    values = quickgrad.randint(-2 * third, third, (COUNT,)).numpy()
    assert -2 * third <= values.min() and values.max() < third
    assert_fraction(values < -third, 1 / 3)
    assert_fraction(values % 2 == 0, 1 / 2)
    assert_fraction(values % 3 == 0, 1 / 3)


def test_randperm_gives_every_order_equally_often():
    for size in (0, 1, 2, 70_001):
        assert_equal(np.sort(quickgrad.randperm(size).numpy()), np.arange(size))
    orders = Counter(tuple(quickgrad.randperm(4).tolist()) for _ in range(12_000))
    assert len(orders) == 24
    assert all(abs(count - 500) < 5 * math.sqrt(500) for count in orders.values())


def test_bernoulli_follows_each_probability(isa):
    probabilities = [0, 0.01, 0.5, 0.8, 1]
    columns = quickgrad.bernoulli(quickgrad.tensor(probabilities).expand(40_000, 5)).numpy().T
    for column, probability in zip(columns, probabilities, strict=True):
        assert set(np.unique(column)) <= {0, 1}
        assert_fraction(column, probability)
        assert_fraction(quickgrad.empty(40_000).bernoulli_(probability).numpy(), probability)


@pytest.mark.parametrize("fill", ["uniform_", "normal_", "bernoulli_"])
def test_filling_a_view_leaves_the_rest_alone(fill, isa):
    for index in (np.s_[:, 1::2], np.s_[1, 3:22], np.s_[1:3, :5]):
        x = quickgrad.full((4, 37), 99.0)
        getattr(x[index], fill)()
        assert (x[index] != 99).all() and (x != 99).sum() == x[index].numel()


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("p", [0.001, 0.2, 0.5, 0.9])
def test_dropout_zeroes_a_fraction_and_rescales_the_rest(p, dtype, isa):
    for size in (7, 67, COUNT):
        array, upstream = 10 + normal(size, dtype=dtype), normal(size, dtype=dtype, seed=1)
        (x,) = leaves(quickgrad, array)
        y = F.dropout(x, p)
        y.backward(quickgrad.tensor(upstream))
        kept = (y != 0).numpy()
        assert_close(y, array * kept / (1 - p))
        assert_close(x.grad, upstream * kept / (1 - p))
    assert_fraction(~kept, p)


def test_dropout_reaches_every_lane_and_tail(isa):
    kept = np.array([F.dropout(quickgrad.ones(67), 0.25).numpy() != 0 for _ in range(1000)])
    for position in kept.T:
        assert_fraction(position, 0.75)


@pytest.mark.parametrize("inplace", [False, True])
def test_dropout_gradient_keeps_the_mask_of_its_own_call(inplace, isa):
    x = quickgrad.ones(9, 37, requires_grad=True)
    hidden = (x * 1).t()[::2]
    y = F.dropout(hidden, inplace=inplace)
    assert (y is hidden) == inplace
    quickgrad.manual_seed(99)
    F.dropout(x)
    y.sum().backward()
    assert_equal(x.grad.t()[::2], y)


@pytest.mark.parametrize(("p", "factor"), [(0.0, 1), (1.0, 0)])
def test_dropout_at_the_ends_of_its_range(p, factor, isa):
    x = quickgrad.ones(COUNT, requires_grad=True)
    y = F.dropout(x, p)
    y.sum().backward()
    assert (y == factor).all() and (x.grad == factor).all()
