"""What each suite times, as plain data that can be sent to a worker process."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from bench.device import CPU, Device
from bench.kernels import BEYOND_CACHE, KERNELS, MATRICES_MOVED, SIZES
from bench.networks import OTHER_SHAPES, WORKLOADS, Network, draw_networks
from bench.optimizers import OPTIMIZERS

# What a target is measured against, if not a named peer: the fastest peer, or a copy's bandwidth.
FASTEST, COPY = "fastest", "copy"

FLOAT_BYTES = 4


@dataclass(frozen=True)
class Product:
    """(m, k) times (k, n). A "t" in `layout` marks an operand that is stored transposed."""

    m: int
    n: int
    k: int
    layout: str

    @property
    def flops(self) -> int:
        return 2 * self.m * self.n * self.k

    @property
    def stored_shapes(self) -> list[tuple[int, ...]]:
        shapes = [(self.m, self.k), (self.k, self.n)]
        return [s[::-1] if flag == "t" else s for s, flag in zip(shapes, self.layout, strict=True)]

    def oriented(self, *stored: Any) -> list[Any]:
        """The stored operands as (m, k) and (k, n) views."""
        return [x.T if flag == "t" else x for x, flag in zip(stored, self.layout, strict=True)]

    def __str__(self) -> str:
        return ""  # The case's name says it all.


@dataclass(frozen=True)
class KernelCall:
    """One of KERNELS at one size."""

    kernel: str
    rows: int
    columns: int

    @property
    def bytes_moved(self) -> int:
        return MATRICES_MOVED[self.kernel] * self.rows * self.columns * FLOAT_BYTES

    def __str__(self) -> str:
        passes = "forward and backward" if KERNELS[self.kernel].backward else "forward"
        return f"{self.rows}x{self.columns}, {passes}"


@dataclass(frozen=True)
class Update:
    """One of OPTIMIZERS, stepping one matrix of parameters."""

    optimizer: str
    rows: int
    columns: int

    @property
    def bytes_moved(self) -> int:
        """The gradient is read; the parameter and its states are read and written."""
        matrices = 1 + 2 * (1 + OPTIMIZERS[self.optimizer].states)
        return matrices * self.rows * self.columns * FLOAT_BYTES

    def __str__(self) -> str:
        return f"{self.rows}x{self.columns}, update"


@dataclass(frozen=True)
class Script:
    """A whole Python process: a file of examples/, or just the import if `file` is None."""

    file: str | None
    arguments: tuple[str, ...] = ()

    def __str__(self) -> str:
        return "whole process"


Work = Network | Product | KernelCall | Update | Script


@dataclass(frozen=True)
class Case:
    name: str
    work: Work
    target: float | None  # The ratio to reach against the yardstick.
    yardstick: str = FASTEST  # The same for a whole suite. With COPY, its first case is the copy.


@dataclass(frozen=True)
class Suite:
    cases: list[Case]
    seconds: float  # The default timing for one case in one setting, over all rounds.
    peers: tuple[str, ...] = ("torch", "compile", "jax")
    memory_target: float | None = None  # PyTorch's peak memory over ours; None: not measured.
    on_request: tuple[str, ...] = ()  # Further peers, which run only if the user names them.


def _products(large_sizes: tuple[int, ...], small_sizes: tuple[int, ...] = ()) -> list[Case]:
    # On large products the peers are at the processor's limit, so the aim is to match them.
    large = [((size, size, size), 0.95) for size in large_sizes]
    small = [(16, 16, 16), (67, 45, 93), *((size, size, size) for size in small_sizes)]
    skinny = [(1, 512, 512), (8, 256, 128), (1000, 10, 784), (512, 512, 8), (20, 30, 4096)]
    return [
        Case(f"{m}x{n}x{k}/{layout}", Product(m, n, k, layout), target)
        for (m, n, k), target in large + [(shape, 1.0) for shape in small + skinny]
        for layout in ("nn", "nt", "tn", "tt")
    ]


def _kernels() -> list[Case]:
    return [
        Case(f"{name}/{size}", kind(name, *shape), 1.0)
        for kind, names in ((KernelCall, KERNELS), (Update, OPTIMIZERS))
        for name in names
        if name != COPY
        for size, shape in SIZES.items()
    ]


def _bandwidth() -> list[Case]:
    return [
        Case(name, kind(name, *BEYOND_CACHE), 0.85, COPY)
        for kind, names in ((KernelCall, MATRICES_MOVED), (Update, OPTIMIZERS))
        for name in names
    ]


def _scripts(data: Path | None) -> list[Case]:
    cases = [
        Case("import", Script(None), 8.0),
        Case("linear_regression", Script("linear_regression.py"), None),
        Case("digits", Script("digits.py"), None),
    ]
    if data is None:
        return cases
    phones, mnist = str(data / "phone-prices/train.csv"), str(data / "mnist")
    weights = str(data / "book-weights/mlp.npz")
    return [
        *cases,
        Case("phone_prices", Script("phone_prices.py", (phones,)), 4.0),
        Case("mnist", Script("mnist.py", (mnist,)), None),
        Case("book_weights", Script("book_weights.py", (weights, mnist)), None),
    ]


def _cpu_suites(shapes: dict[str, Network], data: Path | None) -> dict[str, Suite]:
    steps = [Case(name, network, target) for name, (network, target) in WORKLOADS.items()]
    products = _products((256, 512, 1024, 2048, 4096))
    return {
        "steps": Suite(steps, seconds=0.75, memory_target=2.0),
        "shapes": Suite([Case(name, net, 2.0) for name, net in shapes.items()], seconds=0.3),
        "gemm": Suite(products, seconds=0.1, peers=("torch", "compile", "jax", "numpy")),
        "kernels": Suite(_kernels(), seconds=0.06),
        "scripts": Suite(_scripts(data), seconds=0.0, peers=("torch",)),
    }


def _gpu_suites(shapes: dict[str, Network]) -> dict[str, Suite]:
    def against_torch(cases: list[Case]) -> list[Case]:
        return [replace(case, yardstick="torch") for case in cases]

    def training(cases: list[Case], seconds: float) -> Suite:
        return Suite(cases, seconds, ("torch", "graph", "jax"), on_request=("compile",))

    def operations(cases: list[Case], seconds: float) -> Suite:
        # Compiling and tuning a program for each of so many cases would take minutes.
        return Suite(cases, seconds, ("torch",), on_request=("compile", "jax"))

    steps = [
        Case(name, network, 1.0 if name == "mlp-wide" else 3.0, "torch")
        for name, (network, _) in WORKLOADS.items()
    ]
    products = _products((1024, 2048, 4096, 8192), small_sizes=(256, 512))
    return {
        "steps": training(steps, 0.6),
        "shapes": training([Case(name, net, 1.0, "torch") for name, net in shapes.items()], 0.2),
        "gemm": operations(against_torch(products), 0.1),
        "kernels": operations(against_torch(_kernels()), 0.06),
        "bandwidth": operations(_bandwidth(), 0.12),
    }


def all_suites(
    draw: int = 0, seed: int = 0, data: Path | None = None, device: Device = CPU
) -> dict[str, Suite]:
    """Every suite by name. `draw` random networks, if any, replace the fixed `shapes`."""
    shapes = draw_networks(draw, seed) if draw else OTHER_SHAPES
    return _gpu_suites(shapes) if device.is_gpu else _cpu_suites(shapes, data)
