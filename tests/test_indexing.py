"""Reading and assigning through indices, and writes whose operands overlap."""

import operator
import random

import numpy as np
import pytest
import torch

import quickgrad
from checks import (
    DTYPES,
    assert_all_close,
    assert_close,
    assert_equal,
    normal,
    value_and_gradients,
)

SHAPE = (4, 5, 6)
ROWS = np.array([True, False, True, True])
INDICES = [
    *np.s_[0, -1, :, 1:, :-1, ::2, 1:100, -100:2, 3:1, 100:, ::100, ..., None],
    (),
    np.int64(2),
    np.s_[1, 2, 3],
    np.s_[:, -2],
    np.s_[..., 1::3],
    np.s_[1, ..., None],
    np.s_[None, :, None, 2],
    np.s_[1, 2, 3, ...],
    [2, 0],
    [-1, 0],
    [],
    np.array(2),
    np.array([[0, 1], [3, 2]]),
    np.array([3, 1], np.int32),
    np.s_[:, [4, 0, 2]],
    np.s_[..., [5, 1]],
    np.s_[[0, 3], [1, 2]],
    np.s_[[0, 3], :, [1, 2]],
    np.s_[1:, [0, 3], [1, 2]],
    np.s_[[0, 3], None, [1, 2]],
    np.s_[np.array([[0], [3]]), np.array([1, 2, 4])],
    np.s_[[0, 1], [2, 3], [4, 5]],
    np.s_[2, [0, 3], ::2],
    np.s_[2, :, [0, 3]],
    ROWS,
    ROWS.tolist(),
    np.zeros(4, bool),
    normal(4, 5) > 0,
    normal(*SHAPE) > 0,
    np.s_[:, normal(5, 6) > 0],
    np.s_[ROWS, 1:3],
    np.s_[ROWS, :, [0, 2, 5]],
    True,
    False,
]
each_index = pytest.mark.parametrize("index", INDICES, ids=range(len(INDICES)))


def with_tensors(lib, index):
    if isinstance(index, tuple):
        return tuple(with_tensors(lib, part) for part in index)
    return lib.tensor(index) if isinstance(index, np.ndarray) else index


def check_reading(index, shape=SHAPE):
    def read(lib, x):
        return x[with_tensors(lib, index)]

    ours, theirs = (value_and_gradients(lib, read, normal(*shape)) for lib in (quickgrad, torch))
    assert_all_close(ours, theirs, f"{index}")


def check_assignment(index, shape=SHAPE):
    def assign(lib, x, values):
        x = x * 2
        x[with_tensors(lib, index)] = values
        return x

    selected = torch.empty(shape)[with_tensors(torch, index)].shape
    for values in (normal(*selected, seed=1), normal(*selected[-1:], seed=2), normal()):
        ours, theirs = (
            value_and_gradients(lib, assign, normal(*shape), values) for lib in (quickgrad, torch)
        )
        assert_all_close(ours, theirs, f"{index} = {values.shape}")


@each_index
def test_reading_and_its_gradient_follow_pytorch(index):
    check_reading(index)


@each_index
def test_assignment_and_its_gradients_follow_pytorch(index):
    # PyTorch skips an assignment through False, and so gives the values no gradient to compare.
    if index is not False:
        check_assignment(index)


@each_index
def test_every_dtype_through_a_strided_view_with_numpy_indices(index):
    for dtype in DTYPES:
        array = (np.arange(120) % 7).astype(dtype).reshape(SHAPE[::-1])
        ours, theirs = (lib.tensor(array).permute(2, 1, 0) for lib in (quickgrad, torch))
        assert_equal(ours[index], theirs[index])
        ours[index] = theirs[index] = 1
        assert_equal(ours, theirs)


def random_index(rng, shape):
    """An index that selects no element twice, so that assignment has one right result."""
    count = rng.randint(1, min(shape))
    parts = []
    for size in shape[: rng.randint(1, len(shape))]:
        bounds = [rng.choice([None, rng.randint(-size - 1, size + 1)]) for _ in range(2)]
        picks = rng.sample(range(size), count)
        choices = [
            rng.randrange(-size, size),
            slice(None),
            slice(*bounds, rng.randint(1, 3)),
            np.array([pick - size * rng.randrange(2) for pick in picks]),
            np.isin(np.arange(size), picks),
        ]
        parts.append(rng.choice(choices))
    if rng.random() < 0.3:
        parts.insert(rng.randint(0, len(parts)), None)
    return tuple(parts)


@pytest.mark.parametrize("seed", range(4))
def test_random_indices_follow_pytorch(seed):
    rng = random.Random(seed)
    for _ in range(60):
        shape = [rng.randint(2, 5) for _ in range(rng.randint(1, 4))]
        index = random_index(rng, shape)
        check_reading(index, shape)
        check_assignment(index, shape)


def test_basic_indices_give_views_and_array_indices_give_copies():
    x = quickgrad.zeros(3, 3)
    x[[0, 1]].add_(1)
    x[x == 0].add_(1)
    assert not x.any()
    x[1, ::2].add_(1)
    x[quickgrad.tensor(2)].add_(2)
    assert_equal(x, [[0, 0, 0], [1, 0, 1], [2, 2, 2]])


def test_slice_bounds_may_be_tensors_or_huge():
    x = quickgrad.arange(5)
    assert_equal(x[quickgrad.tensor(1) : np.int64(3)], [1, 2])
    assert_equal(x[-(2**70) : 2**70], [0, 1, 2, 3, 4])
    assert_equal(x[1 :: 2**63 - 1], [1])


def test_augmented_assignment_through_each_kind_of_index():
    x = quickgrad.zeros(4)
    x[1:] += 1
    x[0] -= 1
    x[[2, 2, 3]] *= 5
    x[x < 0] /= 4
    assert_equal(x, [-0.25, 1, 5, 5])


def test_assigned_values_take_the_dtype_of_the_target():
    x = quickgrad.zeros(4, dtype=quickgrad.int64)
    x[0] = 2.9
    x[1] = 2**62 + 1
    x[2:] = quickgrad.tensor([[True, False]])
    assert_equal(x, [2, 2**62 + 1, 1, 0])


@pytest.mark.parametrize(
    "pick",
    [
        lambda x, index: x[index],
        lambda x, index: x[index.tolist()],
        lambda x, index: x[:, None][index, index * 0],
        lambda x, index: x.index_select(0, index),
        lambda x, index: x.gather(0, index),
    ],
)
@pytest.mark.parametrize("repeats", [1, 70_000])
def test_gradients_of_a_repeated_index_add_up(pick, repeats):
    x = quickgrad.zeros(3, requires_grad=True)
    pick(x, quickgrad.tensor([0, 0, 2] * repeats)).sum().backward()
    assert_equal(x.grad, [2 * repeats, 0, repeats])


def test_large_gathers_and_scatters(isa):
    array = normal(700, 301)
    order = np.random.default_rng(0).permutation(700)
    x = quickgrad.tensor(array)
    assert_equal(x[quickgrad.tensor(order)], array[order])
    assert_equal(x[x > 0], array[array > 0])
    x[quickgrad.tensor(order)] = quickgrad.tensor(array)
    assert_equal(x, array[np.argsort(order)])


@pytest.mark.parametrize(
    "index", [[0, 3], [0, -4], np.s_[[0, 1], [0, 2]], np.array([True, True]), [0, 2**40]]
)
def test_a_refused_assignment_changes_nothing(index):
    x = quickgrad.zeros(3, 2)
    with pytest.raises(IndexError):
        x[with_tensors(quickgrad, index)] = 1
    assert not x.any()


def test_dividing_rows_by_their_first_column_in_place():
    a = quickgrad.tensor([[2.0, 4.0], [3.0, 6.0]])
    a /= a[:, :1]
    assert_equal(a, [[1, 2], [1, 2]])


OVERLAPS = {
    "itself": lambda a: (a, a),
    "first column": lambda a: (a, a[:, :1]),
    "first row": lambda a: (a, a[0]),
    "one element": lambda a: (a, a[1, 1, ...]),
    "transpose": lambda a: (a, a.T),
    "shifted right": lambda a: (a.reshape(-1)[1:], a.reshape(-1)[:-1]),
    "shifted left": lambda a: (a.reshape(-1)[:-1], a.reshape(-1)[1:]),
    "shifted down": lambda a: (a[1:], a[:-1]),
    "spread out": lambda a: (a[::2], a[: (len(a) + 1) // 2]),
}
UPDATES = {
    "add": operator.iadd,
    "subtract": operator.isub,
    "multiply": operator.imul,
    "divide": operator.itruediv,
    "assign": lambda target, source: operator.setitem(target, ..., source),
    "assign by index": lambda target, source: operator.setitem(
        target, np.arange(len(target))[::-1].copy(), source
    ),
}


@pytest.mark.parametrize("overlap", OVERLAPS)
@pytest.mark.parametrize("size", [3, 37, 400])
def test_overlapping_operands_are_read_before_they_are_written(overlap, size, isa):
    array = 1 + np.abs(normal(size, size))
    for name, update in UPDATES.items():
        tensor, expected = quickgrad.tensor(array), array.copy()
        update(*OVERLAPS[overlap](tensor))
        target, source = OVERLAPS[overlap](expected)
        update(target, source.copy())
        assert_close(tensor, expected, name)


def test_overlap_is_seen_between_separate_wrappers_of_one_array(isa):
    array = np.ones(100, np.float32)
    quickgrad.from_numpy(array[1:]).add_(quickgrad.from_numpy(array[:-1]))
    assert_equal(array, [1] + [2] * 99)


def test_a_tensor_may_index_or_mask_its_own_assignment():
    order = quickgrad.tensor([1, 2, 0])
    order[order] = quickgrad.tensor([1000, 2000, 3000])
    assert_equal(order, [3000, 1000, 2000])
    flags = quickgrad.tensor([True, False, False, False])
    flags[1:].masked_fill_(flags[:-1], True)
    assert_equal(flags, [True, True, False, False])


@pytest.mark.parametrize(
    "write",
    [
        lambda x: x.add_(1),
        lambda x: x.exp_(),
        lambda x: x.copy_(quickgrad.arange(3)),
        lambda x: x.normal_(),
    ],
)
def test_writing_to_an_expanded_tensor_is_refused(write):
    x = quickgrad.zeros(1)
    with pytest.raises(RuntimeError):
        write(x.expand(3))
    assert x.item() == 0
