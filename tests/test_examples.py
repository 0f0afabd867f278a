"""The examples, run as a user runs them, reach their stated results."""

import gzip
import random
import re
import subprocess
import sys

import numpy as np
import pytest

from bench.scripts import EXAMPLES, copy_examples

# The phone table's header, spelled out so that the tests do not take the example's word for it.
PHONE_COLUMNS = [
    "battery_power", "blue", "clock_speed", "dual_sim", "fc", "four_g", "int_memory", "m_dep",
    "mobile_wt", "n_cores", "pc", "px_height", "px_width", "ram", "sc_h", "sc_w", "talk_time",
    "three_g", "touch_screen", "wifi", "price_range",
]  # fmt: skip


def run(script, *arguments, folder=EXAMPLES):
    command = [sys.executable, folder / script, *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=600)


def output_of(script, *arguments, folder=EXAMPLES):
    finished = run(script, *arguments, folder=folder)
    assert (finished.returncode, finished.stderr) == (0, "")
    return finished.stdout


def error_of(script, *arguments):
    finished = run(script, *arguments)
    assert (finished.returncode, finished.stdout) == (1, "")
    (line,) = finished.stderr.splitlines()
    return line


def accuracy_in(output):
    return float(re.fullmatch(r"test accuracy (\S+)", output.splitlines()[-1])[1])


def made_up_phones(count=20):
    """A header and rows, as lists of cells. The first feature is constant."""
    rng = random.Random(0)
    rows = [[7, *(rng.randrange(100) for _ in range(19)), row % 4] for row in range(count)]
    return [list(PHONE_COLUMNS), *rows]


def write_csv(path, rows, start="", line_end="\n"):
    lines = [",".join(map(str, row)) + line_end for row in rows]
    path.write_bytes((start + "".join(lines)).encode())
    return path


def write_made_up_mnist(folder, count=20):
    rng = np.random.default_rng(0)
    images, labels = rng.integers(256, size=(count, 28, 28)), rng.integers(10, size=count)
    for part in ("train", "t10k"):
        for name, array in (("images-idx3", images), ("labels-idx1", labels)):
            header = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes()
            (folder / f"{part}-{name}-ubyte").write_bytes(header + array.astype("u1").tobytes())


def test_linear_regression_recovers_the_line():
    last_line = output_of("linear_regression.py").splitlines()[-1]
    found = re.fullmatch(r"w = \[(\S+), (\S+)\], b = (\S+)", last_line).groups()
    assert [float(value) for value in found] == pytest.approx([2, -3.4, 4.2], abs=0.01)


def test_digits_shows_progress_and_learns():
    pytest.importorskip("sklearn")
    output = output_of("digits.py")
    losses = [float(loss) for loss in re.findall(r"^epoch .* loss (\S+)$", output, re.MULTILINE)]
    assert len(losses) == 20
    assert losses[-1] < losses[0] / 10
    assert accuracy_in(output) >= 0.95


def test_phone_prices_reaches_about_090(shared_data):
    output = output_of("phone_prices.py", shared_data / "phone-prices/train.csv")
    assert accuracy_in(output) >= 0.89


def test_mnist_reaches_097(shared_data):
    assert accuracy_in(output_of("mnist.py", shared_data / "mnist")) >= 0.97


def test_book_weights_score_what_the_book_says(shared_data):
    weights = shared_data / "book-weights/mlp.npz"
    assert accuracy_in(output_of("book_weights.py", weights, shared_data / "mnist")) == 0.9352


def test_phone_prices_reads_any_column_order_bom_and_crlf(tmp_path):
    rows = made_up_phones()
    expected = output_of("phone_prices.py", write_csv(tmp_path / "plain.csv", rows))
    assert "nan" not in expected
    rearranged = [[*reversed(row), "note"] for row in rows] + [[]]
    path = write_csv(tmp_path / "exported.csv", rearranged, start="\ufeff", line_end="\r\n")
    assert output_of("phone_prices.py", path) == expected


@pytest.mark.parametrize(
    ("row", "column", "cell", "message"),
    [
        (3, "ram", "lots", "line 4: ram is 'lots', not a finite number"),
        (3, "ram", "", "line 4: ram is '', not a finite number"),
        (3, "ram", "inf", "line 4: ram is 'inf', not a finite number"),
        (3, "ram", "1,024", "line 4: 22 cells for 21 columns"),
        (5, "price_range", "4", "line 6: price_range is '4', not a class from 0 to 3"),
        (0, "wifi", "wlan", "no column named wifi"),
    ],
)
def test_phone_prices_names_a_bad_cell(tmp_path, row, column, cell, message):
    rows = made_up_phones()
    rows[row][PHONE_COLUMNS.index(column)] = cell
    path = write_csv(tmp_path / "phones.csv", rows)
    assert error_of("phone_prices.py", path) == f"{path}: {message}"


@pytest.mark.parametrize("count", [0, 2])
def test_phone_prices_refuses_too_few_rows(tmp_path, count):
    path = write_csv(tmp_path / "phones.csv", made_up_phones(count))
    assert f"{count} rows are too few" in error_of("phone_prices.py", path)


@pytest.mark.parametrize(
    ("script", "paths"), [("phone_prices.py", 1), ("mnist.py", 1), ("book_weights.py", 2)]
)
def test_a_missing_file_is_named(tmp_path, script, paths):
    line = error_of(script, *[tmp_path / "absent"] * paths)
    assert line.startswith(str(tmp_path / "absent"))
    assert line.endswith("No such file or directory")


def test_mnist_reads_plain_and_gzipped_files_and_names_a_damaged_one(tmp_path):
    write_made_up_mnist(tmp_path)
    expected = output_of("mnist.py", tmp_path)
    for path in list(tmp_path.iterdir()):
        path.with_suffix(".gz").write_bytes(gzip.compress(path.read_bytes()))
        path.unlink()
    assert output_of("mnist.py", tmp_path) == expected
    damaged = tmp_path / "t10k-images-idx3-ubyte.gz"
    damaged.write_bytes(damaged.read_bytes()[:-100])
    assert error_of("mnist.py", tmp_path).startswith(f"{damaged}: not a whole IDX file")


def test_an_example_runs_under_pytorch_with_only_its_imports_swapped(tmp_path):
    pytest.importorskip("torch")
    copy_examples(tmp_path, "torch")
    assert not [path for path in tmp_path.iterdir() if "quickgrad" in path.read_text()]
    phones = write_csv(tmp_path / "phones.csv", made_up_phones())
    assert 0 <= accuracy_in(output_of("phone_prices.py", phones, folder=tmp_path)) <= 1
