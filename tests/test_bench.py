"""The benchmark harness runs every kind of case and reports it correctly. No speed is asserted."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from bench.networks import draw_networks
from bench.results import Result, mean_ratios
from bench.suites import Case, Product, Script, Suite, all_suites
from bench.table import Table


def bench(*arguments):
    command = [sys.executable, "-m", "bench", "--peers", "none", "--seconds", "0.001", *arguments]
    root = Path(__file__).parent.parent
    return subprocess.run(command, cwd=root, capture_output=True, text=True, timeout=600)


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
    ],
)
def test_bad_options_are_refused_before_any_timing(arguments, message):
    finished = bench(*arguments)
    assert (finished.returncode, finished.stdout) == (2, "")
    assert message in finished.stderr
