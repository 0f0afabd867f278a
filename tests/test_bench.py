"""The benchmark harness runs every kind of case and reports it correctly. No speed is asserted."""

import json
import os
import signal
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

import quickgrad
from bench.__main__ import run_suite
from bench.device import Device
from bench.networks import draw_networks
from bench.options import parse_options
from bench.results import Result, mean_ratios
from bench.runner import Runner
from bench.suites import COPY, Case, KernelCall, Product, Script, Suite, Update, all_suites
from bench.table import Table
from bench.timing import Stopwatch

CUDA = Device("cuda")
needs_gpu = pytest.mark.skipif(not quickgrad.cuda.is_available(), reason="there is no GPU")


def bench(*arguments, stdout=subprocess.PIPE):
    command = [sys.executable, "-m", "bench", "--peers", "none", "--seconds", "0.001", *arguments]
    root = Path(__file__).parent.parent
    return subprocess.run(
        command, cwd=root, stdout=stdout, stderr=subprocess.PIPE, text=True, timeout=600
    )


def report_of(tmp_path, *arguments):
    finished = bench(*arguments, "--json", tmp_path / "report.json")
    assert finished.returncode == 0, finished.stdout + finished.stderr
    report = json.loads((tmp_path / "report.json").read_text())
    for suite in report["suites"].values():
        for case in suite["cases"]:
            assert case["seconds"]["quickgrad"] > 0
            assert f"\n{case['name']} " in finished.stdout
    return report


def names_in(report, suite):
    return [case["name"] for case in report["suites"][suite]["cases"]]


def test_every_network_and_kernel_runs(tmp_path):
    report = report_of(tmp_path, "shapes", "kernels", "--rounds", "1")
    for suite in ("shapes", "kernels"):
        assert names_in(report, suite) == [case.name for case in all_suites()[suite].cases]


def test_report_holds_the_machine_rounds_memory_and_rates(tmp_path):
    only = "linreg,mlp-bn,67x45x93,import"
    report = report_of(tmp_path, "--only", only, "--rounds", "2", "--threads", "1")
    assert list(report["suites"]) == ["steps", "gemm", "scripts"]
    assert report["hardware"]["cpu"]
    assert {"python", "numpy"} <= report["versions"].keys()
    assert report["frameworks"]["quickgrad"]["threads"] == 1

    linreg = report["suites"]["steps"]["cases"][0]
    assert len(linreg["rounds"]["quickgrad"]) == 2
    assert linreg["peak_bytes"]["quickgrad"] > 1e6
    assert (linreg["target"], linreg["target_met"], linreg["ratios"]) == (2, None, {})

    assert names_in(report, "gemm") == [f"67x45x93/{layout}" for layout in ("nn", "nt", "tn", "tt")]
    product = report["suites"]["gemm"]["cases"][0]
    operations = product["gflops"]["quickgrad"] * 1e9 * product["seconds"]["quickgrad"]
    assert operations == pytest.approx(2 * 67 * 45 * 93)


def test_drawn_networks_follow_the_seed(tmp_path):
    report = report_of(tmp_path, "shapes", "--draw", "3", "--seed", "5", "--rounds", "1")
    widths = [tuple(case["work"]["widths"]) for case in report["suites"]["shapes"]["cases"]]
    assert widths == [network.widths for network in draw_networks(3, seed=5).values()]
    assert widths != [network.widths for network in draw_networks(3, seed=6).values()]


def test_ratios_verdicts_and_means(capsys):
    case = Case("product", Product(100, 100, 100, "nn"), target=2.0)
    ahead = Result(case, {"quickgrad": [1e-5, 9e-5, 1e-5], "torch": [8e-5], "jax": [4e-5]})
    behind = Result(case, {"quickgrad": [2e-5], "torch": [2e-5], "jax": [8e-5]})
    assert ahead.ratios == pytest.approx({"torch": 8, "jax": 4, "fastest": 4})
    assert mean_ratios([ahead, behind]) == pytest.approx({"torch": 8**0.5, "jax": 4, "fastest": 2})

    table = Table("gemm", Suite([case], seconds=1), ["torch", "jax"])
    table.print_row(ahead)
    table.print_row(behind)
    assert [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()] == [
        "product 10.0 us 200 80.0 us 25.0 8.00x 40.0 us 50.0 4.00x 4.00x 2.00x ok"
        " (unsteady: quickgrad)",
        "product 20.0 us 100 20.0 us 100 1.00x 80.0 us 25.0 4.00x 1.00x 2.00x MISSED",
    ]


def test_a_failed_peer_cannot_make_a_target_look_met():
    case = Case("import", Script(None), target=2.0)
    result = Result(case, {"quickgrad": [1.0], "torch": [9.0]}, errors={"jax": "crashed"})
    assert (result.ratios, result.target_met) == ({"torch": 9.0}, None)


def test_a_failed_case_is_reported_and_the_rest_still_run(tmp_path):
    finished = bench("scripts", "--only", "phone_prices,import", "--data", tmp_path)
    assert finished.returncode == 1
    assert "\nimport " in finished.stdout
    assert "train.csv: No such file or directory" in finished.stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["stpes"], "no suite is named 'stpes'"),
        (["steps", "--only", "relu"], "no case matches 'relu'; choose from linreg, phone,"),
        (["--peers", "keras"], "no peer is named 'keras'"),
        (["--rounds", "0"], "0 is not a positive number"),
        (["--json", "absent/report.json"], "cannot write a file at absent/report.json"),
        (["--tf32"], "--tf32 needs --device cuda"),
        (["--peers", "graph"], "no peer on cpu is named 'graph'"),
        (["--device", "cuda", "--peers", "numpy"], "no peer on cuda is named 'numpy'"),
        (["--device", "cuda", "scripts"], "no suite is named 'scripts'"),
    ],
)
def test_bad_options_are_refused_before_any_timing(arguments, message):
    finished = bench(*arguments)
    assert (finished.returncode, finished.stdout) == (2, "")
    assert message in finished.stderr


@pytest.mark.parametrize("arguments", [["--only", "linreg"], ["--help"]])
def test_a_closed_pipe_ends_the_run_quietly(arguments, monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    reader, writer = os.pipe()
    os.close(reader)
    finished = bench(*arguments, stdout=writer)
    os.close(writer)
    assert (finished.returncode, finished.stderr) == (128 + signal.SIGPIPE, "")


def test_a_block_of_calls_is_waited_for_once_at_its_end(monkeypatch):
    calls, waits = [], []

    def launch():
        calls.append(None)
        return len(calls)

    # On this clock a call takes 1 second, and a wait 2.
    monkeypatch.setattr("bench.timing.perf_counter", lambda: len(calls) + 2 * len(waits))
    seconds = Stopwatch(waits.append, block_seconds=30).median_time(launch, seconds=12)
    assert waits == [1, 11]  # One call for the estimate, then a block of ten.
    assert seconds == pytest.approx(1.2)


def test_gpu_targets_are_against_eager_pytorch_alone():
    cases = {case.name: case for case in all_suites(device=CUDA)["steps"].cases}
    rounds = {"quickgrad": [1.0], "torch": [2.0], "graph": [0.5]}
    small, wide = (
        Result(cases[n], rounds, errors={"jax": "crashed"}) for n in ("phone", "mlp-wide")
    )
    assert (small.achieved, small.target_met, wide.target_met) == (2, False, True)


def test_bandwidth_is_a_share_of_the_fastest_copy(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["bench", "bandwidth", "--device", "cuda", "--only", "adam"])
    suite = parse_options().suites["bandwidth"]
    assert [case.name for case in suite.cases] == ["copy", "adam"]

    terabytes = 65536 * 1000 * 4 / 1e12
    rounds = {
        "copy": {"quickgrad": [2 * terabytes], "torch": [terabytes]},  # Two matrices move,
        "adam": {"quickgrad": [4 * terabytes], "torch": [7 * terabytes]},  # and here seven.
    }
    monkeypatch.setattr(Runner, "measure", lambda _, case, *__: Result(case, rounds[case.name]))
    run_suite("bandwidth", suite, ["torch"], Runner([], 1, CUDA))
    assert [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()[3:5]] == [
        "copy 524 us 1000 262 us 2000 0.50x 50.0% 85.0% MISSED 65536x1000, forward",
        "adam 1.05 ms 1750 1.84 ms 1000 1.75x 87.5% 85.0% ok 65536x1000, update",
    ]


@pytest.mark.skipif(quickgrad.cuda.is_available(), reason="there is a GPU")
def test_without_a_gpu_a_cuda_run_ends_with_one_line():
    finished = bench("--device", "cuda")
    assert (finished.returncode, finished.stdout) == (1, "")
    (line,) = finished.stderr.splitlines()
    assert "no usable GPU" in line


@needs_gpu
def test_steps_products_and_kernels_run_on_cuda(tmp_path):
    only = "linreg,tiny,16x16x16/nt,softmax/small,adam/small"
    report = report_of(tmp_path, "--device", "cuda", "--tf32", "--only", only, "--rounds", "1")
    assert list(report["suites"]) == ["steps", "shapes", "gemm", "kernels"]
    assert report["hardware"]["gpu"] == quickgrad.cuda.get_device_name()
    linreg = report["suites"]["steps"]["cases"][0]
    assert (linreg["target"], linreg["yardstick"], linreg["peak_bytes"]) == (3, "torch", {})


@needs_gpu
def test_bandwidth_is_measured_on_cuda():
    works = {"copy": KernelCall("copy", 8, 10), "sgd": Update("sgd", 8, 10)}
    suite = Suite([Case(name, work, 0.85, COPY) for name, work in works.items()], seconds=0.001)
    with closing(Runner(["quickgrad"], 1, CUDA)) as runner:
        copy, update = run_suite("bandwidth", suite, [], runner)
    assert copy.achieved == 1
    expected = 1.5 * copy.seconds["quickgrad"] / update.seconds["quickgrad"]
    assert update.to_json()["achieved"] == pytest.approx(expected)
