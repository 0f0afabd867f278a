"""Gradient clipping."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import quickgrad as qg
from quickgrad.nn.utils import clip_grad_norm_, clip_grad_value_


def with_gradient(values, lib=qg, dtype=np.float32):
    gradient = lib.tensor(np.array(values, dtype))
    parameter = lib.nn.Parameter(lib.zeros_like(gradient))
    parameter.grad = gradient
    return parameter


@given(
    st.lists(st.lists(st.integers(-99, 99), min_size=1, max_size=40), min_size=1, max_size=4),
    st.sampled_from([0, 0.5, 50, 1e4, math.inf]),
    st.sampled_from([1, 2, 3.5, math.inf, "inf"]),
)
def test_norm_matches_torch(gradients, max_norm, norm_type):
    results = []
    for lib in (qg, torch):
        parameters = [with_gradient(values, lib) for values in gradients]
        norm = lib.nn.utils.clip_grad_norm_(iter(parameters), max_norm, norm_type)
        results.append(np.hstack([norm.numpy(), *(p.grad.numpy() for p in parameters)]))
    np.testing.assert_allclose(*results, rtol=1e-5)


def test_norm_of_a_single_tensor():
    parameter = with_gradient([3, 4])
    norm = clip_grad_norm_(parameter, 1)
    assert (norm.item(), norm.shape, norm.requires_grad) == (5, (), False)
    assert parameter.grad.tolist() == pytest.approx([0.6, 0.8])


def test_norm_over_mixed_dtypes():
    parameters = [with_gradient([3]), with_gradient([4], dtype=np.float64)]
    assert clip_grad_norm_(parameters, 1).item() == 5
    assert [p.grad.item() for p in parameters] == pytest.approx([0.6, 0.8])


def test_a_parameter_listed_twice_counts_once():
    parameter = with_gradient([3, 4])
    assert clip_grad_norm_([parameter, parameter], 1).item() == 5
    assert parameter.grad.tolist() == pytest.approx([0.6, 0.8])


def test_absent_and_empty_gradients_are_skipped():
    parameters = [qg.nn.Parameter(qg.ones(2)), with_gradient([])]
    assert clip_grad_norm_(parameters, 1, math.inf).item() == 0
    clip_grad_value_(parameters, 1)
    assert parameters[0].grad is None


@pytest.mark.parametrize("bad", [math.nan, math.inf])
def test_non_finite_norm(bad):
    ours, theirs = with_gradient([1, bad]), with_gradient([1, bad], torch)
    with pytest.raises(RuntimeError, match="non-finite"):
        clip_grad_norm_(ours, 1, error_if_nonfinite=True)
    np.testing.assert_array_equal(ours.grad.numpy(), [1, bad])
    np.testing.assert_equal(clip_grad_norm_(ours, 1).item(), bad)
    torch.nn.utils.clip_grad_norm_(theirs, 1)
    np.testing.assert_array_equal(ours.grad.numpy(), theirs.grad.numpy())


def test_value():
    parameter = with_gradient([-5, -0.5, 2, math.inf, math.nan])
    assert clip_grad_value_(parameter, 1) is None
    np.testing.assert_array_equal(parameter.grad.numpy(), [-1, -0.5, 1, 1, math.nan])


@pytest.mark.parametrize("limit", [-1.0, math.nan])
@pytest.mark.parametrize("clip", [clip_grad_norm_, clip_grad_value_])
def test_bad_limit_is_refused(clip, limit):
    parameter = with_gradient([3, 4])
    with pytest.raises(ValueError, match=f"{clip.__name__}: .* zero or more, got {limit}"):
        clip(parameter, limit)
    assert parameter.grad.tolist() == [3, 4]
