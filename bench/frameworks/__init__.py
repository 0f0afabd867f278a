"""Turns a piece of work into a call in one framework. Only worker processes load these."""

import os
from collections.abc import Callable
from typing import Protocol

from bench.device import Device
from bench.suites import Work

OURS = "quickgrad"

# Each peer with the packages that it needs.
PEERS = {
    "torch": ["torch"],
    "graph": ["torch"],
    "compile": ["torch"],
    "jax": ["jax", "optax"],
    "numpy": ["numpy"],
}

Call = Callable[[], object]


class Framework(Protocol):
    def settings(self, work: Work) -> list[str]:
        """The ways to run `work` that could be the fastest. All are timed; the best counts."""

    def build(self, work: Work, setting: str) -> Call:
        """A call that does `work` once. On a GPU, all but a training step may return early."""

    def synchronize(self, last_result: object) -> None:
        """Wait until all calls so far have finished, given what the last of them returned."""

    def gpu_name(self) -> str | None:
        """The GPU that this framework would use, if it can use one."""

    def describe(self) -> dict[str, object]:
        """What a reader of the results should know about this framework's configuration."""


def peers_on(device: Device) -> list[str]:
    return [peer for peer in PEERS if peer != ("numpy" if device.is_gpu else "graph")]


def process_modes(name: str, device: Device) -> list[str | None]:
    """Settings that are fixed when a framework starts, so that each needs its own process."""
    # JAX is faster on small work when it runs on the calling thread, but not always on large.
    return ["sync", "async"] if name == "jax" and not device.is_gpu else [None]


def load(name: str, mode: str | None, device: Device) -> Framework:
    """Import a framework. Environment changes come first, as libraries read them on import."""
    if name == "numpy":
        # These can pin OpenBLAS to an older processor's kernels, which would flatter us.
        for variable in [v for v in os.environ if v.startswith("OPENBLAS_")]:
            del os.environ[variable]
        from bench.frameworks.with_numpy import NumPy

        return NumPy()
    if name == "jax":
        os.environ["JAX_PLATFORMS"] = device.name
        os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # The others share the GPU.
        from bench.frameworks.with_jax import Jax

        return Jax(device, async_dispatch=mode != "sync")
    if name == "compile":
        # A pool of compiler processes would start up in the background while others are timed.
        os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"
    from bench.frameworks.torch_style import CompiledTorch, GraphedTorch, Quickgrad, Torch

    kinds = {OURS: Quickgrad, "torch": Torch, "graph": GraphedTorch, "compile": CompiledTorch}
    return kinds[name](device)
