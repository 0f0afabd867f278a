"""What was measured for a case, and the ratios that follow from it."""

from dataclasses import asdict, dataclass, field
from statistics import geometric_mean, median
from typing import Any

from bench.frameworks import OURS
from bench.suites import COPY, FASTEST, Case, Product

# Rounds that differ by more than this factor suggest that something else was using the machine.
STEADY_SPREAD = 1.5


@dataclass
class Result:
    """Each dictionary is keyed by framework. One that could not be timed is only in `errors`."""

    case: Case
    rounds: dict[str, list[float]] = field(default_factory=dict)
    settings: dict[str, str] = field(default_factory=dict)
    peak_bytes: dict[str, int] = field(default_factory=dict)
    errors: dict[str, str] = field(default_factory=dict)
    copy_rate: float | None = None  # GB/s, for a case whose yardstick is the copy.

    @property
    def seconds(self) -> dict[str, float]:
        return {name: median(times) for name, times in self.rounds.items()}

    @property
    def unsteady(self) -> list[str]:
        return [name for name, t in self.rounds.items() if max(t) > STEADY_SPREAD * min(t)]

    @property
    def gflops(self) -> dict[str, float]:
        work = self.case.work
        if not isinstance(work, Product):
            return {}
        return {name: work.flops / seconds / 1e9 for name, seconds in self.seconds.items()}

    @property
    def gigabytes_per_second(self) -> dict[str, float]:
        if self.case.yardstick != COPY:
            return {}
        return {name: self.case.work.bytes_moved / s / 1e9 for name, s in self.seconds.items()}

    @property
    def ratios(self) -> dict[str, float]:
        """Each peer's time over ours; and the fastest's, unless a failure hides who that is."""
        seconds = self.seconds
        ours = seconds.pop(OURS, None)
        ratios = {peer: time / ours for peer, time in seconds.items()} if ours else {}
        if ratios and not self.errors:
            ratios[FASTEST] = min(ratios.values())
        return ratios

    @property
    def achieved(self) -> float | None:
        """Our speed over the yardstick's: the figure that the target is for."""
        if self.case.yardstick != COPY:
            return self.ratios.get(self.case.yardstick)
        ours = self.gigabytes_per_second.get(OURS)
        return ours / self.copy_rate if ours and self.copy_rate else None

    @property
    def target_met(self) -> bool | None:
        ratio, target = self.achieved, self.case.target
        return None if ratio is None or target is None else ratio >= target

    @property
    def memory_ratio(self) -> float | None:
        peaks = self.peak_bytes
        return peaks["torch"] / peaks[OURS] if {"torch", OURS} <= peaks.keys() else None

    def to_json(self) -> dict[str, Any]:
        report = {
            "name": self.case.name,
            "work": asdict(self.case.work),
            "seconds": self.seconds,
            "rounds": self.rounds,
            "unsteady": self.unsteady,
            "settings": self.settings,
            "gflops": self.gflops,
            "ratios": self.ratios,
            "target": self.case.target,
            "target_met": self.target_met,
            "peak_bytes": self.peak_bytes,
            "memory_ratio": self.memory_ratio,
            "errors": self.errors,
        }
        if self.case.yardstick != FASTEST:
            report |= {"yardstick": self.case.yardstick, "achieved": self.achieved}
        if self.case.yardstick == COPY:
            report["gigabytes_per_second"] = self.gigabytes_per_second
        return report


def mean_ratios(results: list[Result]) -> dict[str, float]:
    """The geometric mean against each peer, and against the fastest, over the cases that ran."""
    ratios = [result.ratios for result in results]
    peers = dict.fromkeys(peer for row in ratios for peer in row)
    return {peer: geometric_mean(row[peer] for row in ratios if peer in row) for peer in peers}
