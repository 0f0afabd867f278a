"""The tape: accumulation, modes, views, in-place ops and the checks on saved tensors."""

import operator
import random

import numpy as np
import pytest
import torch

import quickgrad
from checks import as_array, assert_all_close, assert_equal, leaves, normal, value_and_gradients
from quickgrad import autograd
from quickgrad.nn import functional as F

CHANGED = "modified by an in-place operation"


@pytest.fixture
def x():
    return quickgrad.tensor([1.0, 2.0, 3.0], requires_grad=True)


def test_gradients_add_up_over_paths_and_passes(x):
    y = x * x
    (y + y * x + x).sum().backward()
    assert_equal(x.grad, [6, 17, 34])
    gradient = x.grad
    x.sum().backward()
    assert x.grad is gradient
    assert_equal(gradient, [7, 18, 35])


def test_a_node_runs_once_however_many_paths_reach_it(x):
    y = x
    for _ in range(60):
        y = y + y
    y.sum().backward()
    assert_equal(x.grad, [2.0**60] * 3)


def test_gradients_share_memory_with_nothing():
    a, b = leaves(quickgrad, normal(3), normal(3))
    upstream = quickgrad.ones(3)
    for passes in (1, 2):
        (a + b).view(3).backward(upstream)
        assert_all_close([a.grad, b.grad, upstream], [[passes] * 3, [passes] * 3, [1] * 3])
    a.grad = b.grad = None
    (a + b).sum().backward()
    a.grad[0] = 5
    assert_all_close([a.grad, b.grad], [[5, 1, 1], [1, 1, 1]])


def test_backward_does_not_write_into_tensors_that_the_user_holds(x):
    upstream = quickgrad.tensor([1.0, 2.0, 3.0])
    hidden = (x - 2).relu()
    hidden.retain_grad()
    (hidden + hidden.relu()).backward(upstream)
    assert_all_close([upstream, hidden, hidden.grad], [[1, 2, 3], [0, 0, 1], [1, 2, 6]])


def test_a_kept_gradient_survives_later_steps(x):
    (2 * x).sum().backward()
    kept = x.grad.numpy()
    x.grad = None
    (5 * x).sum().backward()
    assert kept.tolist() == [2, 2, 2]


def test_leaves_and_results_describe_themselves(x):
    y = x * 2
    assert (x.is_leaf, x.grad_fn, y.is_leaf, y.requires_grad) == (True, None, False, True)
    assert "mul" in y.grad_fn.name().lower()
    for cut in (y.detach(), y.data, y > 0, y.argmax(), y.long(), quickgrad.ones(2) * 2):
        assert cut.is_leaf and not cut.requires_grad and cut.grad_fn is None
    assert y.detach().data_ptr() == y.data.data_ptr() == y.data_ptr()


def test_gradients_have_the_dtype_of_their_leaf(x):
    wide = quickgrad.ones((), dtype=quickgrad.float64, requires_grad=True)
    (
        x * wide + x * quickgrad.ones(3, dtype=quickgrad.float64) + x * quickgrad.arange(3)
    ).sum().backward()
    assert_equal(x.grad, np.float32([2, 3, 4]))
    assert_equal(wide.grad, np.float64(6))


@pytest.mark.parametrize("frozen", range(3))
def test_frozen_inputs_get_no_gradient(frozen):
    def gradients(lib):
        tensors = leaves(lib, normal(4, 5), normal(3, 5), normal(3))
        tensors[frozen].requires_grad_(False)
        lib.nn.functional.linear(*tensors).square().sum().backward()
        assert tensors.pop(frozen).grad is None
        return [tensor.grad for tensor in tensors]

    assert_all_close(gradients(quickgrad), gradients(torch))


def test_data_can_be_replaced_with_another_shape_and_dtype(x):
    x.sum().backward()
    x.data, x.grad = quickgrad.ones(2, 2, dtype=quickgrad.float64), None
    (3 * x).sum().backward()
    assert_equal(x.grad, np.full((2, 2), 3.0))


def test_a_graph_is_freed_by_backward_unless_retained(x):
    loss = (x * x).sum()
    loss.backward(retain_graph=True)
    loss.backward()
    with pytest.raises(RuntimeError, match="retain_graph"):
        loss.backward()
    assert_equal(x.grad, [4, 8, 12])


@pytest.mark.parametrize(
    "loss",
    [
        lambda x: F.cross_entropy(x.view(1, 3), quickgrad.tensor([1])),
        lambda x: F.mse_loss(x, quickgrad.zeros(3)),
        lambda x: F.batch_norm(x.view(3, 1), None, None, training=True)[0].sum(),
        lambda x: F.dropout(x.softmax(0).expand(9, 3)).square().sum(),
    ],
)
def test_a_retained_graph_gives_the_same_gradient_again(loss, x):
    scaled = 3 * loss(x)
    first, second = (autograd.grad(scaled, x, retain_graph=True)[0].clone() for _ in range(2))
    assert first.any()
    assert_equal(second, first)


def test_second_order_gradients_are_refused(x):
    with pytest.raises((RuntimeError, TypeError), match="create_graph"):
        autograd.grad((x * x).sum(), x, create_graph=True)


def test_grad_modes_nest_and_survive_exceptions(x):
    with quickgrad.no_grad():
        assert not (x * 2).requires_grad
        with quickgrad.enable_grad():
            assert (x * 2).requires_grad
        assert not quickgrad.is_grad_enabled()
    with pytest.raises(KeyError), quickgrad.set_grad_enabled(False):
        assert not (x * 2).requires_grad
        raise KeyError
    assert quickgrad.is_grad_enabled()


def test_no_grad_decorates_recursive_functions(x):
    @quickgrad.no_grad()
    def double(tensor, times):
        return double(tensor, times - 1) * 2 if times else tensor

    assert not double(x, 3).requires_grad
    assert quickgrad.is_grad_enabled()


def test_set_grad_enabled_works_as_a_plain_call(x):
    with quickgrad.enable_grad():
        quickgrad.set_grad_enabled(False)
        assert not (x * 2).requires_grad


def test_grad_returns_gradients_and_stores_none(x):
    weight = quickgrad.tensor(2.0, requires_grad=True)
    hidden = x * weight
    gradients = autograd.grad((hidden * hidden).sum(), [x, hidden, x])
    assert isinstance(gradients, tuple)
    assert_all_close(gradients, [[8, 16, 24], [4, 8, 12], [8, 16, 24]])
    assert x.grad is None and weight.grad is None


def test_grad_of_several_weighted_outputs(x):
    square = x * x
    (gradient,) = autograd.grad([square, square.sum(), x], x, [x.detach(), None, quickgrad.ones(3)])
    assert_equal(gradient, [5, 13, 25])


def test_grad_of_an_unused_input_needs_permission(x):
    unused = quickgrad.ones(1, requires_grad=True)
    with pytest.raises(RuntimeError, match="allow_unused"):
        autograd.grad(x.sum(), [x, unused])
    assert autograd.grad(x.sum(), [x, unused], allow_unused=True)[1] is None


def test_grad_leaves_the_graph_below_its_inputs_intact(x):
    hidden = x * x
    (upstream,) = autograd.grad((3 * hidden).sum(), hidden)
    hidden.backward(upstream)
    assert_equal(x.grad, [6, 12, 18])


def test_gradcheck_accepts_right_gradients():
    a, b = leaves(quickgrad, normal(3, 4, dtype="float64"), normal(2, 4, dtype="float64"))
    before = as_array(a).copy()
    assert autograd.gradcheck(
        lambda a, b, k: ((a @ b.T).tanh() * k, a.argmax(), b.exp()), (a, b, 2)
    )
    assert autograd.gradcheck(quickgrad.sigmoid, a.detach().t().requires_grad_())
    assert_equal(a, before)
    assert a.grad is None


@pytest.mark.parametrize(
    "wrong",
    [
        lambda a, b: a * a.detach() + b,
        lambda a, b: a + b.detach(),
        lambda a, b: (a + b, a[-1] * b[-1].detach()),
        lambda a, b: a + b + 0.01 * b.detach(),
        lambda a, b: a + (b - b.detach())[[1, 0, 2]] + b.detach(),
        lambda a, b: a + (b * 0).sqrt(),
    ],
    ids=["half", "missing", "second output", "one percent", "permuted", "nan"],
)
def test_gradcheck_catches_wrong_gradients(wrong):
    inputs = leaves(quickgrad, normal(3, dtype="float64"), normal(3, dtype="float64", seed=1))
    with pytest.raises(RuntimeError):
        autograd.gradcheck(wrong, inputs)
    assert autograd.gradcheck(wrong, inputs, raise_exception=False) is False


def test_in_place_through_a_view(x):
    y = x * 1
    y[:2].mul_(2)
    y.sum().backward()
    assert_equal(x.grad, [2, 2, 1])


def test_an_old_view_follows_a_later_write_to_its_base(x):
    buffer = quickgrad.zeros(4)
    tail = buffer[2:]
    buffer[1:] = x * x
    assert tail.requires_grad
    tail.sum().backward()
    assert_equal(x.grad, [0, 4, 6])


def test_in_place_through_a_view_of_a_strided_base():
    def run(lib, x):
        base = lib.from_numpy(np.zeros((5, 8), np.float32)[1:, ::2].T)
        base.copy_(x)
        base[1:, 2].mul_(x[0, 1:])
        return base

    assert_all_close(*(value_and_gradients(lib, run, normal(4, 4)) for lib in (quickgrad, torch)))


@pytest.mark.parametrize(
    "write", [lambda x: x.add_(1), lambda x: x[1:].zero_(), lambda x: operator.setitem(x, [0], 0.0)]
)
def test_leaves_are_written_only_without_gradients(write, x):
    with pytest.raises(RuntimeError, match="leaf"):
        write(x)
    assert_equal(x, [1, 2, 3])
    with quickgrad.no_grad():
        write(x)
    assert x.is_leaf and x.requires_grad and x.tolist() != [1, 2, 3]


def test_changing_data_after_saving_is_an_error():
    x = quickgrad.tensor(3.0, requires_grad=True)
    y = x * x
    x.data.add_(1)
    with pytest.raises(RuntimeError, match=CHANGED):
        y.backward()


def other():
    return quickgrad.full((2, 2), 0.5, requires_grad=True)


def ones(*shape):
    return quickgrad.ones(shape)


# Each takes a 2x2 tensor with values in (0, 1) and another, and needs the first in backward.
SAVERS = {
    "mul": lambda a, b: a * b,
    "div": lambda a, b: b / a,
    "pow": lambda a, b: a**3 + b,
    "log": lambda a, b: a.log() + b,
    "maximum": lambda a, b: a.maximum(b),
    "matmul": lambda a, b: a.t() @ b,
    "linear input": lambda a, b: F.linear(a, b),
    "linear weight": lambda a, b: F.linear(b, a),
    "gelu": lambda a, b: F.gelu(a) + b,
    "norm": lambda a, b: a.norm() + b,
    "batch_norm input": lambda a, b: F.batch_norm(a, None, None, b[0], training=True, eps=1)[0],
    "batch_norm weight": lambda a, b: F.batch_norm(b, ones(2), ones(2), a[0]),
    "cross_entropy": lambda a, b: F.cross_entropy(a, quickgrad.tensor([0, 1])) + b,
    "soft targets": lambda a, b: F.cross_entropy(b, a.detach()),
    "mse target": lambda a, b: F.mse_loss(b, a),
    "bce": lambda a, b: F.binary_cross_entropy(a, b),
}


def step_with_sgd(tensor):
    tensor.grad = quickgrad.ones(2, 2)
    quickgrad.optim.SGD([tensor], lr=0.1).step()
    tensor.grad = None


TENSOR_WRITES = {
    "in place": quickgrad.no_grad()(lambda a: a.mul_(0.5)),
    "data": lambda a: a.data.mul_(0.5),
    "view of data": lambda a: a.data.t()[1].zero_(),
    "detach": lambda a: a.detach().copy_(quickgrad.eye(2)),
    "index": lambda a: operator.setitem(a.data, [0], 0.9),
    "random": lambda a: a.data.uniform_(),
    "optimizer": step_with_sgd,
}
SAVED_VALUES = np.float32([[0.2, 0.7], [0.6, 0.4]])


def gradients_after(saver, a, write):
    b = other()
    loss = SAVERS[saver](a.requires_grad_(), b).sum()
    write(a)
    return [g for g in autograd.grad(loss, [a, b], allow_unused=True) if g is not None]


def undisturbed_gradients(saver):
    return gradients_after(saver, quickgrad.tensor(SAVED_VALUES), lambda a: None)


@pytest.mark.parametrize("write", TENSOR_WRITES)
@pytest.mark.parametrize("saver", SAVERS)
def test_a_saved_tensor_written_through_a_tensor_gives_an_error(saver, write):
    try:
        gradients = gradients_after(saver, quickgrad.tensor(SAVED_VALUES), TENSOR_WRITES[write])
    except RuntimeError as error:
        assert CHANGED in str(error)
    else:
        # A fused loss may work its gradient out in the forward pass, and then saves no input.
        assert saver in ("cross_entropy", "soft targets", "mse target", "bce")
        assert_all_close(gradients, undisturbed_gradients(saver))


@pytest.mark.parametrize("saver", SAVERS)
def test_a_saved_tensor_written_through_numpy_gives_the_original_gradient(saver):
    expected = undisturbed_gradients(saver)

    borrowed = SAVED_VALUES.copy()
    gradients = gradients_after(saver, quickgrad.from_numpy(borrowed), lambda a: borrowed.fill(0.9))
    assert_all_close(gradients, expected, "from_numpy")

    tensor = quickgrad.tensor(SAVED_VALUES)
    lent = tensor.numpy()
    assert_all_close(
        gradients_after(saver, tensor, lambda a: lent.fill(0.9)), expected, "lent before"
    )

    tensor = quickgrad.tensor(SAVED_VALUES)
    gradients = gradients_after(saver, tensor, lambda a: a.detach().numpy().fill(0.9))
    assert_all_close(gradients, expected, "lent after")
    assert_equal(tensor, np.full((2, 2), 0.9, np.float32))


@pytest.mark.parametrize("saver", SAVERS)
def test_replacing_data_after_saving_never_gives_a_wrong_gradient(saver):
    def replace(a):
        a.data = quickgrad.full((2, 2), 0.9)

    try:
        gradients = gradients_after(saver, quickgrad.tensor(SAVED_VALUES), replace)
    except RuntimeError:
        return
    assert_all_close(gradients, undisturbed_gradients(saver))


@pytest.mark.parametrize("through_numpy", [False, True])
@pytest.mark.parametrize(
    "saves_second",
    [
        lambda a, index: (a.exp(),) * 2,
        lambda a, index: (a.sigmoid(),) * 2,
        lambda a, index: (a.relu(),) * 2,
        lambda a, index: (a.log_softmax(1),) * 2,
        lambda a, index: a.max(1),
        lambda a, index: (a[index], index),
        lambda a, index: (a.index_select(1, index), index),
        lambda a, index: (a.gather(1, index[:, None]), index),
        lambda a, index: (F.cross_entropy(a, index), index),
        lambda a, index: (F.nll_loss(a, index), index),
        lambda a, index: (quickgrad.where(mask := index > 0, a, 0.0), mask),
    ],
)
def test_changed_outputs_and_indices_never_give_a_wrong_gradient(saves_second, through_numpy):
    def gradient(write):
        (a,) = leaves(quickgrad, SAVED_VALUES)
        result, saved = saves_second(a, quickgrad.tensor([1, 1]))
        loss = result.sum()
        write(saved)
        return autograd.grad(loss, a)

    expected = gradient(lambda saved: None)
    if through_numpy:
        assert_all_close(gradient(lambda saved: saved.detach().numpy().fill(0)), expected)
        return
    try:
        assert_all_close(gradient(lambda saved: saved.data.zero_()), expected)
    except RuntimeError as error:
        assert CHANGED in str(error)


@pytest.mark.parametrize("operand", [lambda y: y, lambda y: y[0], lambda y: y.data])
@pytest.mark.parametrize("name", ["mul", "div", "pow"])
def test_an_in_place_op_with_its_own_memory_as_operand_is_right_or_refused(name, operand, x):
    y = x + 1
    expected = autograd.grad(getattr(y, name)(operand(y)).sum(), x)
    y = x + 1
    try:
        assert_all_close(autograd.grad(getattr(y, name + "_")(operand(y)).sum(), x), expected)
    except RuntimeError as error:
        assert CHANGED in str(error)


def test_tensors_that_backward_does_not_need_may_change(x):
    weight = quickgrad.ones(3, 3, requires_grad=True)
    hidden = F.linear(x, weight)
    hidden += 1
    scaled = hidden * quickgrad.full((3,), 2.0)
    hidden.zero_()
    F.relu(scaled, inplace=True).sum().backward()
    assert_equal(x.grad, [6, 6, 6])


def random_view(rng, x):
    if x.dim() == 0:
        return x.unsqueeze(0)
    dim = rng.randrange(x.dim())
    start = rng.randrange(x.size(dim))
    views = [
        lambda: x.transpose(dim, -1),
        lambda: x.select(dim, start),
        lambda: x.narrow(dim, start, x.size(dim) - start),
        lambda: x[(slice(None),) * dim + (slice(start % 2, None, 2),)] if start else x[...],
        lambda: x.unsqueeze(dim) if x.dim() < 4 else x.squeeze(),
        lambda: x.view(-1) if x.is_contiguous() else x[...],
    ]
    return rng.choice(views)()


def random_operand(rng, pool, shape):
    """A view of any tensor in the pool that broadcasts to `shape`."""
    source = rng.choice(pool)
    while source.dim() > len(shape):
        source = source[rng.randrange(len(source))]
    for dim in range(-source.dim(), 0):
        length = shape[dim] if source.size(dim) >= shape[dim] else 1
        source = source.narrow(dim, rng.randint(0, source.size(dim) - length), length)
    return source


def random_program(seed, saves_tensors):
    """A function of two tensors that mixes views, copies and writes. Returns all that it made."""

    def program(lib, a, b):
        rng = random.Random(seed)
        # The third joins the graph only when written to. PyTorch loses track of its older views.
        pool = [a * 1, b * 1, lib.ones(3, 4, dtype=lib.float64, requires_grad=lib is torch) * 1]
        actions = ["view"] * 4 + ["copy", "scale", "add", "assign", "fill", "index", "mask"]
        # Nearly every long program would overwrite something that it saved.
        for _ in range(7 if saves_tensors else 14):
            target = rng.choice(pool)
            source = random_operand(rng, pool, target.shape)
            # PyTorch refuses or mishandles overlapping operands, so it gets a copy.
            separate = source.clone() if lib is torch else source
            match rng.choice(actions + ["product", "multiply", "tanh"] * saves_tensors):
                case "view":
                    pool.append(random_view(rng, target))
                case "copy":
                    pool.append((target - 2 * source).contiguous())
                case "scale":
                    target.mul_(-1.5)
                case "add":
                    target.add_(separate, alpha=0.5)
                case "assign":
                    target[...] = separate
                case "fill":
                    random_view(rng, target).fill_(0.25)
                case "index" if target.dim() > 0:
                    target[[-1]] = 3 * target[[0]]
                case "mask":
                    target.masked_fill_(lib.tensor(normal(*target.shape) > 0), 0.5)
                case "product":
                    pool.append((target * source).contiguous())
                case "multiply":
                    target.mul_(source.clone())
                case "tanh":
                    target.tanh_()
        return lib.cat([tensor.reshape(-1) for tensor in pool])

    return program


PROGRAM_INPUTS = normal(3, 4, dtype="float64"), normal(2, 3, 4, dtype="float64")


@pytest.mark.parametrize("first_seed", range(0, 400, 50))
def test_random_programs_of_views_and_writes_follow_pytorch(first_seed):
    for seed in range(first_seed, first_seed + 50):
        program = random_program(seed, saves_tensors=False)
        results = [value_and_gradients(lib, program, *PROGRAM_INPUTS) for lib in (quickgrad, torch)]
        assert_all_close(*results, f"seed {seed}")


@pytest.mark.parametrize("first_seed", range(0, 400, 50))
def test_random_programs_that_overwrite_saved_tensors_are_right_or_refused(first_seed):
    for seed in range(first_seed, first_seed + 50):
        program = random_program(seed, saves_tensors=True)
        try:
            expected = value_and_gradients(torch, program, *PROGRAM_INPUTS)
        except RuntimeError:
            expected = None
        try:
            results = value_and_gradients(quickgrad, program, *PROGRAM_INPUTS)
        except RuntimeError as error:
            assert expected is None, f"seed {seed}: {error}"
            continue
        if expected is None:
            inputs = leaves(quickgrad, *PROGRAM_INPUTS)
            assert autograd.gradcheck(lambda a, b, f=program: f(quickgrad, a, b).sum(), inputs), (
                seed
            )
        else:
            assert_all_close(results, expected, f"seed {seed}")


@pytest.mark.parametrize("exported_first", [True, False])
@pytest.mark.parametrize(
    "change",
    [
        lambda array: array.__setitem__((7, 9), 5),
        lambda array: np.negative(array, out=array),
        lambda array: np.random.default_rng(0).shuffle(array),
    ],
)
@pytest.mark.parametrize("columns", [slice(None), slice(1, None, 2)])
def test_a_large_saved_tensor_written_through_numpy_is_an_error(
    exported_first, change, columns, isa
):
    x, weight = quickgrad.randn(300, 100), quickgrad.ones((), requires_grad=True)
    array = x.numpy() if exported_first else None
    loss = (x[:, columns] * weight).sum()
    array = x.numpy() if array is None else array
    loss.backward(retain_graph=True)
    change(array)
    with pytest.raises(RuntimeError, match="modified"):
        loss.backward()


def test_the_results_of_grad_are_independent_and_writable():
    a, b = (quickgrad.ones(3, requires_grad=True) for _ in range(2))
    first, second = quickgrad.autograd.grad((a + b).sum(), [a, b])
    assert first.mul_(2).tolist() == [2] * 3 and second.tolist() == [1] * 3


def test_recording_does_not_change_a_products_bits(isa):
    x, weight = quickgrad.rand(128, 784), quickgrad.randn(784, 32, requires_grad=True)
    assert quickgrad.equal(x @ weight, x @ weight.detach())
