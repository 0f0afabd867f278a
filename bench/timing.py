"""Times a call inside one process."""

import math
from collections.abc import Callable
from itertools import repeat
from statistics import median
from time import perf_counter, process_time, sleep

# The clock is read once per block of calls, so its cost (some 50 ns) does not count.
BLOCK_SECONDS = 1e-3
WAKE_UP_SHARE = 0.25
LONG_CALL_SECONDS = 0.1


def warm_up(call: Callable[[], object]) -> None:
    """The first call compiles; the next few grow the heap, and pay for its page faults."""
    call()
    deadline = perf_counter() + LONG_CALL_SECONDS
    for _ in range(20):
        if perf_counter() < deadline:
            call()


def _block_times(call: Callable[[], object], calls_per_block: int, seconds: float) -> list[float]:
    times: list[float] = []
    deadline = perf_counter() + seconds
    while not times or perf_counter() < deadline:
        start = perf_counter()
        for _ in repeat(None, calls_per_block):
            call()
        times.append((perf_counter() - start) / calls_per_block)
    return times


def median_time(call: Callable[[], object], seconds: float) -> float:
    """The median seconds per call over about `seconds`, after waking threads and caches."""
    estimate = median(_block_times(call, 1, seconds * WAKE_UP_SHARE))
    if estimate > max(seconds, LONG_CALL_SECONDS):  # Waking up is then too small a part to matter.
        return estimate
    return median(_block_times(call, math.ceil(BLOCK_SECONDS / estimate), seconds))


def wait_until_idle() -> None:
    """Outwait this process's spinning pool threads, which would slow the next framework."""
    nap = 0.01
    for _ in range(100):
        before = process_time()
        sleep(nap)
        if process_time() - before < nap / 10:
            return
