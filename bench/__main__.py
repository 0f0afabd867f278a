"""Runs the chosen suites, prints their tables and writes the JSON report."""

import json
import sys
from contextlib import closing

from bench import machine
from bench.frameworks import OURS
from bench.options import parse_options
from bench.results import Result, mean_ratios
from bench.runner import Runner
from bench.suites import Suite
from bench.table import Table


def run_suite(title: str, suite: Suite, peers: list[str], runner: Runner) -> list[Result]:
    peers = [peer for peer in peers if peer in suite.peers]
    table = Table(title, suite, peers)
    table.print_header()
    results = []
    for case in suite.cases:
        result = runner.measure(case, [OURS, *peers], suite.seconds)
        if suite.memory_target is not None:
            runner.add_peak_memory(result)
        table.print_row(result)
        results.append(result)
    table.print_summary(results)
    return results


def main() -> int:
    options = parse_options()
    if options.threads:
        machine.limit_threads(options.threads)
    hardware, versions = machine.hardware(), machine.versions()
    print(f"{hardware['cpu']}, usable CPUs: {hardware['usable_cpus']}")
    print(", ".join(f"{package} {version}" for package, version in versions.items()))

    with closing(Runner([OURS, *options.peers], options.rounds)) as runner:
        results = {
            title: run_suite(title, suite, options.peers, runner)
            for title, suite in options.suites.items()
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
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
