"""Round trips, and exchanging files with PyTorch."""

import argparse
import io
import struct
import subprocess
import sys
import tracemalloc
import zipfile
from collections import Counter, OrderedDict, defaultdict
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import quickgrad as qg

DTYPES = ["float32", "float64", "int64", "int32", "uint8", "bool"]
both_formats = pytest.mark.parametrize("name", ["model.pt", "model.safetensors"])
every_direction = pytest.mark.parametrize(
    ("writer", "reader"), [(qg, qg), (qg, torch), (torch, qg)], ids=["own", "to", "from"]
)


def saved(obj, writer=qg, **options):
    buffer = io.BytesIO()
    writer.save(obj, buffer, **options)
    buffer.seek(0)
    return buffer


def assert_same_tensor(actual, expected):
    np.testing.assert_array_equal(actual.detach().numpy(), expected.detach().numpy(), strict=True)


def make_training(library):
    nn = library.nn
    model = nn.Sequential(nn.Linear(4, 5, bias=False), nn.BatchNorm1d(5), nn.Linear(5, 1))
    optimizer = library.optim.Adam(model.parameters(), lr=0.01)
    return model, optimizer, library.optim.lr_scheduler.MultiStepLR(optimizer, [2, 4], 0.5)


def train(library, model, optimizer, scheduler):
    data = np.random.default_rng(0).normal(size=(16, 5)).astype(np.float32)
    x, y = library.tensor(data[:, :4]), library.tensor(data[:, 4:] + 1)
    for _ in range(3):
        optimizer.zero_grad()
        library.nn.functional.mse_loss(model(x), y).backward()
        optimizer.step()
        scheduler.step()


@every_direction
def test_training_resumes_from_a_checkpoint(writer, reader, tmp_path):
    torch.manual_seed(0)
    original, resumed = make_training(writer), make_training(reader)
    train(writer, *original)
    writer.save({"parts": [part.state_dict() for part in original]}, tmp_path / "run.pt")
    for part, state in zip(resumed, reader.load(tmp_path / "run.pt")["parts"], strict=True):
        part.load_state_dict(state)
    train(writer, *original)
    train(reader, *resumed)
    assert resumed[2].get_last_lr() == original[2].get_last_lr() == [0.0025]
    for name, expected in original[0].state_dict().items():
        actual = resumed[0].state_dict()[name]
        tolerance = 0 if writer is reader else 1e-5
        np.testing.assert_allclose(actual.numpy(), expected.numpy(), rtol=0, atol=tolerance)


@every_direction
@pytest.mark.parametrize("dtype", DTYPES)
def test_dtypes_and_shapes(writer, reader, dtype):
    shapes = [(), (0,), (2, 0, 3), (5,), (2, 3), (1,) * 8]
    arrays = [(np.arange(np.prod(s, dtype=int)) % 3).astype(dtype).reshape(s) for s in shapes]
    tensors = [writer.tensor(array) for array in arrays]
    loaded, loaded_dtype = reader.load(saved((tensors, getattr(writer, dtype)), writer))
    assert loaded_dtype == getattr(reader, dtype)
    for actual, expected in zip(loaded, tensors, strict=True):
        assert type(actual) is reader.Tensor
        assert_same_tensor(actual, expected)


def views_of(base):
    return [base, base.t(), base[1:, ::2], base[2], base[1, 3], base[0].expand(3, 6), base[4:]]


@every_direction
def test_views_keep_sharing_their_storage(writer, reader):
    views = views_of(writer.arange(24.0).view(4, 6))
    loaded = reader.load(saved([*views, views[1]], writer))
    assert loaded.pop() is loaded[1]
    assert [view.stride() for view in loaded[:-1]] == [view.stride() for view in views[:-1]]
    views[0].mul_(2)
    loaded[0].mul_(2)
    for actual, expected in zip(loaded, views, strict=True):
        assert_same_tensor(actual, expected)


def test_overlapping_numpy_memory_is_not_mistaken_for_one_storage():
    array = np.arange(6, dtype=np.float32)
    tensors = [qg.from_numpy(part) for part in (array[:2], array, array.view(np.int32), array[::2])]
    for actual, expected in zip(qg.load(saved(tensors)), tensors, strict=True):
        assert_same_tensor(actual, expected)


@every_direction
def test_parameters_and_attributes(writer, reader):
    weight = writer.nn.Parameter(writer.ones(2))
    frozen = writer.nn.Parameter(writer.ones(2, dtype=writer.int64), requires_grad=False)
    result = weight * 3
    frozen.note, result.note = "kept", [1, 2]
    weight, frozen, result = reader.load(saved([weight, frozen, result], writer))
    assert type(weight) is type(frozen) is reader.nn.Parameter
    assert type(result) is reader.Tensor
    assert (weight.requires_grad, frozen.requires_grad, result.requires_grad) == (True, False, True)
    assert (frozen.note, result.note) == ("kept", [1, 2])
    (weight * result).sum().backward()
    assert (weight.grad.tolist(), result.grad.tolist()) == ([3, 3], [1, 1])


@every_direction
def test_plain_data_keeps_its_types(writer, reader):
    state = OrderedDict(b=1, a=2)
    state._metadata = {"": {"version": 1}}
    values = [state, Counter("aab"), {1, (2, "x")}, 1 - 2j, b"\0\xff", bytearray(b"ab"), -(2**100)]
    values += [None, True, float("inf"), "é\ud800", (), [], {}, {(1, 2): 3}]
    loaded = reader.load(saved([writer.Size([2, 3]), writer.device("cpu"), *values], writer))
    expected = [reader.Size([2, 3]), reader.device("cpu"), *values]
    assert loaded == expected
    assert list(map(type, loaded)) == list(map(type, expected))
    assert loaded[2]._metadata == state._metadata


@every_direction
def test_references_and_cycles(writer, reader):
    shared = [1]
    root = {"a": shared, "b": shared}
    root["self"] = root
    loaded = reader.load(saved(root, writer))
    assert loaded["a"] is loaded["b"]
    assert loaded["self"] is loaded


scalars = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text()
plain_data = st.recursive(
    scalars | st.binary() | st.sets(st.integers()),
    lambda inner: st.lists(inner) | st.lists(inner).map(tuple) | st.dictionaries(scalars, inner),
    max_leaves=12,
)


@settings(max_examples=60, deadline=None)
@given(plain_data, st.sampled_from([2, 3, 4, 5]))
def test_any_plain_data_goes_both_ways(value, protocol):
    assert qg.load(saved(value)) == value
    assert torch.load(saved(value)) == value
    assert qg.load(saved(value, torch, pickle_protocol=protocol)) == value


@pytest.mark.parametrize(("writer", "reader"), [(qg, qg), (qg, torch), (torch, qg)])
def test_numpy_arrays(writer, reader):
    arrays = [
        np.arange(600.0).reshape(20, 30).T,
        np.arange(6, dtype=">i2")[::-2],
        np.arange(3, dtype="<i2"),
        np.array(["cat", "é"]),
        np.array(True),
        np.empty((0, 2), np.float16),
        np.random.RandomState(0).get_state()[1],
    ]
    loaded, dtype = reader.load(saved((arrays, np.dtype(">f4")), writer), weights_only=False)
    assert dtype == np.dtype(">f4")
    for actual, expected in zip(loaded, arrays, strict=True):
        assert actual.dtype.newbyteorder("=") == expected.dtype.newbyteorder("=")
        assert actual.flags.writeable
        assert actual.shape == expected.shape
        np.testing.assert_array_equal(actual, expected)


def test_numpy_scalars():
    values = [np.float64(0.1), np.float32(0.1), np.int8(-3), np.True_, np.str_("a"), np.str_("")]
    from_torch = qg.load(saved(values, torch))
    assert from_torch == values
    assert list(map(type, from_torch)) == list(map(type, values))
    to_torch = torch.load(saved(values))
    assert to_torch == values
    assert list(map(type, to_torch)) == [float, float, int, bool, str, str]


def nested(depth):
    value = []
    for _ in range(depth - 1):
        value = [value]
    return value


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: qg.nn.Linear(1, 1), r"Linear.*state_dict\(\)"),
        (lambda: make_training(qg)[1], r"Adam.*state_dict\(\)"),
        (lambda: qg.Generator(), r"get_state\(\)"),
        (lambda: defaultdict(int), r"dict\(\)"),
        (lambda: range(3), r"list\(\)"),
        (lambda: np.array([None]), r"tolist\(\)"),
        (lambda: np.ma.array([1]), r"tolist\(\)"),
        (lambda: argparse.Namespace(), r"vars\(\)"),
        (lambda: Path("x"), r"str\(\)"),
        (lambda: len, "its name"),
    ],
)
def test_save_refuses_what_load_would_and_names_the_fix(make, message):
    buffer = io.BytesIO()
    with pytest.raises(TypeError, match=rf"save: obj\['run'\]\[1\] .*{message}"):
        qg.save({"run": [qg.ones(1), make()]}, buffer)
    assert buffer.getvalue() == b""


def test_save_keeps_to_the_limits_of_load():
    assert qg.load(saved(nested(100))) == nested(100)
    levels = [[]]
    for _ in range(200):
        levels.append([levels[-1]])
    for value in (nested(101), nested(5000), levels, 2**5000, qg.ones(1).expand(2**41)):
        with pytest.raises(ValueError, match=r"save: .*limit"):
            saved(value)


@both_formats
def test_strided_tensors_come_back_equal(name, tmp_path):
    tensors = {f"view{i}": view for i, view in enumerate(views_of(qg.arange(24).view(4, 6)))}
    tensors |= {dtype: qg.arange(6).view(2, 3).to(getattr(qg, dtype)).t() for dtype in DTYPES}
    tensors["parameter"] = qg.nn.Parameter(qg.randn(2, 3).t())
    qg.save(tensors, tmp_path / name)
    for loaded in (qg.load(str(tmp_path / name)), torch.load(tmp_path / name)):
        assert loaded.keys() == tensors.keys()
        for key, expected in tensors.items():
            assert_same_tensor(loaded[key], expected)


def test_safetensors_from_pytorch(tmp_path):
    state = make_training(torch)[0].state_dict()
    safetensors.torch.save_file(state, tmp_path / "weights.bin")
    loaded = qg.load(tmp_path / "weights.bin")
    assert loaded.keys() == state.keys()
    for key, expected in state.items():
        assert_same_tensor(loaded[key].add_(1), expected + 1)


def test_contents_decide_the_format_not_the_name(tmp_path):
    with open(tmp_path / "x.safetensors", "wb") as file:
        qg.save([1], file)
    assert qg.load(tmp_path / "x.safetensors") == [1]


@pytest.mark.parametrize("value", [[], {"epoch": 1}, {"model": {}}, {1: 1}, {"__metadata__": 1}])
def test_safetensors_holds_only_flat_dicts(value, tmp_path):
    with pytest.raises(TypeError, match=r"use a \.pt path"):
        qg.save(value, tmp_path / "x.safetensors")
    assert not list(tmp_path.iterdir())


def test_missing_safetensors_extra_is_named(tmp_path, monkeypatch):
    path = tmp_path / "x.safetensors"
    qg.save({}, path)
    monkeypatch.setitem(sys.modules, "safetensors.numpy", None)
    for action in (lambda: qg.save({}, path), lambda: qg.load(path)):
        with pytest.raises(ImportError, match=r"quickgrad\[safetensors\]"):
            action()


@pytest.fixture
def from_cuda(monkeypatch):
    monkeypatch.setattr(torch.serialization, "location_tag", lambda storage: "cuda:1")
    return saved([torch.ones(2), torch.device("cuda", 1)], torch)


@pytest.mark.parametrize(
    "location", [None, "cpu", qg.device("cpu"), {"cuda:1": "cpu"}, lambda storage, tag: None]
)
def test_cuda_tensors_load_onto_the_cpu(from_cuda, location):
    tensor, device = qg.load(from_cuda, map_location=location)
    assert (tensor.tolist(), device) == ([1, 1], qg.device("cpu"))


def test_map_location_function_sees_the_original_device(from_cuda):
    tags = []
    tensor, _ = qg.load(from_cuda, lambda storage, tag: tags.append(tag) or storage)
    assert (tensor.tolist(), tags) == ([1, 1], ["cuda:1"])


@pytest.mark.parametrize(
    ("location", "error"),
    [
        ("cuda", RuntimeError),
        ({"cuda:1": "cuda:0"}, RuntimeError),
        (0, TypeError),
        (lambda storage, tag: "cpu", TypeError),
    ],
)
def test_bad_map_location(from_cuda, location, error):
    with pytest.raises(error, match="map_location"):
        qg.load(from_cuda, location)


def test_file_objects_may_start_midway_and_write_in_parts():
    class Trickle(io.BytesIO):
        def write(self, data):
            return super().write(data[:7])

    file = Trickle()
    file.write(b"header")
    qg.save(qg.arange(9), file)
    for reader in (qg, torch):
        file.seek(6)
        assert reader.load(file).tolist() == list(range(9))
    with pytest.raises(RuntimeError, match=r"seek\(0\)"):
        file.seek(0, io.SEEK_END)
        qg.load(file)


def test_wrong_file_arguments(tmp_path):
    with pytest.raises(TypeError, match="binary mode"):
        qg.save(1, io.StringIO())
    with pytest.raises(TypeError, match="path"):
        qg.save("model.pt", {})
    with pytest.raises(TypeError, match="path"):
        qg.load(None)
    with pytest.raises(FileNotFoundError):
        qg.load(tmp_path / "absent.pt")


@pytest.mark.parametrize("zip64", [False, True])
def test_records_are_aligned_for_memory_mapping(zip64, tmp_path, monkeypatch):
    if zip64:
        monkeypatch.setattr("quickgrad.serialization._archive._ZIP64_FROM", 0)
    tensors = [qg.arange(n) for n in (1, 7, 100)]
    qg.save(tensors, tmp_path / "x.pt")
    data = (tmp_path / "x.pt").read_bytes()
    assert data == saved(tensors).getvalue()
    for info in zipfile.ZipFile(io.BytesIO(data)).infolist():
        lengths = struct.unpack_from("<HH", data, info.header_offset + 26)
        assert (info.header_offset + 30 + sum(lengths)) % 64 == 0
    for loaded in (torch.load(tmp_path / "x.pt", mmap=True), qg.load(tmp_path / "x.pt")):
        assert [t.tolist() for t in loaded] == [t.tolist() for t in tensors]


def test_tensor_data_is_not_copied_through_python(tmp_path):
    tensor = qg.rand(2_000_000)
    qg.load(saved(1))  # keeps the lazy imports out of the measurement
    tracemalloc.start()
    try:
        qg.save(tensor, tmp_path / "x.pt")
        loaded = qg.load(tmp_path / "x.pt")
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 200_000
    assert_same_tensor(loaded, tensor)


def test_imports_are_lazy_and_never_include_torch(tmp_path):
    script = """if True:
        import sys
        at_start = set(sys.modules)
        import quickgrad
        assert not {"numpy", "zipfile", "pickle", "safetensors"} & (set(sys.modules) - at_start)
        quickgrad.save(quickgrad.nn.Linear(2, 2).state_dict(), "x.pt")
        quickgrad.save(quickgrad.load("x.pt"), "x.safetensors")
        assert sorted(quickgrad.load("x.safetensors")) == ["bias", "weight"]
        assert "torch" not in sys.modules
    """
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
