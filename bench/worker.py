"""Keeps each framework in a process of its own, and lets the caller give each its turn."""

import math
import multiprocessing
import resource
import signal
import sys
import traceback
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from bench import frameworks, timing
from bench.device import CPU, Device
from bench.networks import READY_BATCHES
from bench.suites import Work


class MeasurementError(Exception):
    """One framework could not run one case."""


class Station:
    """The worker's side: holds a framework and the calls that are being timed."""

    def __init__(self, name: str, mode: str | None, device: Device) -> None:
        self.framework = frameworks.load(name, mode, device)
        block_seconds = timing.GPU_BLOCK_SECONDS if device.is_gpu else timing.BLOCK_SECONDS
        self.stopwatch = timing.Stopwatch(self.framework.synchronize, block_seconds)
        self.calls: dict[str, frameworks.Call] = {}

    def describe(self) -> dict[str, object]:
        return self.framework.describe()

    def gpu_name(self) -> str | None:
        return self.framework.gpu_name()

    def prepare(self, work: Work) -> list[str]:
        """Build `work` in each of the framework's settings, and return their names."""
        self.calls = {s: self.framework.build(work, s) for s in self.framework.settings(work)}
        for call in self.calls.values():
            self.stopwatch.warm_up(call)
        return list(self.calls)

    def time(self, setting: str, seconds: float) -> float:
        return self.stopwatch.median_time(self.calls[setting], seconds)

    def time_training(self, setting: str, seconds: float) -> float:
        time, loss = self.time(setting, seconds), self.calls[setting]()
        if not (isinstance(loss, float) and math.isfinite(loss)):
            raise ArithmeticError(f"the loss became {loss}, so the time means nothing")
        return time

    def wait_until_idle(self) -> None:
        timing.wait_until_idle()

    def peak_memory(self, work: Work, setting: str) -> int:
        """This process's most resident bytes so far, after running `work` for a while."""
        call = self.framework.build(work, setting)
        for _ in range(4 * READY_BATCHES):
            call()
        if sys.platform == "linux":  # There, getrusage also counts the parent before exec.
            status = Path("/proc/self/status").read_text()
            return int(status.partition("VmHWM:")[2].split()[0]) * 1024
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def _serve(name: str, mode: str | None, device: Device, connection: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent ends its workers.
    station = None
    while True:
        try:
            method, arguments = connection.recv()
        except EOFError:
            return
        try:
            station = station or Station(name, mode, device)
            reply = getattr(station, method)(*arguments)
        except Exception as error:
            traceback.print_exc()
            reply = MeasurementError(f"{type(error).__name__}: {error}")
        connection.send(reply)


class Worker:
    """The caller's side. The process starts at the first request, and again after a crash."""

    def __init__(self, name: str, mode: str | None = None, device: Device = CPU) -> None:
        self.name, self.mode, self.device = name, mode, device
        self._process: Any = None

    def ask(self, method: Any, *arguments: object) -> Any:
        """Run a method of Station in the worker's process and return its result."""
        if self._process is None:
            self._start()
        try:
            self._connection.send((method.__name__, arguments))
            reply = self._connection.recv()
        except (EOFError, ConnectionError):
            self._process.join()
            reply = MeasurementError(f"the process ended with status {self._process.exitcode}")
            self.close()
        if isinstance(reply, MeasurementError):
            if self.device.is_gpu:  # Some CUDA errors would fail every later call of the process.
                self.close()
            raise reply
        return reply

    def _start(self) -> None:
        context = multiprocessing.get_context("spawn")
        self._connection, theirs = context.Pipe()
        arguments = self.name, self.mode, self.device, theirs
        self._process = context.Process(target=_serve, args=arguments)
        self._process.start()
        theirs.close()

    def close(self) -> None:
        if self._process is not None:
            self._process.terminate()
            self._process.join()
            self._connection.close()
            self._process = None
