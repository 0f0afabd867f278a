"""What each suite times, as plain data that can be sent to a worker process."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench.kernels import KERNELS, SIZES
from bench.networks import OTHER_SHAPES, WORKLOADS, Network, draw_networks
from bench.optimizers import OPTIMIZERS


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

    def __str__(self) -> str:
        passes = "forward and backward" if KERNELS[self.kernel].backward else "forward"
        return f"{self.rows}x{self.columns}, {passes}"


@dataclass(frozen=True)
class Update:
    """One of OPTIMIZERS, stepping one matrix of parameters."""

    optimizer: str
    rows: int
    columns: int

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
    target: float | None  # The ratio to reach against the fastest peer.


@dataclass(frozen=True)
class Suite:
    cases: list[Case]
    seconds: float  # The default timing for one case in one setting, over all rounds.
    peers: tuple[str, ...] = ("torch", "compile", "jax")
    memory_target: float | None = None  # PyTorch's peak memory over ours; None: not measured.


def _products() -> list[Case]:
    # On large products the peers are at the processor's limit, so the aim is to match them.
    large = [((size, size, size), 0.95) for size in (256, 512, 1024, 2048, 4096)]
    small = [(16, 16, 16), (67, 45, 93)]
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
        for size, shape in SIZES.items()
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


def all_suites(draw: int = 0, seed: int = 0, data: Path | None = None) -> dict[str, Suite]:
    """Every suite by name. `draw` random networks, if any, replace the fixed `shapes`."""
    steps = [Case(name, network, target) for name, (network, target) in WORKLOADS.items()]
    shapes = draw_networks(draw, seed) if draw else OTHER_SHAPES
    return {
        "steps": Suite(steps, seconds=0.75, memory_target=2.0),
        "shapes": Suite([Case(name, net, 2.0) for name, net in shapes.items()], seconds=0.3),
        "gemm": Suite(_products(), seconds=0.1, peers=("torch", "compile", "jax", "numpy")),
        "kernels": Suite(_kernels(), seconds=0.06),
        "scripts": Suite(_scripts(data), seconds=0.0, peers=("torch",)),
    }
