"""Settings from environment variables, applied at import."""

import os

from quickgrad import _C


def apply() -> None:
    if name := os.environ.get("QUICKGRAD_ISA"):
        _C.set_instruction_set(name)
    if count := os.environ.get("QUICKGRAD_NUM_THREADS"):
        if not count.strip().isdecimal():
            raise ValueError(f"QUICKGRAD_NUM_THREADS must be a positive integer, got {count!r}")
        _C.set_num_threads(int(count))
    if os.environ.get("QUICKGRAD_CUDA_EXACT_MEMORY") == "1":
        _C.allocate_exactly_on_gpu()
