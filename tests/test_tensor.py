"""Making, inspecting and converting tensors."""

import copy
import gc
import io
import itertools
import operator
import pickle

import numpy as np
import pytest
import torch

import quickgrad
from checks import DTYPES, FLOATS, assert_close, assert_equal, normal

CONSTRUCTORS = {
    "bool": lambda lib: lib.tensor(True),
    "int": lambda lib: lib.tensor(-(2**62) - 1),
    "float": lambda lib: lib.tensor(0.1),
    "empty list": lambda lib: lib.tensor([]),
    "empty rows": lambda lib: lib.tensor([[], []]),
    "nested": lambda lib: lib.tensor([(1, 2), [3, 4]]),
    "bools and ints": lambda lib: lib.tensor([True, 2]),
    "ints and floats": lambda lib: lib.tensor([[1, 2], [3, 4.5]]),
    "range": lambda lib: lib.tensor(range(4)),
    "numpy scalar": lambda lib: lib.tensor(np.float64(0.1)),
    "numpy scalars": lambda lib: lib.tensor([np.int32(1), np.int32(2)]),
    "numpy array": lambda lib: lib.tensor(np.arange(6.0).reshape(2, 3).T),
    "numpy array cast": lambda lib: lib.tensor(np.arange(3.0), dtype=lib.float32),
    "scalar tensors": lambda lib: lib.tensor([lib.tensor(1.5), lib.tensor(2.5)]),
    "doubles stay exact": lambda lib: lib.tensor([0.1, 1e300], dtype=lib.float64),
    "floats truncate": lambda lib: lib.tensor([1.9, -1.9], dtype=lib.int32),
    "numbers as bools": lambda lib: lib.tensor([0, 2, 0.5], dtype=lib.bool),
    "as_tensor": lambda lib: lib.as_tensor([1, 2], dtype=lib.float64),
    "Tensor(data)": lambda lib: lib.Tensor([[1, 2]]),
    "Tensor(sizes)": lambda lib: lib.Tensor(2, 3).zero_(),
    "Tensor()": lambda lib: lib.Tensor(),
    "empty": lambda lib: lib.empty(2, 3, dtype=lib.int32).fill_(7),
    "zeros": lambda lib: lib.zeros(2, 0, 3),
    "zeros of ()": lambda lib: lib.zeros(()),
    "zeros of numpy sizes": lambda lib: lib.zeros(np.int64(2), np.int32(3)),
    "ones of a shape": lambda lib: lib.ones(lib.zeros(2, 3).shape, dtype=lib.bool),
    "ones on the cpu": lambda lib: lib.ones([3], device="cpu"),
    "full int": lambda lib: lib.full((2,), 2**60 + 1),
    "full float": lambda lib: lib.full((2, 19), 0.1),
    "full bool": lambda lib: lib.full((), True),
    "full cast": lambda lib: lib.full((3,), 0.1, dtype=lib.float64),
    "arange": lambda lib: lib.arange(37),
    "arange down": lambda lib: lib.arange(5, -6, -3),
    "arange nothing": lambda lib: lib.arange(3, 3),
    "arange floats": lambda lib: lib.arange(-1, 1, 0.1),
    "arange cast": lambda lib: lib.arange(4, dtype=lib.float32),
    "arange past 2**53": lambda lib: lib.arange(2**60 + 1, 2**60 + 4),
    "linspace": lambda lib: lib.linspace(-1, 2, 37),
    "linspace down": lambda lib: lib.linspace(1, 0, steps=5, dtype=lib.float64),
    "linspace one": lambda lib: lib.linspace(3, 4, 1),
    "linspace nothing": lambda lib: lib.linspace(3, 4, 0),
    "eye": lambda lib: lib.eye(3),
    "eye wide": lambda lib: lib.eye(2, 5, dtype=lib.int64),
    "eye tall": lambda lib: lib.eye(5, 2),
    "zeros_like": lambda lib: lib.zeros_like(lib.arange(6).view(2, 3).t()),
    "ones_like": lambda lib: lib.ones_like(lib.arange(3), dtype=lib.float64),
    "full_like": lambda lib: lib.full_like(lib.arange(3), 2.5),
    "empty_like": lambda lib: lib.empty_like(lib.ones(1).expand(4)).copy_(lib.arange(4)),
}


@pytest.mark.parametrize("name", CONSTRUCTORS)
def test_constructors_follow_pytorch(name, isa):
    assert_close(CONSTRUCTORS[name](quickgrad), CONSTRUCTORS[name](torch))


def test_linspace_ends_exactly_at_its_bounds():
    points = quickgrad.linspace(0.1, 0.7, 1001, dtype=quickgrad.float64)
    assert (points[0].item(), points[-1].item()) == (0.1, 0.7)


@pytest.mark.parametrize("name", ["empty", "zeros", "ones", "rand", "randn", "eye"])
def test_constructors_make_leaves_on_request(name):
    assert not getattr(quickgrad, name)(2).requires_grad
    made = getattr(quickgrad, name)(2, requires_grad=True)
    assert made.requires_grad and made.is_leaf and made.grad is None
    assert not quickgrad.zeros_like(made).requires_grad


def test_tensor_copies_and_as_tensor_shares():
    array = np.zeros(3, np.float32)
    copied, shared = quickgrad.tensor(array), quickgrad.as_tensor(array)
    array[0] = 1
    assert (copied[0].item(), shared[0].item()) == (0, 1)
    assert quickgrad.as_tensor(shared) is shared


@pytest.mark.parametrize("name", DTYPES)
def test_dtypes_describe_themselves(name):
    dtype = getattr(quickgrad, name)
    assert repr(dtype) == f"quickgrad.{name}"
    assert (
        dtype.itemsize == quickgrad.ones(1, dtype=dtype).element_size() == np.dtype(name).itemsize
    )
    assert dtype.is_floating_point == (name in FLOATS)
    assert quickgrad.ones(1, dtype=dtype).dtype is dtype
    assert pickle.loads(pickle.dumps(dtype)) == dtype


def test_dtype_aliases():
    aliases = (quickgrad.float, quickgrad.double, quickgrad.long, quickgrad.int)
    assert aliases == (quickgrad.float32, quickgrad.float64, quickgrad.int64, quickgrad.int32)


def test_geometry_follows_pytorch():
    def describe(lib):
        x = lib.zeros(2, 3, 4)
        views = [x, x[1], x[:, 1:, ::2], x.permute(2, 0, 1), x[:1, :1].expand(5, 1, 4), x[0, 0, 0]]
        return [
            (
                tuple(v.shape),
                tuple(v.size()),
                v.stride(),
                v.storage_offset(),
                v.is_contiguous(),
                v.dim(),
                v.ndim,
                v.numel(),
                v.data_ptr() - x.data_ptr(),
            )
            for v in views
        ] + [x.size(-1), x.stride(0), len(x), x.shape[1:] == (3, 4), x.shape.numel()]

    assert describe(quickgrad) == describe(torch)
    assert isinstance(quickgrad.zeros(2).shape, quickgrad.Size)
    assert quickgrad.zeros(2).device == quickgrad.device("cpu")


def test_reshape_and_contiguous_copy_only_when_they_must():
    x = quickgrad.zeros(4, 6)
    assert x.contiguous() is x
    assert x[:, ::2].reshape(2, 2, 3).data_ptr() == x.t().view(2, 3, 4).data_ptr() == x.data_ptr()
    x.t().reshape(-1).add_(1)
    x.clone().add_(1)
    assert not x.any()


@pytest.mark.parametrize("source", DTYPES)
def test_conversion_between_all_dtypes(source, isa):
    array = (np.arange(74) % 7 * 1.5).astype(source)
    for target in DTYPES:
        dtype = getattr(quickgrad, target)
        assert_equal(quickgrad.tensor(array).to(dtype), array.astype(target))
        assert_equal(quickgrad.tensor(array)[::2].to(dtype=dtype), array[::2].astype(target))
        assert_equal(
            quickgrad.empty(74, dtype=dtype).copy_(quickgrad.tensor(array)), array.astype(target)
        )


def test_conversion_edges():
    assert_equal(quickgrad.tensor([256, 2**32, 0]).bool(), [True, True, False])
    assert_equal(quickgrad.tensor([0.25, float("nan"), -0.0]).bool(), [True, True, False])
    assert_equal(quickgrad.tensor([-1, 257]).byte(), [255, 1])
    assert_equal(quickgrad.tensor([1e300], dtype=quickgrad.float64).float(), [np.inf])


def test_conversion_to_what_a_tensor_already_is_returns_it():
    x = quickgrad.ones(2)
    assert x.to(quickgrad.float32) is x and x.to("cpu") is x and x.cpu() is x and x.float() is x
    assert x.to(x.double()).dtype == x.to("cpu", quickgrad.float64).dtype == quickgrad.float64


def operands(lib):
    for dtype in DTYPES:
        yield lib.tensor([1, 3], dtype=getattr(lib, dtype))
        yield lib.tensor(2, dtype=getattr(lib, dtype))
    yield from (True, 2, 2.5)


@pytest.mark.parametrize("apply", [operator.add, operator.mul, operator.truediv, operator.lt])
def test_type_promotion_follows_pytorch(apply):
    pairs = [itertools.product(operands(lib), repeat=2) for lib in (quickgrad, torch)]
    for ours, theirs in zip(*pairs, strict=True):
        if any(map(torch.is_tensor, theirs)):
            assert_close(apply(*ours), apply(*theirs), f"{theirs}")


@pytest.mark.parametrize(("left", "right"), [*itertools.combinations(DTYPES, 2)])
def test_joins_and_choices_promote(left, right):
    def results(lib):
        a, b = (lib.tensor([0, 3], dtype=getattr(lib, dtype)) for dtype in (left, right))
        return lib.cat([a, b]), lib.stack([b, a]), lib.where(a > 0, a, b), lib.maximum(a, b)

    for ours, theirs in zip(results(quickgrad), results(torch), strict=True):
        assert_equal(ours, theirs)


def test_in_place_ops_keep_their_dtype():
    x = quickgrad.ones(2)
    x += quickgrad.tensor([0.5, 1.5], dtype=quickgrad.float64)
    x *= quickgrad.tensor([2, 4])
    assert_equal(x, np.float32([3, 10]))


def test_numpy_scalars_act_as_python_numbers():
    x = quickgrad.tensor([1.0, 2.0])
    for product in (x * np.float64(2), np.float64(2) * x, x * np.int64(2), np.float32(2) * x):
        assert isinstance(product, quickgrad.Tensor)
        assert_equal(product, np.float32([2, 4]))


def test_python_values():
    assert [type(quickgrad.tensor([[v]]).item()) for v in (True, 1, 1.0)] == [bool, int, float]
    assert quickgrad.tensor(2**62 + 1).item() == 2**62 + 1
    assert quickgrad.arange(6).view(2, 3).t().tolist() == [[0, 3], [1, 4], [2, 5]]
    assert quickgrad.zeros(2, 0).tolist() == [[], []]
    half = quickgrad.tensor(2.5)
    assert (half.tolist(), float(half), int(half), bool(half), f"{half:.2f}") == (
        2.5,
        2.5,
        2,
        True,
        "2.50",
    )
    assert "abc"[quickgrad.tensor(1)] == "b"
    assert [row.tolist() for row in quickgrad.eye(2)] == [[1, 0], [0, 1]]
    assert 2 in quickgrad.arange(3) and 3 not in quickgrad.arange(3)


def test_equal_and_allclose():
    x = quickgrad.tensor([1.0, float("inf")])
    nan = quickgrad.tensor([float("nan")])
    assert quickgrad.equal(x, x.clone()) is True
    assert not x.equal(x[None]) and not x.equal(x + 1) and not nan.equal(nan.clone())
    assert quickgrad.allclose(x, x + 1e-6) is True
    assert not x.allclose(x + 1e-4) and not x.allclose(x * quickgrad.tensor([1, -1]))
    assert x.allclose(x + 1e-4, rtol=1e-3) and x.allclose(x + 1e-4, atol=1e-3)
    assert not nan.allclose(nan) and nan.allclose(nan, equal_nan=True)


def test_extremes_along_a_dimension_have_named_fields():
    largest = quickgrad.tensor([[1, 5], [7, 2]]).max(dim=1)
    assert (largest.values.tolist(), largest.indices.tolist()) == ([5, 7], [1, 0])


def test_tensors_hash_by_identity_and_take_attributes():
    x, y = quickgrad.ones(2), quickgrad.ones(2)
    assert {x: "x", y: "y"}[x] == "x"
    x.note = "kept"
    assert x.note == "kept"
    assert (x == None) is False and (x != "text") is True  # noqa: E711


@pytest.mark.parametrize("dtype", DTYPES)
def test_numpy_shares_memory_in_both_directions(dtype):
    array = np.zeros((3, 4), dtype)
    tensor = quickgrad.from_numpy(array.T[1:])
    array[2, 1] = 1
    tensor[2, 0] = 1
    assert_equal(tensor, array.T[1:])
    assert array[0, 3] == tensor[0, 2].item() == 1
    assert np.shares_memory(tensor.numpy(), array)
    assert tensor.numpy().strides == array.T.strides


def test_shared_memory_outlives_its_first_owner():
    tensor = quickgrad.from_numpy(np.full(100_000, 3.0))
    array = quickgrad.full((100_000,), 4.0)[1:].numpy()
    gc.collect()
    _reuse = np.zeros(100_000), quickgrad.zeros(100_000)
    assert (tensor == 3).all() and (array == 4).all()


def test_an_array_keeps_its_memory_when_the_tensor_gets_new_data():
    tensor = quickgrad.ones(1000)
    array = tensor.numpy()
    tensor.data = quickgrad.zeros(3)
    _reuse = quickgrad.zeros(1000)
    assert (array == 1).all()


ODD_ARRAYS = {
    "reversed": lambda: np.arange(40.0)[::-1],
    "reversed columns": lambda: np.arange(40).reshape(5, 8)[:, ::-2],
    "big-endian floats": lambda: np.arange(40, dtype=">f4"),
    "big-endian ints": lambda: np.arange(40, dtype=">i8"),
    "unaligned": lambda: np.frombuffer(bytearray(b"\0" + np.arange(40.0).tobytes()), offset=1),
    "packed field": lambda: np.array([(1, i) for i in range(40)], "u1,f4")["f1"],
    "broadcast": lambda: np.broadcast_to(np.arange(8.0), (5, 8)),
    "windows": lambda: np.lib.stride_tricks.sliding_window_view(np.arange(20.0), 4),
    "zero dimensions": lambda: np.array(3.0),
    "no elements": lambda: np.zeros((0, 3))[::-1],
    "int16": lambda: np.arange(-20, 20, dtype=np.int16),
    "uint16": lambda: np.arange(40_000, 40_040, dtype=np.uint16),
    "float16": lambda: np.arange(40, dtype=np.float16),
    "long long": lambda: np.arange(40, dtype=np.longlong),
}


@pytest.mark.parametrize("name", ODD_ARRAYS)
@pytest.mark.parametrize("convert", ["from_numpy", "as_tensor", "tensor"])
def test_odd_arrays_give_the_right_values_or_an_error(name, convert, isa):
    array = ODD_ARRAYS[name]()
    try:
        tensor = getattr(quickgrad, convert)(array)
    except (RuntimeError, TypeError, ValueError) as error:
        assert "tensor" in str(error) or "from_numpy" in str(error)
        return
    assert tensor.tolist() == array.tolist()
    assert (tensor * 2).tolist() == (2 * array.astype(float)).tolist()
    assert tensor.sum().item() == array.astype(float).sum()


def train_one_step(tensor):
    tensor.requires_grad_().grad = quickgrad.ones(2, 3)
    quickgrad.optim.Adam([tensor]).step()


WRITES = {
    "add_": lambda x: x.add_(1),
    "operator": lambda x: operator.imul(x, 2),
    "unary": lambda x: x.exp_(),
    "clamp_": lambda x: x.clamp_(max=0),
    "zero_": lambda x: x.zero_(),
    "fill_": lambda x: x.fill_(5),
    "copy_": lambda x: x.copy_(quickgrad.zeros(3)),
    "masked_fill_": lambda x: x.masked_fill_(x < 9, 5),
    "view": lambda x: x.t()[1].add_(1),
    "data": lambda x: x.data.add_(1),
    "detach": lambda x: x.detach().add_(1),
    "element": lambda x: operator.setitem(x, (0, 0), 5),
    "indices": lambda x: operator.setitem(x, [1, 0], 5),
    "mask": lambda x: operator.setitem(x, x < 9, 5),
    "uniform_": lambda x: x.uniform_(),
    "normal_": lambda x: x.normal_(),
    "bernoulli_": lambda x: x.bernoulli_(0.5),
    "relu": lambda x: quickgrad.nn.functional.relu(x, inplace=True),
    "dropout": lambda x: quickgrad.nn.functional.dropout(x, inplace=True),
    "numpy": lambda x: x.numpy().fill(5),
    "running statistics": lambda x: quickgrad.nn.functional.batch_norm(
        quickgrad.randn(4, 3), x[0], x[1], training=True
    ),
    "optimizer": train_one_step,
}


@pytest.mark.parametrize("name", WRITES)
def test_read_only_arrays_are_never_written(name):
    frozen = np.full((2, 3), -1, np.float32)
    frozen.flags.writeable = False
    tensor = quickgrad.from_numpy(frozen)
    with pytest.raises((RuntimeError, ValueError), match="read-only"):
        WRITES[name](tensor)
    assert (frozen == -1).all()
    assert_equal(tensor.detach().clone().add_(1), np.zeros((2, 3), np.float32))


def test_numpy_functions_accept_tensors():
    array = normal(3, 4)
    tensor = quickgrad.tensor(array)
    assert np.shares_memory(np.asarray(tensor), tensor.numpy())
    assert_equal(np.asarray(tensor.t(), dtype=np.float64), array.T.astype(np.float64))
    assert_equal(np.exp(tensor), np.exp(array))
    assert_equal(np.concatenate([tensor, tensor]), np.concatenate([array, array]))
    assert_equal(np.array([tensor[0, 0], tensor[1, 1]]), array[[0, 1], [0, 1]])
    assert_equal(array[quickgrad.tensor([2, 0])], array[[2, 0]])
    assert_close(tensor + array, 2 * array)
    np.array(tensor).fill(0)
    assert_equal(tensor, array)


def test_numpy_refuses_tensors_that_need_gradients():
    x = quickgrad.ones(2, requires_grad=True)
    for convert in (quickgrad.Tensor.numpy, np.asarray):
        with pytest.raises(RuntimeError, match="detach"):
            convert(x)


def test_matplotlib_draws_tensors():
    figure = pytest.importorskip("matplotlib.figure").Figure()
    axes = figure.add_subplot()
    x = quickgrad.linspace(0, 1, 5)
    (line,) = axes.plot(x, x * x)
    (losses,) = axes.plot([value for value in x])
    points = axes.scatter(x, -x, c=x)
    image = axes.imshow(quickgrad.eye(3))
    counts, _, _ = axes.hist(x, bins=2)
    figure.savefig(io.BytesIO(), format="raw", dpi=10)
    assert line.get_xydata()[:, 1].tolist() == (x * x).tolist()
    assert losses.get_xydata()[:, 1].tolist() == x.tolist()
    assert points.get_offsets()[:, 1].tolist() == (-x).tolist()
    assert image.get_array().tolist() == np.eye(3).tolist()
    assert counts.tolist() == [2, 3]


DUPLICATE = pytest.mark.parametrize(
    "duplicate",
    [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))],
    ids=["deepcopy", "pickle"],
)


@DUPLICATE
@pytest.mark.parametrize("dtype", DTYPES)
def test_duplicates_are_equal_and_independent(duplicate, dtype):
    x = (quickgrad.arange(24) % 5).to(getattr(quickgrad, dtype)).view(4, 6)
    for view in (x, x.t(), x[1:, ::2], x[1, 1], x[:0], x[1].expand(2, 6)):
        assert_equal(duplicate(view), view)
    duplicate(x).zero_()
    assert x.any()


@DUPLICATE
def test_duplicates_keep_requires_grad_attributes_and_identity(duplicate):
    x = quickgrad.ones(2, requires_grad=True)
    x.note = "kept"
    first, second = duplicate([x, x])
    assert first is second and first.requires_grad and first.is_leaf and first.note == "kept"


def test_deepcopy_copies_the_gradient():
    x = quickgrad.ones(2, requires_grad=True)
    (3 * x).sum().backward()
    twin = copy.deepcopy(x)
    x.grad.zero_()
    assert_equal(twin.grad, [3, 3])


@pytest.mark.parametrize(
    ("narrow", "wide"),
    [("int8", "int64"), ("int16", "int64"), ("uint32", "int64"), ("float16", "float32")],
)
def test_narrow_numpy_dtypes_are_widened_when_copied(narrow, wide):
    array = np.array([0, 2, 1], narrow)
    for tensor in (
        quickgrad.tensor(array),
        quickgrad.as_tensor(array),
        quickgrad.tensor(list(array)),
    ):
        assert_equal(tensor, array.astype(wide))


def test_updating_an_array_with_a_tensor_is_never_silently_lost():
    array = np.zeros(3, "float32")
    with pytest.raises(TypeError, match="NumPy array"):
        array += quickgrad.ones(3)
    assert (np.float32(2) * quickgrad.ones(1)).item() == 2


def test_deep_copies_share_memory_as_the_originals_do():
    whole = quickgrad.zeros(3)
    whole_copy, part_copy = copy.deepcopy([whole, whole[1:]])
    part_copy.fill_(1)
    assert whole_copy.tolist() == [0, 1, 1] and not whole.any()


def test_extreme_values_in_clamp_std_and_norm():
    with pytest.raises(RuntimeError, match="overflow"):
        quickgrad.tensor([5], dtype=quickgrad.int32).clamp(min=2**40)
    for scale in (1e20, 1e-25):
        assert quickgrad.tensor([scale, 2 * scale]).std().item() / scale == pytest.approx(0.5**0.5)
    assert quickgrad.tensor([float("nan"), 1, 0]).norm(0).item() == 2
    assert quickgrad.ones(2, 3).std(axis=0, keepdims=True).shape == (1, 3)


def test_an_ambiguous_list_index_names_both_spellings():
    with pytest.raises(IndexError, match=r"tuple\(indices\)"):
        quickgrad.ones(2, 2)[[[0, 1], [1, 0]]]


def test_devices_can_be_named_without_being_present():
    assert repr(quickgrad.device("cuda", 1)) == "device(type='cuda', index=1)"
    assert str(quickgrad.device("cuda")) == "cuda" and quickgrad.device("cpu").index is None
    with pytest.raises(RuntimeError, match="CUDA_VISIBLE_DEVICES"):
        quickgrad.ones(1).to("cuda:1")
    with pytest.raises(RuntimeError, match="'gpu'"):
        quickgrad.device("gpu")


@pytest.mark.skipif(quickgrad.cuda.is_available(), reason="there is a GPU")
def test_a_missing_gpu_names_the_cause():
    assert quickgrad.cuda.device_count() == 0
    with pytest.raises(RuntimeError, match=r"NVIDIA|built without CUDA|compute capability"):
        quickgrad.ones(1).cuda()
