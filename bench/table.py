"""Prints a suite's results, a row at a time as they arrive."""

from bench.frameworks import OURS
from bench.results import FASTEST, Result, mean_ratios
from bench.suites import Product, Suite

# The widths of a time with its unit, of GFLOP/s, and of a ratio.
TIME, RATE, RATIO = 10, 6, 8


def _time(seconds: float) -> str:
    for unit, scale in (("us", 1e6), ("ms", 1e3), ("s", 1)):
        value = seconds * scale
        if value < 999.5 or unit == "s":
            break
    return f"{value:.{2 if value < 10 else 1 if value < 100 else 0}f} {unit:2}"


def _ratio(ratio: float | None) -> str:
    return ("" if ratio is None else f"{ratio:.2f}x").rjust(RATIO)


def _verdict(target: float | None, met: bool | None) -> str:
    return _ratio(target) + {True: " ok    ", False: " MISSED", None: "       "}[met]


class Table:
    def __init__(self, title: str, suite: Suite, peers: list[str]) -> None:
        self.title, self.suite, self.peers = title, suite, peers
        self.name_width = max(len("geometric mean"), *(len(case.name) for case in suite.cases))
        self.has_rates = isinstance(suite.cases[0].work, Product)
        self.cell_width = TIME + RATE * self.has_rates

    def print_header(self) -> None:
        legend = ["median time", "GFLOP/s"] if self.has_rates else ["median time"]
        if self.peers:
            legend.append("the peer's time over ours")
        print(f"\n{self.title}: {', '.join(legend)}")
        cells = [peer.rjust(self.cell_width + RATIO) for peer in self.peers]
        if self.peers:
            cells.append(FASTEST.rjust(RATIO) + "target".rjust(RATIO))
        self._print("", OURS, cells)

    def print_row(self, result: Result) -> None:
        case, ratios = result.case, result.ratios
        cells = [self._cell(result, peer) + _ratio(ratios.get(peer)) for peer in self.peers]
        if self.peers:
            cells.append(_ratio(ratios.get(FASTEST)) + _verdict(case.target, result.target_met))
        cells.append(str(case.work))
        if result.unsteady:
            cells.append(f"(unsteady: {', '.join(result.unsteady)})")
        self._print(case.name, self._cell(result, OURS), cells)
        for name, error in result.errors.items():
            print(f"  {name} failed: {error}")

    def print_summary(self, results: list[Result]) -> None:
        if means := mean_ratios(results):
            cells = [" " * self.cell_width + _ratio(means.get(peer)) for peer in self.peers]
            self._print("geometric mean", "", [*cells, _ratio(means.get(FASTEST))])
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
                verdict = _verdict(target, ratio >= target)
                cells.append(sizes["torch"].rjust(TIME) + _ratio(ratio) + verdict)
            self._print(result.case.name, sizes.get(OURS, "failed"), cells)

    def _cell(self, result: Result, name: str) -> str:
        if name not in result.seconds:
            return "failed".rjust(self.cell_width)
        cell = _time(result.seconds[name]).rjust(TIME)
        if rate := result.gflops.get(name):
            cell += f"{rate:.{1 if rate < 99.95 else 0}f}".rjust(RATE)
        return cell

    def _print(self, name: str, ours: str, cells: list[str]) -> None:
        row = [name.ljust(self.name_width), ours.rjust(self.cell_width), *cells]
        print("  ".join(row).rstrip(), flush=True)
