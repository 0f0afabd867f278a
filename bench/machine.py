"""The hardware and software that a run is measured on, and its limit on threads."""

import os
import platform
import re
from importlib import metadata
from pathlib import Path


def usable_cpus() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def limit_threads(count: int) -> None:
    """Hold every process started from now on to `count` threads."""
    # XLA has no setting for this, but sizes its pool by the affinity mask, as OpenBLAS does.
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:count])
    for variable in ("QUICKGRAD_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"):
        os.environ[variable] = str(count)


def hardware() -> dict[str, object]:
    cpuinfo = Path("/proc/cpuinfo")
    details = cpuinfo.read_text() if cpuinfo.exists() else ""

    def detail(name: str) -> str | None:
        match = re.search(rf"^{name}\s*: (.*)$", details, re.MULTILINE)
        return match[1] if match else None

    return {
        "cpu": detail("model name") or platform.processor() or platform.machine(),
        "cpu_family": detail("cpu family"),  # Virtual machines often hide the model's full name.
        "usable_cpus": usable_cpus(),
        "memory_bytes": os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"),
        "platform": platform.platform(),
    }


def versions() -> dict[str, str]:
    found = {"python": platform.python_version()}
    for package in ("quickgrad", "torch", "jax", "jaxlib", "optax", "numpy"):
        try:
            found[package] = metadata.version(package)
        except metadata.PackageNotFoundError:
            continue
    return found
