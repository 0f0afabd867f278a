"""These tests run on a GPU, or on the emulation in tests/cuda_host (`make test-cuda-host`)."""

import os

import pytest

import quickgrad


@pytest.fixture(autouse=True)
def _needs_cuda():
    if not quickgrad.cuda.is_available():
        # Where a GPU is expected, a run of nothing but skips must not look like a pass.
        (pytest.fail if os.environ.get("REQUIRE_CUDA") else pytest.skip)("no usable GPU")
    yield
    quickgrad.cuda.synchronize()
    quickgrad.set_float32_matmul_precision("highest")
