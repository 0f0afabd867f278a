"""The initialisers."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import quickgrad as qg
from quickgrad import nn
from quickgrad.nn import init

SCALED = ["xavier_uniform_", "xavier_normal_", "kaiming_uniform_", "kaiming_normal_", "orthogonal_"]
RANDOM = ["uniform_", "normal_", *SCALED]


@pytest.mark.parametrize("shape", [(300, 100), (40, 90, 3, 3)])
@pytest.mark.parametrize(
    ("name", "args"),
    [
        *((name, ()) for name in RANDOM),
        ("uniform_", (-3, 2)),
        ("normal_", (5, 0.5)),
        ("xavier_uniform_", (2.0,)),
        ("xavier_normal_", (2.0,)),
        ("kaiming_uniform_", (math.sqrt(5),)),
        ("kaiming_uniform_", (0, "fan_out", "tanh")),
        ("kaiming_normal_", (0.5, "fan_out")),
        ("kaiming_normal_", (0, "fan_in", "linear")),
    ],
)
def test_distribution_matches_torch(name, args, shape):
    torch.manual_seed(0)
    ours = getattr(init, name)(qg.empty(shape), *args).numpy()
    theirs = getattr(torch.nn.init, name)(torch.empty(shape), *args).numpy()
    levels = [0.01, 0.1, 0.3, 0.5, 0.7, 0.9, 0.99]
    np.testing.assert_allclose(
        np.quantile(ours, levels), np.quantile(theirs, levels), atol=0.12 * theirs.std()
    )
    assert ours.std() == pytest.approx(theirs.std(), rel=0.025)


def test_constants():
    assert init.constant_(qg.empty(2), 0.5).tolist() == [0.5, 0.5]
    assert init.zeros_(qg.ones(2)).tolist() == [0, 0]
    assert init.ones_(qg.zeros(2, dtype=qg.int64)).tolist() == [1, 1]


@pytest.mark.parametrize("name", [*RANDOM, "zeros_", "ones_"])
def test_fills_a_parameter_in_place_outside_autograd(name):
    parameter = nn.Parameter(qg.full((3, 4), math.nan))
    assert getattr(init, name)(parameter) is parameter
    assert parameter.is_leaf and parameter.requires_grad
    assert np.isfinite(parameter.detach().numpy()).all()


@pytest.mark.parametrize("name", RANDOM)
def test_fills_only_the_view(name):
    whole = qg.zeros(4, 6)
    getattr(init, name)(whole[:, ::2].t())
    assert whole.numpy()[:, ::2].all() and not whole.numpy()[:, 1::2].any()


@pytest.mark.parametrize("name", RANDOM)
def test_generator_replaces_the_default_stream(name):
    def draw(seed):
        generator = qg.Generator().manual_seed(seed)
        return getattr(init, name)(qg.empty(3, 4), generator=generator).tolist()

    state = qg.get_rng_state()
    assert draw(1) == draw(1) != draw(2)
    assert qg.equal(qg.get_rng_state(), state)


@pytest.mark.parametrize("shape", [(0, 3), (3, 0), (0, 0)])
@pytest.mark.parametrize("name", RANDOM)
def test_empty_tensors(name, shape):
    assert getattr(init, name)(qg.empty(shape)).shape == shape


@pytest.mark.parametrize("name", SCALED)
def test_scaled_initialisers_need_a_matrix(name):
    with pytest.raises(ValueError, match=r"at least 2 dimensions, got shape \(5,\)"):
        getattr(init, name)(qg.empty(5))


@pytest.mark.parametrize("name", RANDOM)
def test_random_initialisers_need_floats(name):
    with pytest.raises(RuntimeError):
        getattr(init, name)(qg.zeros(2, 2, dtype=qg.int64))


@given(st.lists(st.integers(1, 6), min_size=2, max_size=4), st.floats(0.1, 3))
def test_orthogonal(shape, gain):
    matrix = init.orthogonal_(qg.empty(shape, dtype=qg.float64), gain).numpy().reshape(shape[0], -1)
    np.testing.assert_allclose(np.linalg.svd(matrix, compute_uv=False), gain)


def test_orthogonal_favours_no_sign():
    corners = [init.orthogonal_(qg.empty(3, 3))[0, 0].item() for _ in range(200)]
    assert abs(np.mean(corners)) < 0.15


@pytest.mark.parametrize("param", [None, 0, 0.2])
@pytest.mark.parametrize(
    "name", ["linear", "conv2d", "sigmoid", "tanh", "relu", "leaky_relu", "selu"]
)
def test_gain_matches_torch(name, param):
    assert init.calculate_gain(name, param) == torch.nn.init.calculate_gain(name, param)


def test_bad_options():
    with pytest.raises(ValueError, match="unknown nonlinearity 'swish'"):
        init.calculate_gain("swish")
    with pytest.raises(ValueError, match="must be a number"):
        init.calculate_gain("leaky_relu", "steep")
    with pytest.raises(ValueError, match="fan_in or fan_out, not 'fan_avg'"):
        init.kaiming_normal_(qg.empty(2, 2), mode="fan_avg")
