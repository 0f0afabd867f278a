"""The paths of each kernel that depend on size: tiles, teams, chunks and split sums."""

import ctypes
import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import quickgrad
from checks import DTYPES, FLOATS, as_array, assert_close, assert_equal, normal
from cuda_checks import BUILD_FOLDER, assert_devices_agree, emulated_only
from quickgrad.nn import functional as F

LAYOUTS = ["nn", "nt", "tn", "tt"]


def operands(m, n, k, layout, dtype="float32", batch=()):
    arrays = normal(*batch, m, k, dtype=dtype), normal(*batch, k, n, dtype=dtype, seed=1)
    tensors = [
        quickgrad.tensor(a.swapaxes(-1, -2).copy()).cuda().mT
        if flag == "t"
        else quickgrad.tensor(a).cuda()
        for a, flag in zip(arrays, layout, strict=True)
    ]
    return tensors, (arrays[0].astype("float64") @ arrays[1]).astype(dtype)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(
    "shape",
    [
        (1, 1, 1),
        (9, 7, 1500),
        (8, 130, 200),
        (130, 9, 200),
        (33, 35, 300),
        (150, 100, 17),
        (260, 250, 35),
        # These two fill a large GPU.
        (780, 770, 17),
        (1500, 1490, 9),
    ],
    ids=str,
)
def test_products_of_every_tile_shape(shape, dtype, layout):
    (a, b), expected = operands(*shape, layout, dtype)
    assert_close(a @ b, expected)


@settings(max_examples=60)
@given(
    st.tuples(*[st.integers(1, 70)] * 2, st.integers(1, 300)),
    st.sampled_from(LAYOUTS),
    st.integers(1, 3),
)
def test_products_of_random_shapes(shape, layout, batch):
    (a, b), expected = operands(*shape, layout, batch=(batch,))
    assert_close(a @ b, expected, scale=shape[2] ** 0.5)


def test_a_split_sum_is_repeatable():
    (a, b), _ = operands(5, 6, 4000, "nt")
    assert len({as_array(a @ b).tobytes() for _ in range(5)}) == 1


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    "shape", [(17, 17, 5), (70, 65, 300), (200, 170, 20), (1100, 1000, 9)], ids=str
)
def test_tensor_cores_are_used_only_where_allowed(shape, layout):
    (a, b), expected = operands(*shape, layout)
    assert_close(a @ b, expected)
    quickgrad.backends.cuda.matmul.allow_tf32 = True
    assert quickgrad.get_float32_matmul_precision() == "high"
    error = np.abs(as_array(a @ b) - expected).max() / shape[2] ** 0.5
    assert 1e-5 < error < 3e-3


@pytest.mark.parametrize("activation", ["relu", "sigmoid", "tanh"])
@pytest.mark.parametrize("depth", [0, 5, 700])
@pytest.mark.parametrize("dtype", FLOATS)
def test_bias_and_activation_are_fused_correctly(activation, depth, dtype):
    arrays = [normal(*shape, dtype=dtype) * 0.2 for shape in [(6, depth), (19, depth), (19,)]]
    fused = getattr(quickgrad._C, f"linear_{activation}")
    assert_devices_agree(lambda _, *tensors: fused(*tensors), *arrays)


@pytest.mark.parametrize(
    ("layout", "dtype"), [*((layout, "float32") for layout in LAYOUTS), ("nt", "float64")]
)
def test_large_products(layout, dtype):
    (a, b), expected = operands(250, 301, 900, layout, dtype, batch=(2,))
    assert_close(a @ b, expected)


@emulated_only
def test_large_products_go_to_cublas_with_the_chosen_precision():
    cublas = ctypes.CDLL(str(BUILD_FOLDER / "nvidia/cu13/lib/libcublas.so.13"))
    products = ctypes.c_int64.in_dll(cublas, "shim_cublas_products")
    mode = ctypes.c_int.in_dll(cublas, "shim_cublas_math_mode")
    (a, b), expected = operands(64, 600, 3500, "nt")
    bias, before = normal(600), products.value
    result = quickgrad._C.linear_relu(a, b.T, quickgrad.tensor(bias, device="cuda"))
    assert_close(result, np.maximum(expected + bias, 0), scale=60)
    assert (products.value, mode.value) == (before + 1, 0)
    quickgrad.set_float32_matmul_precision("high")
    assert_close(a @ b, expected)
    assert (products.value, mode.value) == (before + 2, 3)


@pytest.mark.parametrize(
    "shape",
    [
        (1, 70_000, 1),
        (3, 700, 1),
        (300, 5, 1),
        (1, 2100, 33),
        (2, 30_000, 2),
        (5, 40, 70),
        (16400, 130, 1),
    ],
    ids=str,
)
@pytest.mark.parametrize("op", ["sum", "amax", "argmax", "argmin"])
def test_reductions_with_every_kind_of_team(shape, op):
    array = np.round(normal(*shape) * 4)  # with ties, and exact sums
    array[0, -1, 0] = np.nan
    tensor = quickgrad.tensor(array)
    assert_equal(getattr(tensor.cuda(), op)(1), getattr(tensor, op)(1))


@pytest.mark.parametrize("classes", [1, 2, 31, 33, 1023, 2500, 17_000])
def test_rows_with_every_kind_of_team(classes):
    logits, labels = normal(11, classes), quickgrad.randint(classes, (11,))
    assert_devices_agree(lambda _, x: x.softmax(1), logits)
    assert_devices_agree(lambda _, x: x.log_softmax(1), logits)
    for smoothing in (0.0, 0.1):
        assert_devices_agree(
            lambda _, x, s=smoothing: F.cross_entropy(x, labels.to(x.device), label_smoothing=s),
            logits,
            scale=1e-3,
        )


@pytest.mark.parametrize("shape", [(2, 1), (9, 7), (128, 100), (1100, 36), (4, 5, 6)], ids=str)
@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize("dtype", FLOATS)
def test_batch_norm(shape, training, dtype):
    def normalise(_, x, weight, bias):
        mean, var = quickgrad.zeros_like(bias), quickgrad.ones_like(bias)
        out = F.batch_norm(x, mean, var, weight, bias, training)
        return quickgrad.cat([out.flatten(), mean, var])

    arrays = [
        normal(*s, dtype=dtype, seed=i) for i, s in enumerate([shape, shape[1:2], shape[1:2]])
    ]
    assert_devices_agree(normalise, *arrays, scale=1.0)


def test_known_extremes():
    def on_gpu(values):
        return quickgrad.tensor(values, device="cuda")

    inf = float("inf")
    assert_close(F.cross_entropy(on_gpu([[1e8, 1e8]]), on_gpu([1])), np.float32(np.log(2)))
    assert F.cross_entropy(on_gpu([[0, -inf]]), on_gpu([[1.0, 0.0]])).item() == 0
    assert_equal(
        F.binary_cross_entropy(on_gpu([0.0, 1, 0, 1]), on_gpu([0.0, 1, 1, 0]), reduction="none"),
        [0, 0, 100, 100],
    )
    assert_equal(F.gelu(on_gpu([-inf, inf, 3e38])), [0, inf, 3e38])
    assert not F.batch_norm(
        quickgrad.full((100, 3), 12345.678, device="cuda"), None, None, training=True
    ).any()
    assert_equal(
        quickgrad.ones(2, 0, device="cuda") @ quickgrad.ones(0, 3, device="cuda"), [[0] * 3] * 2
    )
    assert (
        F.cross_entropy(
            quickgrad.ones(0, 3, device="cuda"), on_gpu([1])[:0], reduction="sum"
        ).item()
        == 0
    )
    a = on_gpu([[2.0, 4], [3, 6]])
    a /= a[:, :1]
    assert_equal(a, [[1, 2], [1, 2]])


@pytest.mark.parametrize(("source", "target"), [*itertools.product(DTYPES, repeat=2)])
def test_conversions_and_transposed_copies(source, target):
    tensor = quickgrad.tensor(np.abs(normal(2, 37, 45) * 9).astype(source))
    dtype = getattr(quickgrad, target)
    assert_equal(tensor.cuda().mT.to(dtype).contiguous(), tensor.mT.to(dtype))
    assert_equal(tensor.mT.to("cuda", dtype).cpu(), tensor.mT.to(dtype))


@pytest.mark.parametrize("count", [0, 1, 33, 1025, 40_000])
def test_masks(count):
    tensor = quickgrad.randn(count)
    assert_equal(tensor.cuda()[tensor.cuda() > 0.3], tensor[tensor > 0.3])


@pytest.mark.parametrize("width", [1, 3, 8, 64])
def test_repeated_rows_add_their_gradients(width):
    rows = quickgrad.randint(5, (300,))
    assert_devices_agree(lambda _, x: x[rows], normal(5, width), scale=10)
    assert_devices_agree(lambda _, x: x[1:].index_select(0, rows % 4), normal(5, width), scale=10)


@pytest.mark.parametrize("count", [1, 17, 32, 49, 1000])
@pytest.mark.parametrize("dtype", FLOATS)
def test_random_streams_are_the_cpus(count, dtype):
    def draw(device):
        quickgrad.manual_seed(3)
        options = {"dtype": getattr(quickgrad, dtype), "device": device}
        return [
            quickgrad.rand(count, **options),
            quickgrad.randint(-5, 1000, (count,), device=device),
            quickgrad.randperm(count, device=device),
            F.dropout(quickgrad.ones(count, **options), 0.3),
            quickgrad.full((count,), 0.4, **options).bernoulli(),
            quickgrad.randn(count, **options),
        ]

    *exact, (ours, theirs) = zip(draw("cuda"), draw("cpu"), strict=True)
    assert_close(ours, theirs, scale=1.0)
    for ours, theirs in exact:
        assert ours.is_cuda
        assert_equal(ours, theirs)
    assert_devices_agree(lambda _, x: F.dropout(x, 0.5), normal(count, dtype=dtype))
