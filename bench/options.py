"""The command line: which cases to run, against which peers, and for how long."""

import argparse
import math
import sys
from collections.abc import Callable
from dataclasses import replace
from fnmatch import fnmatchcase
from importlib.util import find_spec
from pathlib import Path

from bench.device import Device
from bench.frameworks import PEERS, peers_on
from bench.machine import usable_cpus
from bench.suites import COPY, Suite, all_suites

DESCRIPTION = """\
Time quickgrad against its peers. Each runs in its own process, in turn, with its best settings.
A ratio is the peer's median time over ours. The exit status is 1 if a case could not run; a
missed target is only reported.

suites:
  steps    whole training steps of six dense networks, and peak process memory
  shapes   steps of other dense networks: odd widths, batches of 1 to 4096
  gemm     matrix products, named MxNxK/layout ("t" marks a transposed operand)
  kernels  single operations and optimizer updates, named kernel/small and kernel/large
  scripts  the import and the examples as whole processes, against the same with PyTorch

With --device cuda, targets are against eager PyTorch. The peer "graph" is PyTorch with the whole
step in a CUDA graph. It and JAX run steps and shapes; JAX runs the other suites, and torch.compile
any, only if --peers names them. There is no `scripts` and no process memory, and one more suite:
  bandwidth  kernels and updates far beyond the cache: the fewest bytes that they must move, per
             second, and as a share of the fastest device-to-device copy
"""


def _positive(kind: type) -> Callable[[str], float]:
    def number(text: str) -> float:
        value = kind(text)
        if not 0 < value < math.inf:
            raise argparse.ArgumentTypeError(f"{text} is not a positive number")
        return value

    return number


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m bench",
        description=DESCRIPTION,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add, count = parser.add_argument, _positive(int)
    add("suites", nargs="*", metavar="SUITE", help="default: all")
    add("--only", nargs="+", metavar="NAMES", help="cases, or parts of names: phone,relu,'mlp-*'")
    add("--device", choices=("cpu", "cuda"), default="cpu", help="default: cpu")
    add("--tf32", action="store_true", help="cuda: let every framework multiply in TF32")
    add("--peers", nargs="+", help=f"{', '.join(PEERS)} or none; default: those that are installed")
    add("--threads", type=count, metavar="N", help="default: each framework's own choice")
    add("--seconds", type=_positive(float), metavar="S", help="timing per case and setting")
    add("--rounds", type=count, default=3, metavar="R", help="turns to split it into; default: 3")
    add("--json", type=Path, metavar="FILE", help="also write the results, hardware and versions")
    add("--draw", type=count, default=0, metavar="N", help="shapes: N random networks instead")
    add("--seed", type=int, default=0, metavar="S", help="shapes: the seed for --draw")
    add(
        "--data",
        type=Path,
        metavar="DIR",
        help="scripts: holds mnist/, phone-prices/, book-weights/",
    )
    return parser


def _split_at_commas(words: list[str]) -> list[str]:
    return list(dict.fromkeys(name for word in words for name in word.split(",") if name))


def _matches(name: str, pattern: str) -> bool:
    return any(fnmatchcase(part, pattern) for part in (name, *name.split("/")))


def _choose_suites(options: argparse.Namespace) -> dict[str, Suite]:
    known = all_suites(options.draw, options.seed, options.data, options.device)
    for name in options.suites:
        if name not in known:
            raise ValueError(f"no suite is named {name!r}; choose from {', '.join(known)}")
    suites = {name: known[name] for name in options.suites or known}
    patterns = _split_at_commas(options.only or ["*"])
    names = [case.name for suite in suites.values() for case in suite.cases]
    for pattern in patterns:
        if not any(_matches(name, pattern) for name in names):
            stems = dict.fromkeys(name.partition("/")[0] for name in names)
            raise ValueError(f"no case matches {pattern!r}; choose from {', '.join(stems)}")
    chosen = {}
    for name, suite in suites.items():
        if cases := [c for c in suite.cases if any(_matches(c.name, p) for p in patterns)]:
            if cases[0].yardstick == COPY:  # The others are measured against the first.
                cases = list(dict.fromkeys([suite.cases[0], *cases]))
            peers = suite.peers + suite.on_request if options.peers else suite.peers
            seconds = options.seconds or suite.seconds
            chosen[name] = replace(suite, cases=cases, peers=peers, seconds=seconds)
    return chosen


def _choose_peers(words: list[str] | None, device: Device) -> list[str]:
    if words == ["none"]:
        return []
    known, peers = peers_on(device), []
    for peer in _split_at_commas(words or known):
        if peer not in known:
            where = f" on {device.name}" if peer in PEERS else ""
            choices = ", ".join(known)
            raise ValueError(f"no peer{where} is named {peer!r}; choose from {choices} or none")
        missing = " ".join(package for package in PEERS[peer] if not find_spec(package))
        if not missing:
            peers.append(peer)
        elif words:
            raise ValueError(f"the peer {peer} needs `pip install {missing}`")
        else:
            print(f"Leaving out {peer}, which needs `pip install {missing}`.", file=sys.stderr)
    return peers


def parse_options() -> argparse.Namespace:
    """The options; `suites` is a dictionary of chosen cases, `peers` a list, `device` a Device."""
    parser = _parser()
    options = parser.parse_args()
    options.device = Device(options.device, options.tf32)
    if options.tf32 and not options.device.is_gpu:
        parser.error("--tf32 needs --device cuda")
    if options.threads and options.threads > usable_cpus():
        parser.error(f"--threads {options.threads} is more than the {usable_cpus()} usable CPUs")
    if options.data and not options.data.is_dir():
        parser.error(f"--data: {options.data} is not a folder")
    # Found out now, not after minutes of timing.
    if options.json and (options.json.is_dir() or not options.json.parent.is_dir()):
        parser.error(f"--json: cannot write a file at {options.json}")
    try:
        options.suites = _choose_suites(options)
        options.peers = _choose_peers(options.peers, options.device)
    except ValueError as error:
        parser.error(str(error))
    return options
