"""Files that are damaged, unsupported, oversized, or that try to run code."""

import io
import json
import os
import pickle
import random
import struct
import sys
import zipfile
from collections import Counter, OrderedDict

import numpy as np
import pytest
import safetensors.torch
import torch

import quickgrad as qg

FOUR_FLOATS = np.arange(4, dtype="<f4").tobytes()


def archive(records, compression=zipfile.ZIP_STORED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", compression) as file:
        for name, data in records.items():
            file.writestr(f"a/{name}", data)
    buffer.seek(0)
    return buffer


def checkpoint(opcodes, data=FOUR_FLOATS, **records):
    return archive({"data.pkl": b"\x80\x02" + opcodes + b".", "data/0": data, **records})


def from_torch(obj, **options):
    buffer = io.BytesIO()
    torch.save(obj, buffer, **options)
    buffer.seek(0)
    return buffer


def value(obj):
    return pickle.dumps(obj, 3)[2:-1]


def named(path):
    return "c{}\n{}\n".format(*path.rsplit(".", 1)).encode()


def call(path, *arguments):
    return named(path) + b"(" + b"".join(arguments) + b"tR"


def tensor(offset=0, shape=(4,), strides=(1,), length=4, key="0", kind="Float", grad=False):
    fields = value("storage") + named(f"torch.{kind}Storage") + value(key) + value("cpu")
    storage = b"(" + fields + value(length) + b"tQ"
    layout = map(value, (offset, shape, strides, grad, None))
    return call("torch._utils._rebuild_tensor_v2", storage, *layout)


def array(shape, code, data):
    state = value(1) + value(shape) + call("numpy.dtype", value(code)) + value(False) + value(data)
    return call("numpy.ndarray", value((2**50,))) + b"(" + state + b"tb"


def test_the_files_made_here_load_when_sound():
    assert qg.load(checkpoint(tensor(1, (2,), (2,)))).tolist() == [1, 3]
    assert qg.load(checkpoint(array((4,), "<f4", FOUR_FLOATS))).tolist() == [0, 1, 2, 3]


def test_big_endian_file():
    data = np.arange(4, dtype=">f4").tobytes()
    assert qg.load(checkpoint(tensor(), data, byteorder="big")).tolist() == [0, 1, 2, 3]


def test_deflated_file():
    records = {"data.pkl": tensor() + b".", "data/0": FOUR_FLOATS}
    assert qg.load(archive(records, zipfile.ZIP_DEFLATED)).tolist() == [0, 1, 2, 3]


def test_file_without_checksums():
    torch.serialization.set_crc32_options(False)
    try:
        file = from_torch(torch.ones(2))
    finally:
        torch.serialization.set_crc32_options(True)
    assert qg.load(file).tolist() == [1, 1]


@pytest.mark.parametrize("weights_only", [None, True, False])
@pytest.mark.parametrize(
    "opcodes",
    [
        call("planted.run"),
        value("planted") + value("run") + b"\x93",
        b"(iplanted\nrun\n",
        call("_codecs.encode", value("x"), value("planted")),
    ],
    ids=["GLOBAL", "STACK_GLOBAL", "INST", "codec"],
)
def test_nothing_is_imported(opcodes, weights_only, tmp_path, monkeypatch):
    (tmp_path / "planted.py").write_text("def run(): pass")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises((pickle.UnpicklingError, RuntimeError), match="load: "):
        qg.load(checkpoint(opcodes), weights_only=weights_only)
    assert not {"planted", "encodings.planted"} & sys.modules.keys()


@pytest.mark.parametrize(
    "path",
    [
        "os.getcwd",
        "builtins.eval",
        "builtins.getattr",
        "numpy.load",
        "torch.load",
        "torch.storage._load_from_bytes",
        "collections.OrderedDict.fromkeys",
        "quickgrad.save",
    ],
)
def test_globals_off_the_allow_list_are_named(path):
    with pytest.raises(pickle.UnpicklingError, match=f"'{path}', which is not on the allow-list"):
        qg.load(checkpoint(named(path)))


def test_whole_module_names_the_fix():
    with pytest.raises(pickle.UnpicklingError, match=r"Linear.*state_dict\(\)"):
        qg.load(from_torch(torch.nn.Linear(1, 1)), weights_only=False)


@pytest.mark.parametrize(
    "opcodes",
    [
        named("collections.Counter") + value((None, {"planted": 1})) + b"b",
        named("torch.float32") + value({"planted": 1}) + b"b",
        call("collections.OrderedDict") + value({"items": 1}) + b"b",
        tensor() + value({"planted": 1}) + b"b",
        tensor() + value(0) + value(9) + b"s",
        named("collections.Counter") + b")\x81",
        named("torch.FloatStorage") + b")R",
        b"\x82\x01",
    ],
)
def test_allowed_globals_cannot_be_altered_or_misused(opcodes):
    with pytest.raises(RuntimeError, match="load: cannot read"):
        qg.load(checkpoint(opcodes))
    assert not hasattr(Counter, "planted")


def test_a_numpy_dtype_takes_only_its_byte_order_from_the_file():
    state = (3, ">", None, None, None, 64, 1, 63)  # claims to hold Python objects
    dtype = qg.load(checkpoint(call("numpy.dtype", value("f8")) + value(state) + b"b"))
    assert (dtype.str, dtype.hasobject) == (">f8", False)
    assert np.dtype("f8").isnative


BAD_PICKLES = {
    "offset": (tensor(offset=1), "beyond its storage of 4"),
    "scalar offset": (tensor(4, (), ()), "beyond its storage"),
    "stride": (tensor(shape=(2, 2), strides=(3, 1)), "beyond its storage"),
    "wrapping stride": (tensor(shape=(5,), strides=(2**62,)), "beyond its storage"),
    "negative stride": (tensor(3, (4,), (-1,)), "invalid strides"),
    "negative offset": (tensor(offset=-1), "invalid offset"),
    "stride count": (tensor(strides=(1, 1)), "invalid strides"),
    "negative size": (tensor(shape=(-1,)), "non-negative"),
    "fractional size": (tensor(shape=(1.5,)), "integers"),
    "dimensions": (tensor(0, (1,) * 9, (1,) * 9), "9 dimensions; the limit is 8"),
    "elements": (tensor(0, (2**32, 2**32), (0, 0)), r"limit is 2\*\*40"),
    "empty but vast": (tensor(0, (0, 2**62, 2**62), (0, 0, 0)), r"limit is 2\*\*40"),
    "storage length": (tensor(length=2**50), "has 16 bytes, but claims"),
    "negative length": (tensor(length=-4), "malformed reference"),
    "storage key": (tensor(key="1"), "'data/1' is missing"),
    "bool bytes": (tensor(kind="Bool", length=16), "other than 0 and 1"),
    "integer gradient": (tensor(kind="Int", grad=True), "int32 claims to require gradients"),
    "array size": (array((2**50,), "f4", b""), "does not match"),
    "object array": (array((2,), "O8", FOUR_FLOATS), "only numbers and strings"),
    "bytearray size": (call("builtins.bytearray", value(2**50)), "where a bytes belongs"),
    "string length": (b"\x8d" + struct.pack("<Q", 2**60), "damaged"),
    "nested tuples": (b"})" + b"\x85" * 1_000_000 + b"Ns", "100 levels"),
    "nested lists": (b"]" * 1000 + b"a" * 999, "100 levels"),
    "doubling key": (b"})" + b"q\x00h\x00\x86" * 60 + b"Ns", "references expand"),
    "repeated copy": (
        b"(" + value(bytes(100_000)) + call("builtins.bytearray", b"h\x00") * 10_000 + b"t",
        "references expand",
    ),
    "long integer": (value(2**5000), "255 bytes"),
    "unknown reference": (b"h\x05", "damaged"),
    "no object": (b"", "exactly one object"),
}


@pytest.mark.parametrize(("opcodes", "message"), BAD_PICKLES.values(), ids=BAD_PICKLES)
def test_bad_pickle(opcodes, message):
    with pytest.raises(RuntimeError, match=f"load: cannot read .*{message}"):
        qg.load(checkpoint(opcodes))


def test_a_huge_memo_index_costs_nothing():
    assert qg.load(checkpoint(b"K\x07r\xff\xff\xff\xff")) == 7


def test_compression_limit():
    with pytest.raises(RuntimeError, match="100 times the file's size"):
        qg.load(archive({"data.pkl": bytes(4 << 20)}, zipfile.ZIP_DEFLATED))


@pytest.mark.parametrize("field", [20, 24], ids=["packed", "unpacked"])
def test_record_claims_more_than_the_file_has(field):
    data = bytearray(checkpoint(tensor()).getvalue())
    struct.pack_into("<I", data, data.index(b"PK\x01\x02") + field, 2**31)
    with pytest.raises(RuntimeError, match="claim"):
        qg.load(io.BytesIO(data))


def test_a_changed_value_fails_the_checksum():
    data = checkpoint(tensor()).getvalue().replace(FOUR_FLOATS, FOUR_FLOATS[::-1])
    with pytest.raises(RuntimeError, match=r"'data/0' is damaged.*checksum"):
        qg.load(io.BytesIO(data))


@pytest.mark.parametrize("name", ["x.pt", "x.safetensors"])
def test_every_truncation(name, tmp_path):
    qg.save({"x": qg.ones(3)}, path := tmp_path / name)
    for length in reversed(range(path.stat().st_size)):
        os.truncate(path, length)
        with pytest.raises(RuntimeError, match=f"load: cannot read .*{name}"):
            qg.load(path)


def mutations(data, count):
    rng = random.Random(0)
    for _ in range(count):
        changed = bytearray(data)
        for _ in range(rng.randint(1, 3)):
            changed[rng.randrange(len(data))] = rng.choice([rng.randrange(256), rng.choice(data)])
        yield bytes(changed)


@pytest.mark.parametrize("compression", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_random_damage_gives_the_right_values_or_a_clear_error(compression):
    data = archive({"data.pkl": tensor() + b".", "data/0": FOUR_FLOATS}, compression).getvalue()
    for damaged in mutations(data, 2000):
        try:
            assert qg.load(io.BytesIO(damaged)).tolist() == [0, 1, 2, 3]
        except RuntimeError as error:
            assert str(error).startswith("load: cannot read")


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_random_pickles_load_or_give_a_clear_error():
    weight = torch.nn.Parameter(torch.ones(2, 2).t())
    obj = OrderedDict(w=weight, rest=[np.ones(1), np.int8(1), {1}, weight.shape, Counter("a")])
    structure = zipfile.ZipFile(from_torch(obj)).read("archive/data.pkl")
    for damaged in mutations(structure, 2000):
        try:
            qg.load(archive({"data.pkl": damaged, "data/0": FOUR_FLOATS}))
        except (RuntimeError, pickle.UnpicklingError) as error:
            assert str(error).startswith("load: ")


@pytest.mark.parametrize(
    "dtype", ["float16", "bfloat16", "int8", "int16", "uint16", "complex64", "float8_e5m2"]
)
def test_missing_dtypes_are_named(dtype, tmp_path):
    tensors = {"x": torch.zeros(2, dtype=getattr(torch, dtype))}
    with pytest.raises(RuntimeError, match=f"dtype {dtype}, which quickgrad lacks"):
        qg.load(from_torch(tensors))
    safetensors.torch.save_file(tensors, tmp_path / "x.safetensors")
    with pytest.raises(RuntimeError, match=r"\(in 'x'\), which quickgrad lacks"):
        qg.load(tmp_path / "x.safetensors")


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: from_torch(1, _use_new_zipfile_serialization=False), "legacy non-zip format"),
        (lambda: from_torch(torch.eye(2).to_sparse()), "sparse"),
        (lambda: from_torch(torch.empty(2, device="meta")), "meta"),
        (lambda: from_torch(torch.ones(2)._neg_view()), "resolve_neg"),
        (lambda: archive({"data.pkl": b"", "constants.pkl": b""}), "TorchScript"),
        (lambda: archive({"x.npy": b""}), "not a checkpoint"),
        (lambda: checkpoint(b"N", byteorder="middle"), "byte order"),
        (lambda: io.BytesIO(b"<!DOCTYPE html>"), "DOCTYPE"),
        (lambda: io.BytesIO(), "empty"),
    ],
)
def test_other_kinds_of_file_are_named(make, message):
    with pytest.raises(RuntimeError, match=message):
        qg.load(make())


@pytest.mark.parametrize(
    "change",
    [
        {"data_offsets": [0, 2**40]},
        {"data_offsets": [8, 24]},
        {"shape": [2**40, 2**40]},
        {"shape": [4] + [1] * 8},
        {"dtype": "BOOL", "shape": [16]},
    ],
)
def test_bad_safetensors_header(change, tmp_path):
    entry = {"dtype": "F32", "shape": [4], "data_offsets": [0, 16]} | change
    header = json.dumps({"x": entry}).encode()
    path = tmp_path / "x.safetensors"
    path.write_bytes(struct.pack("<Q", len(header)) + header + FOUR_FLOATS)
    with pytest.raises(RuntimeError, match="load: cannot read"):
        qg.load(path)
