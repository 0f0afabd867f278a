"""Times a call inside one process."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import repeat
from statistics import median
from time import perf_counter, process_time, sleep

# The clock is read once per block of calls, so its cost (some 50 ns) does not count.
BLOCK_SECONDS = 1e-3
# A GPU is waited for once per block, and then idles for some 10 us until the next launch.
GPU_BLOCK_SECONDS = 1e-2
WAKE_UP_SHARE = 0.25
LONG_CALL_SECONDS = 0.1


@dataclass(frozen=True)
class Stopwatch:
    """Times blocks of calls. `synchronize` gets a block's last result, and waits for the block."""

    synchronize: Callable[[object], None]
    block_seconds: float

    def warm_up(self, call: Callable[[], object]) -> None:
        """The first call compiles; the next few grow the heap, and pay for its page faults."""
        self.synchronize(call())
        deadline = perf_counter() + LONG_CALL_SECONDS
        for _ in range(20):
            if perf_counter() < deadline:
                self.synchronize(call())

    def median_time(self, call: Callable[[], object], seconds: float) -> float:
        """The median seconds per call over about `seconds`, after waking threads and caches."""
        estimate = median(self._block_times(call, 1, seconds * WAKE_UP_SHARE))
        if estimate > max(seconds, LONG_CALL_SECONDS):  # Waking up is then too little to matter.
            return estimate
        return median(self._block_times(call, math.ceil(self.block_seconds / estimate), seconds))

    def _block_times(self, call: Callable[[], object], count: int, seconds: float) -> list[float]:
        times: list[float] = []
        deadline = perf_counter() + seconds
        while not times or perf_counter() < deadline:
            start = perf_counter()
            for _ in repeat(None, count - 1):
                call()
            self.synchronize(call())
            times.append((perf_counter() - start) / count)
        return times


def wait_until_idle() -> None:
    """Outwait this process's spinning pool threads, which would slow the next framework."""
    nap = 0.01
    for _ in range(100):
        before = process_time()
        sleep(nap)
        if process_time() - before < nap / 10:
            return
