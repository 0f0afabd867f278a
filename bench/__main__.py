"""Runs the chosen suites, prints their tables and writes the JSON report."""

import json
import os
import signal
import sys
from contextlib import closing

from bench import machine
from bench.frameworks import OURS
from bench.options import parse_options
from bench.results import Result, mean_ratios
from bench.runner import Runner
from bench.suites import COPY, Suite
from bench.table import Table
from bench.worker import MeasurementError


def find_gpu(runner: Runner) -> str:
    """The name of the GPU that quickgrad uses. Without one, the run ends here."""
    try:
        return runner.gpu_name(OURS)
    except MeasurementError as error:
        sys.exit(f"Cannot run with --device cuda: {error}.")


def peers_with_gpu(runner: Runner, peers: list[str], suites: dict[str, Suite]) -> list[str]:
    """Those peers of the suites that can use the GPU; some are installed for the CPU alone."""
    usable = []
    for peer in peers:
        if any(peer in suite.peers for suite in suites.values()):
            try:
                runner.gpu_name(peer)
                usable.append(peer)
            except MeasurementError as error:
                print(f"Leaving out {peer}: {error}.", file=sys.stderr)
    return usable


def run_suite(title: str, suite: Suite, peers: list[str], runner: Runner) -> list[Result]:
    peers = [peer for peer in peers if peer in suite.peers]
    table = Table(title, suite, peers, runner.device)
    table.print_header()
    results: list[Result] = []
    for case in suite.cases:
        result = runner.measure(case, [OURS, *peers], suite.seconds)
        if suite.memory_target is not None:
            runner.add_peak_memory(result)
        results.append(result)
        if case.yardstick == COPY:  # The best of the copies, so that a slow one flatters nobody.
            result.copy_rate = max(results[0].gigabytes_per_second.values(), default=None)
        table.print_row(result)
    table.print_summary(results)
    return results


def main() -> int:
    options = parse_options()
    if options.threads:
        machine.limit_threads(options.threads)
    hardware, versions = machine.hardware(), machine.versions()
    device, peers = options.device, options.peers

    with closing(Runner([OURS, *peers], options.rounds, device)) as runner:
        if device.is_gpu:
            hardware |= {"gpu": find_gpu(runner), "tf32": device.tf32}
            peers = peers_with_gpu(runner, peers, options.suites)
            print(f"{hardware['gpu']}, products in {'TF32' if device.tf32 else 'float32'}")
        print(f"{hardware['cpu']}, usable CPUs: {hardware['usable_cpus']}")
        print(", ".join(f"{package} {version}" for package, version in versions.items()))
        results = {
            title: run_suite(title, suite, peers, runner) for title, suite in options.suites.items()
        }

    if options.json:
        report = {
            "hardware": hardware,
            "versions": versions,
            "arguments": sys.argv[1:],
            "frameworks": runner.descriptions,
            "suites": {
                title: {
                    "cases": [result.to_json() for result in rows],
                    "geometric_mean": mean_ratios(rows),
                }
                for title, rows in results.items()
            },
        }
        options.json.write_text(json.dumps(report, indent=2) + "\n")
    return int(any(result.errors for rows in results.values() for result in rows))


if __name__ == "__main__":
    sys.stdout.reconfigure(line_buffering=True)  # Rows show as they arrive, also in a pipe.
    try:
        try:
            sys.exit(main())
        finally:
            sys.stdout.flush()  # argparse hides a failed write of --help, and leaves it pending.
    except BrokenPipeError:
        # The reader has had enough. Python flushes once more at exit, which must not fail again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(128 + signal.SIGPIPE)
    except KeyboardInterrupt:
        sys.exit(130)
