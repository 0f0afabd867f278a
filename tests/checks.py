"""Helpers that the tests share. PyTorch is not imported here, so child processes start quickly."""

import contextlib
import ctypes
import itertools
import mmap
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np

import quickgrad

FLOATS = ("float32", "float64")
INTEGERS = ("int64", "int32", "uint8")
DTYPES = (*FLOATS, *INTEGERS, "bool")
TOLERANCE = {"float32": 1e-5, "float64": 1e-12}


def as_array(value):
    """The values of a tensor of either library, or of anything else NumPy takes."""
    return value.detach().cpu().numpy() if hasattr(value, "detach") else np.asarray(value)


def _as_comparable_arrays(actual, expected, note):
    # Python numbers and lists have no dtype of their own, so they take the actual one.
    actual = as_array(actual)
    expected = (
        as_array(expected) if hasattr(expected, "dtype") else np.array(expected, actual.dtype)
    )
    assert actual.shape == expected.shape, f"shape {actual.shape}, not {expected.shape} {note}"
    assert actual.dtype == expected.dtype, f"dtype {actual.dtype}, not {expected.dtype} {note}"
    return actual, expected


def assert_equal(actual, expected, note=""):
    """Same shape, dtype and values. NaN equals NaN."""
    actual, expected = _as_comparable_arrays(actual, expected, note)
    if not np.array_equal(actual, expected):
        np.testing.assert_array_equal(actual, expected, err_msg=note)


def assert_close(actual, expected, note="", *, tolerance=None, scale=0.0):
    """Same shape and dtype, and values that differ by rounding only.

    An element may be off by `tolerance` times its own size plus the mean size of all elements. A
    fixed absolute tolerance would accept anything for the tiny gradients of a mean loss. Where
    terms may cancel to nothing, `scale` gives their size.
    """
    actual, expected = _as_comparable_arrays(actual, expected, note)
    if actual.dtype.kind != "f" or actual.size == 0:
        return assert_equal(actual, expected, note)
    tolerance = tolerance or TOLERANCE[actual.dtype.name]
    size = np.abs(expected)
    finite = np.isfinite(size)
    slack = tolerance * max(scale, float(size.sum(where=finite, dtype=np.float64)) / size.size)
    # NumPy's own assertion is several times slower, so it only judges the doubtful cases.
    if not (finite.all() and (np.abs(actual - expected) <= tolerance * size + slack).all()):
        np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=slack, err_msg=note)


def normal(*shape, dtype="float32", seed=0):
    """An array of standard normal values that depends only on the arguments."""
    return np.asarray(np.random.default_rng([seed, *shape]).standard_normal(shape), dtype)


def leaves(lib, *arrays, device="cpu"):
    """Copies of `arrays` as tensors of `lib` that require gradients."""
    return [lib.tensor(array, requires_grad=True, device=device) for array in arrays]


def value_and_gradients(lib, function, *arrays, device="cpu"):
    """`function(lib, *tensors)`, followed by each tensor's gradient under a fixed weighting."""
    tensors = leaves(lib, *arrays, device=device)
    value = function(lib, *tensors)
    value.backward(
        lib.tensor(normal(*value.shape, dtype=as_array(value).dtype, seed=99), device=device)
    )
    return [value, *(tensor.grad for tensor in tensors)]


def assert_all_close(actual, expected, note="", **limits):
    """`assert_close` for each pair of two equally long lists."""
    for position, pair in enumerate(zip(actual, expected, strict=True)):
        assert_close(*pair, f"{note} (result {position})", **limits)


@contextlib.contextmanager
def thread_count(count):
    """Runs the block with `count` threads in quickgrad's pool."""
    before = quickgrad.get_num_threads()
    quickgrad.set_num_threads(count)
    try:
        yield
    finally:
        quickgrad.set_num_threads(before)


def run_python(source, *, launcher=(), **environment):
    """Runs `source` in a new interpreter, which must exit cleanly, and returns what it printed.

    For whatever could crash, hang or change the process. The source can import this module.
    """
    search_path = [str(Path(__file__).parent), *filter(None, [os.environ.get("PYTHONPATH")])]
    inherited = {key: value for key, value in os.environ.items() if "QUICKGRAD" not in key}
    inherited |= {"PYTHONPATH": os.pathsep.join(search_path), "OPENBLAS_NUM_THREADS": "1"}
    child = subprocess.run(
        [*launcher, sys.executable, "-X", "faulthandler", "-c", textwrap.dedent(source)],
        env=inherited | environment,
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert child.returncode == 0, (
        f"exit code {child.returncode}\n{child.stdout[-1000:]}\n{child.stderr[-3000:]}"
    )
    return child.stdout.strip()


class GuardedMemory:
    """Memory between two inaccessible pages, where a read beyond either end kills the process."""

    def __init__(self, pages=64):
        memory = np.frombuffer(mmap.mmap(-1, (pages + 2) * mmap.PAGESIZE), np.uint8)
        protect = ctypes.CDLL(None).mprotect
        protect.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]
        for guard in (memory[: mmap.PAGESIZE], memory[-mmap.PAGESIZE :]):
            assert protect(guard.ctypes.data, mmap.PAGESIZE, 0) == 0
        self._usable = memory[mmap.PAGESIZE : -mmap.PAGESIZE]

    def place(self, array, at_end=True):
        """A tensor with the values of `array` that touches the last or the first guard page."""
        start = self._usable.size - array.nbytes if at_end else 0
        placed = self._usable[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
        placed[...] = array
        return quickgrad.from_numpy(placed)


def dirty_the_allocator():
    """Leaves NaN in cached blocks of many sizes, so that an unwritten result cannot pass as 0."""
    blocks = [quickgrad.full((2**power,), float("nan")) for power in range(14) for _ in range(4)]
    del blocks


class Classifier:
    """A dense ReLU network and its batches, with the same numbers in either library."""

    def __init__(
        self, lib, widths=(12, 19, 5), *, dtype="float32", seed=0, regularised=False, device="cpu"
    ):
        self.device = device
        self.lib, self.widths, self.dtype, self.regularised = lib, widths, dtype, regularised
        arrays = []
        for fan_in, fan_out in itertools.pairwise(widths):
            arrays.append(normal(fan_out, fan_in, dtype=dtype, seed=seed) * fan_in**-0.5)
            arrays.append(normal(fan_out, dtype=dtype, seed=seed) * 0.1)
        self.parameters = leaves(lib, *arrays, device=device)

    def batch(self, size=9, seed=0):
        features = normal(size, self.widths[0], dtype=self.dtype, seed=seed + 1000)
        labels = np.random.default_rng(seed).integers(self.widths[-1], size=size)
        return [self.lib.tensor(values, device=self.device) for values in (features, labels)]

    def loss(self, x, labels):
        """Cross-entropy. A regularised network has batch norm and dropout in its hidden layers."""
        functional = self.lib.nn.functional
        *hidden, last = zip(self.parameters[::2], self.parameters[1::2], strict=True)
        for weight, bias in hidden:
            x = functional.linear(x, weight, bias)
            if self.regularised:
                x = functional.dropout(functional.batch_norm(x, None, None, training=True), 0.2)
            x = functional.relu(x)
        return functional.cross_entropy(functional.linear(x, *last), labels)

    def step(self, optimizer, batch):
        optimizer.zero_grad()
        loss = self.loss(*batch)
        loss.backward()
        optimizer.step()
        return loss.item()

    def train(self, optimizer, steps, batch_size=9):
        """One step for each number in `steps`, which seeds its batch. Returns the losses."""
        return [self.step(optimizer, self.batch(batch_size, seed)) for seed in steps]

    def bits(self):
        return b"".join(as_array(parameter).tobytes() for parameter in self.parameters)
