"""Bad calls raise an exception that names the op and the values, and never crash."""

import random
import re

import numpy as np
import pytest
import torch

import quickgrad
from checks import Classifier, assert_all_close, normal, run_python
from quickgrad import ones, tensor
from quickgrad.nn import functional as F


def longs(*shape):
    return quickgrad.zeros(shape, dtype=quickgrad.int64)


def doubles(*shape):
    return quickgrad.ones(shape, dtype=quickgrad.float64)


def leaf(*shape):
    return quickgrad.ones(shape, requires_grad=True)


def assert_names(error, op, *values):
    """The message begins with `op` and holds each value. Shapes may have either kind of bracket."""
    message = str(error.value)
    assert re.match(rf"({op})", message), message
    for value in values:
        if isinstance(value, tuple):
            pattern = rf"[(\[]{', '.join(map(str, value))},?[)\]]"
        else:
            pattern = rf"(?<![\w-]){re.escape(str(value))}(?!\d)"
        assert re.search(pattern, message), f"{value} is not in: {message}"


def each(*rows):
    return pytest.mark.parametrize(
        ("op", "call", "values"),
        [pytest.param(op, call, values, id=op) for op, call, *values in rows],
    )


@each(
    ("add", lambda: ones(2, 3) + ones(4), (2, 3), (4,)),
    ("mul", lambda: ones(3).mul_(ones(2, 3)), (3,), (2, 3)),
    ("lt", lambda: ones(2) < ones(3), (2,), (3,)),
    ("where", lambda: quickgrad.where(ones(2) > 0, ones(3), ones(3)), (2,), (3,)),
    ("masked_fill", lambda: ones(3).masked_fill(ones(2) > 0, 0), (2,), (3,)),
    ("copy_", lambda: ones(3).copy_(ones(4)), (3,), (4,)),
    ("matmul", lambda: ones(2, 3) @ ones(4, 5), (2, 3), (4, 5)),
    ("matmul", lambda: ones(2, 3, 4) @ ones(5, 4, 6), 2, 5),
    ("matmul", lambda: ones(()) @ ones(3), (3,)),
    ("mm", lambda: quickgrad.mm(ones(3), ones(3, 2)), (3,)),
    ("bmm", lambda: quickgrad.bmm(ones(2, 3, 4), ones(1, 4, 5)), (2, 3, 4), (1, 4, 5)),
    ("dot", lambda: quickgrad.dot(ones(3), ones(4)), (3,), (4,)),
    ("mv", lambda: quickgrad.mv(ones(2, 3), ones(4)), (2, 3), (4,)),
    ("linear", lambda: F.linear(ones(8, 20), ones(5, 21)), (8, 20), (5, 21)),
    ("linear", lambda: F.linear(ones(8, 20), ones(5, 20), ones(6)), (6,), 5),
    ("cat", lambda: quickgrad.cat([ones(2, 3), ones(2, 4)]), (2, 3), (2, 4)),
    ("cat", lambda: quickgrad.cat([])),
    ("stack", lambda: quickgrad.stack([ones(2), ones(3)]), (2,), (3,)),
    ("view", lambda: ones(2, 3).view(4, 2), (4, 2)),
    ("view", lambda: ones(2, 3).t().view(6), "reshape"),
    ("reshape", lambda: ones(2, 3).reshape(-1, 4), (-1, 4)),
    ("reshape", lambda: ones(2, 3).reshape(-1, -1), -1),
    ("expand", lambda: ones(2, 3).expand(4, 3), (2, 3), (4, 3)),
    ("permute", lambda: ones(2, 3).permute(1, 1), 1),
    ("t", lambda: ones(2, 3, 4).t(), 3),
    ("split", lambda: ones(5).split([2, 2]), 5),
    ("chunk", lambda: ones(5).chunk(0), 0),
    ("as_strided", lambda: ones(5).as_strided((2, 3), (3, 1)), (2, 3)),
    ("gather", lambda: ones(2, 3).gather(1, longs(4, 1)), (2, 3), (4, 1)),
    ("item", lambda: ones(2, 3).item()),
    ("max", lambda: ones(0).max()),
    ("sum", lambda: ones(2, 3).sum((1, -1)), 1),
    ("zeros", lambda: quickgrad.zeros(2, -3), -3),
    ("ones", lambda: ones([1] * 9), 8),
    ("unsqueeze", lambda: ones([1] * 8).unsqueeze(0), 8),
    ("backward", lambda: (leaf(2, 3) * 2).backward(), (2, 3)),
    ("backward", lambda: (leaf(2, 3) * 2).backward(ones(3, 2)), (2, 3), (3, 2)),
    ("grad", lambda: setattr(leaf(2), "grad", ones(3)), (2,), (3,)),
    ("batch_norm", lambda: F.batch_norm(ones(4, 3), ones(5), ones(5)), 3, 5),
    ("batch_norm", lambda: F.batch_norm(ones(4, 3), ones(3), ones(3), ones(2)), 3, 2),
    ("cross_entropy", lambda: F.cross_entropy(ones(8, 4), longs(7)), (8, 4), (7,)),
    ("cross_entropy", lambda: F.cross_entropy(ones(8, 4), longs(8, 1)), (8, 4), (8, 1)),
    ("cross_entropy", lambda: F.cross_entropy(ones(8, 4), ones(8, 3)), (8, 4), (8, 3)),
    ("cross_entropy", lambda: F.cross_entropy(ones(8, 4), longs(8), ones(3)), 4, 3),
    ("nll_loss", lambda: F.nll_loss(ones(8, 4, 2), longs(8, 3)), (8, 4, 2), (8, 3)),
    ("binary_cross_entropy", lambda: F.binary_cross_entropy(ones(3), ones(3), ones(2)), (2,), (3,)),
)
def test_wrong_shapes(op, call, values):
    with pytest.raises(RuntimeError) as error:
        call()
    assert_names(error, op, *values)


@each(
    ("matmul", lambda: ones(2, 2) @ doubles(2, 2), "float32", "float64"),
    ("linear", lambda: F.linear(doubles(2, 2), ones(2, 2)), "float32", "float64"),
    ("linear", lambda: F.linear(longs(2, 2), ones(2, 2)), "int64"),
    ("linear", lambda: F.linear(ones(2, 2), ones(2, 2), doubles(2)), "float64"),
    ("add", lambda: longs(2).add_(0.5), "int64"),
    ("div", lambda: longs(2).div_(2), "int64"),
    ("exp", lambda: longs(2).exp_(), "int64"),
    ("sub", lambda: (ones(2) > 0) - (ones(2) > 0), "bool"),
    ("neg", lambda: -(ones(2) > 0), "bool"),
    ("bitwise_and", lambda: ones(2) & ones(2), "float32"),
    ("mean", lambda: longs(2).mean(), "int64"),
    ("var", lambda: longs(2).var(), "int64"),
    ("softmax", lambda: longs(2).softmax(0), "int64"),
    ("where", lambda: quickgrad.where(ones(2), ones(2), ones(2)), "float32"),
    ("masked_fill", lambda: ones(2).masked_fill(ones(2), 0), "float32"),
    ("one_hot", lambda: F.one_hot(ones(2)), "float32"),
    ("randn", lambda: quickgrad.randn(2, dtype=quickgrad.int64), "int64"),
    ("uniform_", lambda: longs(2).uniform_(), "int64"),
    ("requires_grad", lambda: longs(2).requires_grad_(), "int64"),
    ("grad", lambda: setattr(leaf(2), "grad", doubles(2)), "float32", "float64"),
    ("batch_norm", lambda: F.batch_norm(doubles(4, 3), ones(3), ones(3)), "float32", "float64"),
    ("cross_entropy", lambda: F.cross_entropy(longs(8, 4), longs(8)), "int64"),
    ("cross_entropy", lambda: F.cross_entropy(ones(8, 4), ones(8)), "float32"),
    ("nll_loss", lambda: F.nll_loss(ones(8, 4), ones(8)), "float32"),
)
def test_wrong_dtypes(op, call, values):
    with pytest.raises(RuntimeError) as error:
        call()
    assert_names(error, op, *values)


@each(
    ("arange", lambda: quickgrad.arange(0, 5, 0), "step"),
    ("arange", lambda: quickgrad.arange(0, float("nan"))),
    ("linspace", lambda: quickgrad.linspace(0, 1, -2), -2),
    ("randint", lambda: quickgrad.randint(7, 5, (2,)), 7, 5),
    ("randint", lambda: quickgrad.randint(300, (2,), dtype=quickgrad.uint8), "uint8"),
    ("randperm", lambda: quickgrad.randperm(-2), -2),
    ("uniform_", lambda: ones(2).uniform_(7, 5), 7, 5),
    ("normal_", lambda: ones(2).normal_(0, -2), -2),
    ("bernoulli", lambda: quickgrad.bernoulli(tensor([0.5, 1.5])), 1.5),
    ("bernoulli", lambda: ones(2).bernoulli_(1.5), 1.5),
    ("dropout", lambda: F.dropout(ones(2), 1.5), 1.5),
    ("clamp", lambda: ones(2).clamp(), "min", "max"),
    ("div", lambda: ones(2).div(2, rounding_mode="up"), "up"),
    ("floor_divide", lambda: longs(37) // longs(37), "zero"),
    ("remainder", lambda: longs(300_000) % 0, "zero"),
    ("pow", lambda: longs(2) ** -1, "negative"),
    ("gelu", lambda: F.gelu(ones(2), approximate="fast"), "fast"),
    ("tensor", lambda: tensor([[1, 2], [3]])),
    ("tensor", lambda: tensor([[1, 2], 3])),
    ("backward", lambda: ones(()).backward(), "grad"),
    ("batch_norm", lambda: F.batch_norm(ones(4), ones(4), ones(4)), (4,)),
    ("batch_norm", lambda: F.batch_norm(ones(4, 3), None, None), "running_mean"),
    ("mse_loss", lambda: F.mse_loss(ones(2), ones(2), reduction="average"), "average"),
    ("huber_loss", lambda: F.huber_loss(ones(2), ones(2), delta=-2.0), -2),
    ("smooth_l1_loss", lambda: F.smooth_l1_loss(ones(2), ones(2), beta=-2.0), -2),
    ("cross_entropy", lambda: F.cross_entropy(ones(2, 4), longs(2), label_smoothing=1.5), 1.5),
    ("binary_cross_entropy", lambda: F.binary_cross_entropy(tensor([1.5]), ones(1)), 1.5),
)
def test_wrong_values(op, call, values):
    with pytest.raises((RuntimeError, ValueError)) as error:
        call()
    assert_names(error, op, *values)


@pytest.mark.parametrize("dim", [5, -6])
@pytest.mark.parametrize(
    "name",
    [
        "sum",
        "mean",
        "prod",
        "max",
        "min",
        "amax",
        "amin",
        "argmax",
        "argmin",
        "any",
        "all",
        "var",
        "std",
        "logsumexp",
        "softmax",
        "log_softmax",
        "squeeze",
        "unsqueeze",
        "flatten",
        "unbind",
        "size",
        "stride",
    ],
)
def test_dimensions_out_of_range(name, dim):
    with pytest.raises(IndexError) as error:
        getattr(ones(2, 3), name)(dim)
    assert_names(error, name, dim)


@each(
    ("transpose", lambda: ones(2, 3).transpose(0, 7), 7),
    ("permute", lambda: ones(2, 3).permute(0, 7), 7),
    ("cat", lambda: quickgrad.cat([ones(2), ones(2)], 7), 7),
    ("stack", lambda: quickgrad.stack([ones(2), ones(2)], 7), 7),
    ("select", lambda: ones(2, 3).select(1, 7), 7, 3),
    ("index|select", lambda: ones(2, 3)[0, -7], -7, 3),
    ("index", lambda: ones(2, 3)[:, [0, 7]], 7, 3),
    ("index", lambda: ones(2, 3)[0, 0, 0]),
    ("index", lambda: ones(2, 3)[ones(5) > 0], 5, 2),
    ("index", lambda: ones(2, 3)[[0, 1], [0, 1, 2]], (2,), (3,)),
    ("index", lambda: ones(2, 3)[ones(1)], "float32"),
    ("index_select", lambda: ones(2).index_select(0, ones(1)), "float32"),
    ("gather", lambda: ones(2).gather(0, ones(1)), "float32"),
    ("index_select", lambda: ones(2, 3).index_select(1, tensor([0, 7])), 7, 3),
    ("gather", lambda: ones(2, 3).gather(1, tensor([[0], [7]])), 7, 3),
    ("one_hot", lambda: F.one_hot(tensor([0, 7]), 3), 7, 3),
    ("one_hot", lambda: F.one_hot(tensor([0, -7])), -7),
)
def test_wrong_indices(op, call, values):
    with pytest.raises(IndexError) as error:
        call()
    assert_names(error, op, *values)


@pytest.mark.parametrize("name", ["cross_entropy", "nll_loss"])
@pytest.mark.parametrize("label", [4, -1, 2**32, -(2**63)])
def test_a_label_out_of_range_is_named_wherever_it_stands(name, label, isa):
    for rows, position in [*((37, position) for position in range(37)), (50_000, 49_999)]:
        labels = longs(rows)
        labels[position] = label
        with pytest.raises(IndexError) as error:
            getattr(F, name)(leaf(rows, 4), labels)
        assert_names(error, name, label, 4)


@pytest.mark.parametrize("name", ["binary_cross_entropy", "binary_cross_entropy_with_logits"])
@pytest.mark.parametrize("target", [2, -0.5, float("nan")])
def test_a_binary_target_out_of_range_is_named_wherever_it_stands(name, target, isa):
    for size, position in [*((37, position) for position in range(37)), (200_000, 199_999)]:
        targets = ones(size)
        targets[position] = target
        with pytest.raises(RuntimeError) as error:
            getattr(F, name)(leaf(size) / 2, targets)
        assert_names(error, name, target)


def test_a_bad_label_changes_no_weight_and_training_goes_on():
    model, undisturbed = Classifier(quickgrad), Classifier(quickgrad)
    optimizer = quickgrad.optim.Adam(model.parameters)
    features, labels = model.batch()
    with pytest.raises(IndexError):
        model.step(optimizer, (features, labels + 5))
    model.train(optimizer, range(3))
    undisturbed.train(quickgrad.optim.Adam(undisturbed.parameters), range(3))
    assert model.bits() == undisturbed.bits()


@pytest.mark.parametrize(
    "name",
    [
        "mse_loss",
        "l1_loss",
        "smooth_l1_loss",
        "huber_loss",
        "binary_cross_entropy",
        "binary_cross_entropy_with_logits",
    ],
)
@pytest.mark.parametrize("shapes", [((3, 1), (3,)), ((3,), (3, 1))], ids=str)
def test_losses_refuse_to_broadcast_and_say_how_to_fix_it(name, shapes):
    with pytest.raises(RuntimeError, match=r"squeeze|view|reshape") as error:
        getattr(F, name)(*map(ones, shapes))
    assert_names(error, name, *shapes)


@pytest.mark.parametrize(
    "call",
    [
        lambda: ones(2) + "text",
        lambda: None * ones(2),
        lambda: quickgrad.relu([1.0]),
        lambda: quickgrad.relu(None),
        lambda: quickgrad.cat([ones(2), None]),
        lambda: F.linear(np.ones((2, 2), np.float32), ones(2, 2)),
        lambda: F.linear(ones(2, 2), None),
        lambda: F.cross_entropy(ones(2, 2), [0, 1]),
        lambda: quickgrad.zeros(2.5),
        lambda: quickgrad.zeros(2, dtype="float32"),
        lambda: quickgrad.zeros(2, colour="red"),
        lambda: ones(2).sum(0.5),
        lambda: ones(2).sum(0, dim=0),
        lambda: ones(2).transpose(0),
        lambda: tensor("text"),
        lambda: tensor([1, None]),
        lambda: tensor(np.array([1j])),
        lambda: quickgrad.from_numpy([1.0]),
        lambda: quickgrad.from_numpy(np.array([object()])),
        lambda: setattr(ones(2), "data", [1.0]),
        lambda: len(ones(())),
        lambda: list(ones(())),
        lambda: range(ones(())),
    ],
)
def test_wrong_argument_types(call):
    with pytest.raises(TypeError):
        call()


def endless_list():
    nested = []
    nested.append(nested)
    return nested


@pytest.mark.parametrize(
    "call",
    [
        lambda: bool(ones(2)),
        lambda: bool(ones(0)),
        lambda: float(ones(2)),
        lambda: ones(4)[::0],
        lambda: ones(4)[2**70],
        lambda: ones(4)[1.0],
        lambda: ones(4)[(None,) * 9],
        lambda: tensor(2**70),
        lambda: tensor([300], dtype=quickgrad.uint8),
        lambda: tensor([float("nan")], dtype=quickgrad.int64),
        lambda: quickgrad.full((2,), 2**40, dtype=quickgrad.int32),
        lambda: tensor(endless_list()),
        lambda: tensor(np.ones([1] * 9)),
        lambda: ones(2).to("abacus"),
        lambda: ones(5).as_strided((2,), (-1,)),
        lambda: setattr(leaf(2), "data", longs(2)),
        lambda: (leaf(2) * 2).requires_grad_(False),
    ],
)
def test_other_impossible_requests(call):
    with pytest.raises((RuntimeError, ValueError, IndexError, TypeError, OverflowError)):
        call()


# Calls on tensors a and b with whole numbers i, j and k, most of which do not fit together.
RANDOM_CALLS = {
    "add": lambda lib, a, b, i, j, k: a + b,
    "add_": lambda lib, a, b, i, j, k: a.add_(b),
    "copy_": lambda lib, a, b, i, j, k: a.copy_(b.squeeze()),
    "where": lambda lib, a, b, i, j, k: lib.where(a > 0, b, a),
    "masked_fill_": lambda lib, a, b, i, j, k: a.masked_fill_(b > 0, i),
    "matmul": lambda lib, a, b, i, j, k: a @ b,
    "mm": lambda lib, a, b, i, j, k: a.mm(b),
    "bmm": lambda lib, a, b, i, j, k: a.bmm(b),
    "mv": lambda lib, a, b, i, j, k: a.mv(b),
    "dot": lambda lib, a, b, i, j, k: a.dot(b),
    "cat": lambda lib, a, b, i, j, k: lib.cat([a, b], i),
    "stack": lambda lib, a, b, i, j, k: lib.stack([a, b], i),
    "sum": lambda lib, a, b, i, j, k: a.abs().sum((i, j), k > 0),
    "mean": lambda lib, a, b, i, j, k: a.abs().mean(i, k > 0),
    "max": lambda lib, a, b, i, j, k: a.max(i, k > 0),
    "amin": lambda lib, a, b, i, j, k: a.amin((i, j)),
    "argmax": lambda lib, a, b, i, j, k: a.argmax(i, k > 0),
    "logsumexp": lambda lib, a, b, i, j, k: a.logsumexp(i),
    "softmax": lambda lib, a, b, i, j, k: a.softmax(i),
    "view": lambda lib, a, b, i, j, k: a.view(i, j),
    "reshape": lambda lib, a, b, i, j, k: a.reshape(i, j, k),
    "expand": lambda lib, a, b, i, j, k: a[None].expand([max(size, -1) for size in (i, j, k)]),
    "flatten": lambda lib, a, b, i, j, k: a.flatten(i, j),
    "squeeze": lambda lib, a, b, i, j, k: a.squeeze(i),
    "unsqueeze": lambda lib, a, b, i, j, k: a.unsqueeze(i),
    "transpose": lambda lib, a, b, i, j, k: a.transpose(i, j),
    "permute": lambda lib, a, b, i, j, k: a.permute(i, j),
    "narrow": lambda lib, a, b, i, j, k: a.narrow(i, j, k),
    "select": lambda lib, a, b, i, j, k: a.select(i, j),
    "split": lambda lib, a, b, i, j, k: a.split(i, j),
    "chunk": lambda lib, a, b, i, j, k: a.chunk(i, j),
    "unbind": lambda lib, a, b, i, j, k: a.unbind(i),
    "as_strided": lambda lib, a, b, i, j, k: a.as_strided((i, 2), (j, 1), k),
    "index": lambda lib, a, b, i, j, k: a[i, j:k],
    "index by mask": lambda lib, a, b, i, j, k: a[b > 0],
    "index_select": lambda lib, a, b, i, j, k: a.index_select(i, lib.tensor([abs(j), abs(k)])),
    "gather": lambda lib, a, b, i, j, k: a.gather(i, b.abs().long()),
    "nll_loss": lambda lib, a, b, i, j, k: lib.nn.functional.nll_loss(a[None], b[None].long()),
    "cross_entropy": lambda lib, a, b, i, j, k: lib.nn.functional.cross_entropy(
        a[None], b[None].long()
    ),
}


def outcome(lib, name, arrays, numbers):
    try:
        result = RANDOM_CALLS[name](lib, *map(lib.tensor, arrays), *numbers)
    except (RuntimeError, IndexError, ValueError) as error:
        return error
    return list(result) if isinstance(result, tuple | list) else [result]


@pytest.mark.parametrize("name", RANDOM_CALLS)
def test_random_calls_fail_or_succeed_as_in_pytorch(name):
    rng = random.Random(name)
    for _ in range(300):
        shapes = [rng.choices([0, 1, 2, 3], [1, 4, 6, 3], k=rng.randint(0, 3)) for _ in range(2)]
        arrays = [normal(*shape, seed=seed) for seed, shape in enumerate(shapes)]
        numbers = rng.choices(range(-4, 5), [1, 1, 2, 4, 4, 4, 3, 2, 1], k=3)
        ours, theirs = (outcome(lib, name, arrays, numbers) for lib in (quickgrad, torch))
        note = f"shapes {shapes}, numbers {numbers}: {ours!r}, PyTorch: {theirs!r}"
        if isinstance(ours, list) and isinstance(theirs, list):
            assert_all_close(ours, theirs, note)
        # PyTorch has many special cases for tensors with no elements or no dimensions.
        elif all(array.size and array.ndim for array in arrays):
            assert isinstance(ours, Exception) and isinstance(theirs, Exception), note


def test_no_arguments_crash_any_function():
    run_python("""
        import random, warnings, numpy as np, quickgrad
        from checks import DTYPES

        warnings.simplefilter("ignore")
        rng = random.Random(0)
        ODD = [None, True, "mean", "", 0.5, -1.5, float("nan"), float("inf"), ..., slice(1, None)]
        ODD += [2**62, -(2**63), 2**63 - 1, 2**64, [], [[]], [None], np.ones(2), quickgrad.int32]

        def some_tensor():
            shape = rng.choices([0, 1, 2, 3], [1, 2, 6, 2], k=rng.randint(0, 3))
            dtype = getattr(quickgrad, rng.choice(["float32"] * 4 + list(DTYPES)))
            x = quickgrad.randint(3, shape).to(dtype)
            x = x.requires_grad_().clone() if dtype.is_floating_point and rng.random() < 0.5 else x
            return x.transpose(0, -1) if shape and rng.random() < 0.3 else x

        def argument():
            number = lambda: rng.randint(-2, 3)
            return rng.choices(
                [some_tensor, number, lambda: (number(), number()), lambda: rng.choice(ODD),
                 lambda: [some_tensor(), some_tensor()]],
                [6, 5, 2, 3, 1],
            )[0]()

        def public(owner):
            return [n for n in dir(owner) if n[0] != "_" and callable(getattr(owner, n))]

        operators = "getitem setitem add iadd pow rpow floordiv mod matmul and eq contains".split()
        methods = public(quickgrad.Tensor) + [f"__{name}__" for name in operators]
        functions = "tensor as_tensor empty zeros full arange linspace eye rand randint randperm"
        functions += " normal full_like cat stack where Tensor"
        targets = [(quickgrad.Tensor, name) for name in methods]
        targets += [(quickgrad, name) for name in functions.split()]
        targets += [(quickgrad.nn.functional, name) for name in public(quickgrad.nn.functional)]
        expected = (RuntimeError, IndexError, TypeError, ValueError, OverflowError, MemoryError)
        surprises = {}
        for owner, name in targets:
            print(name, flush=True)
            for _ in range(200):
                first = argument() if owner is quickgrad else some_tensor()
                arguments = [first, *(argument() for _ in range(rng.choice([0, 1, 1, 1, 2, 2, 3])))]
                try:
                    result = getattr(owner, name)(*arguments)
                    if isinstance(result, quickgrad.Tensor) and max([0, *result.shape]) < 1000:
                        result.tolist()
                        result.sum().backward()
                except expected:
                    pass
                except Exception as error:
                    surprises[name] = type(error).__name__
        assert not surprises, surprises
    """)
