"""Prints a suite's results, a row at a time as they arrive."""

from bench.device import CPU, Device
from bench.frameworks import OURS
from bench.results import Result, mean_ratios
from bench.suites import COPY, FASTEST, Product, Suite

# The widths of a time with its unit, of a rate on a CPU and on a GPU, and of a ratio.
TIME, RATE, GPU_RATE, RATIO = 10, 6, 8, 8


def _time(seconds: float) -> str:
    for unit, scale in (("us", 1e6), ("ms", 1e3), ("s", 1)):
        value = seconds * scale
        if value < 999.5 or unit == "s":
            break
    return f"{value:.{2 if value < 10 else 1 if value < 100 else 0}f} {unit:2}"


def _ratio(ratio: float | None) -> str:
    return ("" if ratio is None else f"{ratio:.2f}x").rjust(RATIO)


def _share(share: float | None) -> str:
    return ("" if share is None else f"{share:.1%}").rjust(RATIO)


def _verdict(met: bool | None) -> str:
    return {True: " ok    ", False: " MISSED", None: "       "}[met]


class Table:
    def __init__(self, title: str, suite: Suite, peers: list[str], device: Device = CPU) -> None:
        self.title, self.suite, self.peers = title, suite, peers
        self.name_width = max(len("geometric mean"), *(len(case.name) for case in suite.cases))
        self.yardstick = suite.cases[0].yardstick
        self.has_targets = bool(peers) or self.yardstick == COPY
        self.rate_unit = "GB/s" if self.yardstick == COPY else None
        if isinstance(suite.cases[0].work, Product):
            self.rate_unit = "GFLOP/s"
        self.rate_width = GPU_RATE if device.is_gpu else RATE
        self.cell_width = TIME + self.rate_width if self.rate_unit else TIME

    def print_header(self) -> None:
        legend = ["median time", self.rate_unit] if self.rate_unit else ["median time"]
        if self.peers:
            legend.append("the peer's time over ours")
        print(f"\n{self.title}: {', '.join(legend)}")
        cells = [peer.rjust(self.cell_width + RATIO) for peer in self.peers]
        if self.has_targets:
            heading = {FASTEST: FASTEST, COPY: "of copy"}.get(
                self.yardstick, f"vs {self.yardstick}"
            )
            cells.append(heading.rjust(RATIO) + "target".rjust(RATIO))
        self._print("", OURS, cells)

    def print_row(self, result: Result) -> None:
        case, ratios = result.case, result.ratios
        cells = [self._cell(result, peer) + _ratio(ratios.get(peer)) for peer in self.peers]
        if self.has_targets:
            show = _share if self.yardstick == COPY else _ratio
            cells.append(show(result.achieved) + show(case.target) + _verdict(result.target_met))
        cells.append(str(case.work))
        if result.unsteady:
            cells.append(f"(unsteady: {', '.join(result.unsteady)})")
        self._print(case.name, self._cell(result, OURS), cells)
        for name, error in result.errors.items():
            print(f"  {name} failed: {error}")

    def print_summary(self, results: list[Result]) -> None:
        if means := mean_ratios(results):
            cells = [" " * self.cell_width + _ratio(means.get(peer)) for peer in self.peers]
            self._print("geometric mean", "", [*cells, _ratio(means.get(self.yardstick))])
        if self.suite.memory_target is not None:
            self._print_memory(results, self.suite.memory_target)

    def _print_memory(self, results: list[Result], target: float) -> None:
        peers = [peer for peer in self.peers if peer == "torch"]
        print(f"\n{self.title}: peak process memory")
        self._print("", OURS, [peer.rjust(TIME + RATIO) + "target".rjust(RATIO) for peer in peers])
        for result in results:
            sizes = {name: f"{size / 1e6:.0f} MB" for name, size in result.peak_bytes.items()}
            cells = []
            if ratio := result.memory_ratio:
                verdict = _ratio(target) + _verdict(ratio >= target)
                cells.append(sizes["torch"].rjust(TIME) + _ratio(ratio) + verdict)
            self._print(result.case.name, sizes.get(OURS, "failed"), cells)

    def _cell(self, result: Result, name: str) -> str:
        if name not in result.seconds:
            return "failed".rjust(self.cell_width)
        cell = _time(result.seconds[name]).rjust(TIME)
        if rate := (result.gflops or result.gigabytes_per_second).get(name):
            cell += f"{rate:.{1 if rate < 99.95 else 0}f}".rjust(self.rate_width)
        return cell

    def _print(self, name: str, ours: str, cells: list[str]) -> None:
        row = [name.ljust(self.name_width), ours.rjust(self.cell_width), *cells]
        print("  ".join(row).rstrip())
