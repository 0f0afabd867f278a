"""The text form of tensors, against PyTorch's."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import quickgrad as qg

DTYPES = ["float32", "float64", "int64", "int32", "uint8", "bool"]
SHAPES = arrays.array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=7)


@pytest.fixture(autouse=True)
def default_options():
    yield
    set_options(profile="default")


def set_options(**options):
    for lib in (qg, torch):
        lib.set_printoptions(**options)


def assert_prints_as_torch(array, requires_grad=False):
    ours = repr(qg.tensor(array, requires_grad=requires_grad))
    theirs = repr(torch.tensor(array, requires_grad=requires_grad))
    if "dtype=" in theirs:
        # The library's name is longer, so the suffixes may wrap sooner.
        assert ours.replace("quickgrad.", "torch.").split() == theirs.split()
        ours, theirs = (text.partition("dtype=")[0].rstrip() for text in (ours, theirs))
    assert ours == theirs


@pytest.mark.parametrize(
    "values",
    [
        1.5,
        [0.0, -0.0],
        [1.0, 1000.0],
        [1.0, 1001.0],
        [0.5, 501.0],
        [1e8],
        [2e8],
        [2e-4],
        [0.0, -1e-5],
        [-1.5, 0.0],
        [1.0, math.nan, 100.0],
        [math.inf, -math.inf, math.nan],
        [0.25, -math.inf],
        [1e-40, 3e38],
    ],
)
def test_notation(values):
    assert_prints_as_torch(np.array(values, np.float32))


@pytest.mark.parametrize("dtype", DTYPES)
@settings(max_examples=40)
@given(data=st.data())
def test_any_values(dtype, data):
    assert_prints_as_torch(data.draw(arrays.arrays(dtype, SHAPES)))


@settings(max_examples=200)
@given(
    shape=SHAPES,
    scale=st.sampled_from([1e-5, 1, 30, 1e9]),
    whole=st.booleans(),
    options=st.fixed_dictionaries(
        {"profile": st.sampled_from(["default", "short", "full"])},
        optional={
            "precision": st.integers(0, 9),
            "threshold": st.integers(1, 50),
            "edgeitems": st.integers(0, 4),
            "linewidth": st.integers(1, 120),
            "sci_mode": st.booleans(),
        },
    ),
)
def test_any_options(shape, scale, whole, options):
    set_options(**options)
    values = np.random.default_rng(0).standard_normal(shape) * scale
    assert_prints_as_torch(np.array(np.round(values) if whole else values, np.float32), True)


@pytest.mark.parametrize("shape", [(1000,), (1001,), (40, 40), (2, 600), (600, 2), (7, 3, 50)])
def test_elision(shape):
    assert_prints_as_torch(np.arange(math.prod(shape)).reshape(shape))


def test_no_edge_items():
    set_options(threshold=2, edgeitems=0)
    assert_prints_as_torch(np.ones(5, np.float32))
    assert_prints_as_torch(np.ones((5, 5), np.float32))


@pytest.mark.parametrize("length", range(5, 20))
def test_suffix_wrapping(length):
    assert_prints_as_torch(np.ones(length, np.float32), requires_grad=True)


def test_hidden_values_are_never_read():
    huge = qg.ones(1).expand(2**20, 2**20)
    assert repr(huge) == repr(torch.ones(1).expand(2**20, 2**20))


def test_views_print_their_own_values():
    assert str(qg.arange(6).view(2, 3).t()[1:]) == "tensor([[1, 4],\n        [2, 5]])"


def test_suffixes():
    leaf = qg.ones(1, dtype=qg.float64, requires_grad=True)
    assert repr(leaf) == "tensor([1.], dtype=quickgrad.float64, requires_grad=True)"
    result = leaf.float() * 2
    assert repr(result) == f"tensor([2.], grad_fn=<{result.grad_fn.name()}>)"


def test_options_accumulate_but_sci_mode_resets():
    set_options(precision=1, sci_mode=True)
    set_options(linewidth=20)
    assert_prints_as_torch(np.linspace(1, 2, 9, dtype=np.float32))


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"profile": "long"}, ValueError),
        ({"edgeitems": -1}, ValueError),
        ({"linewidth": 2.5}, TypeError),
    ],
)
def test_bad_options_change_nothing(options, error):
    with pytest.raises(error, match=next(iter(options))):
        qg.set_printoptions(precision=1, **options)
    assert repr(qg.tensor(0.5)) == "tensor(0.5000)"
