"""Helpers for the GPU tests. Their reference is the CPU back end, which follows PyTorch."""

import ctypes
from pathlib import Path

import pytest

import quickgrad
from checks import assert_all_close, value_and_gradients

BUILD_FOLDER = Path(quickgrad.__file__).parents[1]
IS_EMULATED = (BUILD_FOLDER / "planted_faults").exists()
emulated_only = pytest.mark.skipif(not IS_EMULATED, reason="needs the host emulation")


def shim_count(name):
    """The emulation's count of "launches", "waits" or "driver_calls"."""
    return ctypes.c_int64.in_dll(ctypes.CDLL(quickgrad._C.__file__), f"shim_{name}").value


def assert_devices_agree(function, *arrays, **limits):
    """`function(quickgrad, *tensors)` has the same value and gradients on both devices."""
    results = {}
    for device in ("cuda", "cpu"):
        quickgrad.manual_seed(0)
        results[device] = value_and_gradients(quickgrad, function, *arrays, device=device)
    assert all(result.is_cuda for result in results["cuda"])
    assert_all_close(results["cuda"], results["cpu"], str([a.shape for a in arrays]), **limits)
