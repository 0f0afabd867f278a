"""Measures cases: the frameworks take turns, so that a machine's drift falls on all alike."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from statistics import median
from typing import Any

from bench.device import Device
from bench.frameworks import OURS, process_modes
from bench.networks import Network
from bench.results import Result
from bench.scripts import time_script
from bench.suites import Case, Script, Work
from bench.worker import MeasurementError, Station, Worker

Timer = Callable[[], float]


@contextmanager
def _noting_failure(result: Result, name: str) -> Iterator[None]:
    try:
        yield
    except MeasurementError as error:
        result.errors[name] = str(error)


class Runner:
    """Keeps the workers from case to case, so that each framework is imported once."""

    def __init__(self, names: list[str], rounds: int, device: Device) -> None:
        self.workers = {
            name: [Worker(name, mode, device) for mode in process_modes(name, device)]
            for name in names
        }
        self.rounds, self.device = rounds, device
        self.descriptions: dict[str, object] = {}

    def close(self) -> None:
        for workers in self.workers.values():
            for worker in workers:
                worker.close()

    def gpu_name(self, name: str) -> str:
        """The GPU that a framework computes on. Raises MeasurementError if there is none."""
        if found := self.workers[name][0].ask(Station.gpu_name):
            return found
        raise MeasurementError(f"{name} finds no usable GPU, or was built without CUDA")

    def measure(self, case: Case, names: list[str], seconds: float) -> Result:
        """Time every setting of each named framework for `seconds`, and keep each one's best."""
        result = Result(case)
        timers: dict[tuple[str, str], Timer] = {}
        for name in names:
            with _noting_failure(result, name):
                for setting, timer in self._timers(name, case.work, seconds / self.rounds):
                    timers[name, setting] = timer

        times: dict[tuple[str, str], list[float]] = {entry: [] for entry in timers}
        for round_index in range(self.rounds):
            for name, setting in reversed(timers) if round_index % 2 else timers:
                if name not in result.errors:
                    with _noting_failure(result, name):
                        times[name, setting].append(timers[name, setting]())

        for name in names:
            if name not in result.errors:
                best = min((e for e in times if e[0] == name), key=lambda e: median(times[e]))
                result.settings[name], result.rounds[name] = best[1], times[best]
        return result

    def add_peak_memory(self, result: Result) -> None:
        """A peak never falls, so each comes from a fresh process that runs this case alone."""
        for name in (OURS, "torch"):
            if name in result.settings:
                with _noting_failure(result, name), closing(Worker(name)) as worker:
                    arguments = result.case.work, result.settings[name]
                    result.peak_bytes[name] = worker.ask(Station.peak_memory, *arguments)

    def _timers(self, name: str, work: Work, seconds: float) -> Iterator[tuple[str, Timer]]:
        """Prepare `work`, and yield each setting's name with a function that times one round."""
        if isinstance(work, Script):
            yield "default", partial(time_script, work, package=name)
            return
        method = Station.time_training if isinstance(work, Network) else Station.time
        for worker in self.workers[name]:
            for setting in self._take_turn(worker, Station.prepare, work):
                label = f"{setting}, {worker.mode}" if worker.mode else setting
                yield label, partial(self._take_turn, worker, method, setting, seconds)
        if name not in self.descriptions:
            self.descriptions[name] = self.workers[name][0].ask(Station.describe)

    def _take_turn(self, worker: Worker, method: Callable[..., Any], *arguments: object) -> Any:
        reply = worker.ask(method, *arguments)
        if len(self.workers) > 1 and not self.device.is_gpu:
            worker.ask(Station.wait_until_idle)
        return reply
