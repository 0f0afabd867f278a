"""The matrix kernels: every transpose, edge tile and blocking path.

Operands are small whole numbers, so every order of summation gives exactly the same result.
"""

import itertools

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

import quickgrad
from checks import (
    FLOATS,
    GuardedMemory,
    assert_close,
    assert_equal,
    dirty_the_allocator,
    leaves,
    normal,
    thread_count,
)
from quickgrad.nn import functional as F

TRANSPOSES = list(itertools.product([False, True], repeat=2))
SHAPES = {
    "small": [(1, 1, 1), (2, 3, 4), (6, 64, 8), (7, 65, 9), (8, 128, 20), (10, 1, 2), (32, 10, 16)],
    "few rows": [(1, 1001, 301), (2, 513, 130), (8, 512, 256), (13, 700, 333), (31, 259, 520)],
    "few columns": [(1001, 1, 301), (513, 2, 130), (300, 10, 1024), (700, 17, 333), (4099, 4, 5)],
    "outer": [(300, 301, 1), (513, 257, 2), (128, 784, 8), (3, 9001, 3)],
    "long k": [(1, 1, 70_001), (3, 5, 20_011), (17, 33, 5003), (70, 70, 2049)],
    "odd": [(97, 101, 103), (127, 129, 255), (193, 63, 385), (65, 191, 257)],
    "large": [(256, 256, 256), (515, 523, 771), (70, 4200, 130), (4200, 70, 130)],
}


@pytest.fixture(autouse=True, scope="module")
def _numpy_on_one_thread():
    """NumPy's idle workers would spin on the cores that quickgrad needs."""
    with threadpool_limits(1):
        yield


def whole_numbers(*shape, dtype="float32", seed=0):
    return np.random.default_rng([seed, *shape]).integers(-4, 5, shape, np.int8).astype(dtype)


def operand(array, transposed, place=quickgrad.from_numpy):
    """A tensor equal to `array`, stored by rows or by columns."""
    if transposed:
        return place(array.swapaxes(-1, -2).copy()).transpose(-1, -2)
    return place(array)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("kind", SHAPES)
def test_products_with_every_transpose(kind, dtype, isa):
    for m, n, k in SHAPES[kind]:
        a, b = whole_numbers(m, k, dtype=dtype), whole_numbers(k, n, dtype=dtype, seed=1)
        expected = a @ b
        for flip_a, flip_b in TRANSPOSES:
            product = operand(a, flip_a) @ operand(b, flip_b)
            assert_equal(product, expected, f"{m, n, k} transposes {flip_a, flip_b}")
            # The next product may get this memory, and must not find the answer in it.
            product.fill_(np.nan)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("kind", SHAPES)
def test_linear_with_bias_and_accumulating_gradients(kind, dtype, isa):
    for m, n, k in SHAPES[kind]:
        shapes = [(m, k), (n, k), (n,), (m, n)]
        x, w, b, upstream = (whole_numbers(*s, dtype=dtype, seed=i) for i, s in enumerate(shapes))
        expected, gradients = x @ w.T + b, [upstream @ w, upstream.T @ x, upstream.sum(0)]
        tensors = leaves(quickgrad, x, w, b)
        for passes in (1, 2):
            y = F.linear(*tensors)
            y.backward(quickgrad.from_numpy(upstream))
            assert_equal(y, expected, f"{m, n, k}")
            for tensor, gradient in zip(tensors, gradients, strict=True):
                assert_equal(tensor.grad, passes * gradient, f"{m, n, k}, pass {passes}")


@pytest.mark.parametrize("dtype", FLOATS)
def test_random_shapes_on_any_number_of_threads(dtype, isa):
    rng = np.random.default_rng(0)
    for _ in range(100):
        m, n, k = np.geomspace(1, [600, 600, 2500], 1000)[
            rng.integers(1000, size=3), range(3)
        ].astype(int)
        a, b = whole_numbers(m, k, dtype=dtype), whole_numbers(k, n, dtype=dtype, seed=1)
        bias, flips, threads = (
            whole_numbers(n, dtype=dtype),
            rng.choice(TRANSPOSES),
            rng.integers(1, 9),
        )
        with thread_count(int(threads)):
            y = F.linear(operand(a, flips[0]), operand(b, flips[1]).t(), quickgrad.tensor(bias))
        assert_equal(y, a @ b + bias, f"{m, n, k} transposes {flips}, {threads} threads")


def edge_shapes():
    """Every pair of sizes in 1..33 for each two of M, N and K (a Latin square), then wider."""
    yield from ((m, n, (m + n) % 33 + 1) for m in range(1, 34) for n in range(1, 34))
    yield from ((size % 13 + 1, size, size % 7 + 1) for size in range(34, 135))
    yield from ((size, size % 13 + 1, 168 - size) for size in range(34, 135))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("at_end", [True, False], ids=["end", "start"])
def test_operands_next_to_a_guard_page(at_end, dtype, isa):
    left, right, offsets = (
        lambda array, memory=memory: memory.place(array, at_end)
        for memory in [GuardedMemory() for _ in range(3)]
    )
    numbers = whole_numbers(300, 300, dtype=dtype)
    for m, n, k in edge_shapes():
        a, b, bias = numbers[:m, :k], numbers[-k:, -n:], numbers[150, :n]
        expected = a @ b
        for flip_a, flip_b in TRANSPOSES:
            product = operand(a, flip_a, left) @ operand(b, flip_b, right)
            assert np.array_equal(product.numpy(), expected), (m, n, k, flip_a, flip_b)
        layer = F.linear(left(a), right(b.T), offsets(bias))
        assert np.array_equal(layer.numpy(), expected + bias), (m, n, k)


@pytest.mark.parametrize(("m", "n", "k"), [(211, 227, 233), (5, 301, 199), (301, 5, 199)])
def test_packed_operands_ending_at_a_guard_page(m, n, k, isa):
    a, b = whole_numbers(m, k), whole_numbers(k, n, seed=1)
    left, right = GuardedMemory(), GuardedMemory()
    for flip_a, flip_b in TRANSPOSES:
        assert_equal(operand(a, flip_a, left.place) @ operand(b, flip_b, right.place), a @ b)


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((7, 5, 3), (7, 3, 19)),
        ((600, 4, 9), (600, 9, 5)),
        ((3, 130, 70), (3, 70, 150)),
        ((4, 33, 17), (17, 65)),
        ((33, 17), (4, 17, 65)),
        ((2, 1, 3, 6, 5), (4, 1, 5, 7)),
    ],
)
def test_batched_products_with_every_transpose(left, right, isa):
    a, b = whole_numbers(*left), whole_numbers(*right, seed=1)
    for flip_a, flip_b in TRANSPOSES:
        assert_equal(operand(a, flip_a) @ operand(b, flip_b), a @ b)


@pytest.mark.parametrize("size", [5, 37, 200])
def test_strided_operands_never_read_their_gaps(size, isa):
    def views(array):
        padded = np.full((2 * size + 3, 2 * size + 3), np.nan, np.float32)
        for index in (np.s_[1 : size + 1, 3 : size + 3], np.s_[: 2 * size : 2, 1 : 2 * size : 2]):
            memory = padded.copy()
            memory[index] = array
            yield quickgrad.from_numpy(memory)[index]
            yield quickgrad.from_numpy(memory)[index].t()
        yield quickgrad.from_numpy(array[0]).expand(size, size)
        yield quickgrad.from_numpy(array[:, :1]).expand(size, size)

    for a, b in itertools.product(views(whole_numbers(size, size)), repeat=2):
        assert_equal(a @ b, a.numpy() @ b.numpy(), f"strides {a.stride()} and {b.stride()}")


@pytest.mark.parametrize(("m", "n", "k"), [(3, 5, 7), (8, 67, 35), (67, 3, 35), (150, 170, 190)])
@pytest.mark.parametrize("poison", [np.nan, np.inf])
def test_a_non_finite_value_reaches_its_own_row_and_column_only(m, n, k, poison, isa):
    a, b = np.ones((m, k), np.float32), np.ones((k, n), np.float32)
    a[1, -1] = b[0, -1] = poison
    expected = np.full((m, n), k, np.float32)
    expected[1] = expected[:, -1] = poison
    for flip_a, flip_b in TRANSPOSES:
        assert_equal(operand(a, flip_a) @ operand(b, flip_b), expected)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(("m", "n", "k"), [(8, 100, 784), (200, 300, 1000), (4, 4, 100_000)])
def test_rounding_error_of_real_products(m, n, k, dtype, isa):
    a, b = normal(m, k, dtype=dtype), normal(k, n, dtype=dtype, seed=1)
    exact = a.astype(np.float64) @ b.astype(np.float64)
    assert_close(quickgrad.tensor(a) @ quickgrad.tensor(b), exact.astype(dtype))


def test_products_over_nothing_are_zero_in_recycled_memory(isa):
    for shapes in [((2, 0), (0, 3)), ((0,), (0,)), ((40, 0), (0,)), ((2, 30, 0), (2, 0, 50))]:
        dirty_the_allocator()
        product = quickgrad.empty(shapes[0]) @ quickgrad.empty(shapes[1])
        assert_equal(product, np.zeros(shapes[0], np.float32) @ np.zeros(shapes[1], np.float32))


def test_an_empty_batch_gives_zero_gradients_in_recycled_memory(isa):
    x, weight, bias = leaves(quickgrad, normal(0, 5), normal(3, 5), normal(3))
    dirty_the_allocator()
    F.linear(x, weight, bias).sum().backward()
    assert_equal(weight.grad, np.zeros((3, 5), np.float32))
    assert_equal(bias.grad, np.zeros(3, np.float32))


@pytest.mark.parametrize("rows", [4, 300])
def test_weights_written_through_numpy_are_used_at_once(rows):
    x, weight = quickgrad.ones(rows, 200), quickgrad.ones(200, 200, requires_grad=True)
    memory = weight.detach().numpy()
    for value in (1, 2, 3):
        memory[:] = value
        assert (F.linear(x, weight) == 200 * value).all()
