"""The emulation itself: it has to catch the faults that it is there for."""

import signal
import subprocess
from pathlib import Path

import pytest

from checks import run_python
from cuda_checks import BUILD_FOLDER, emulated_only

pytestmark = emulated_only

BARRIERS = [
    f"{path.name}:{number}"
    for path in sorted((Path(__file__).parents[2] / "csrc" / "cuda").glob("*.cu*"))
    for number, line in enumerate(path.read_text().splitlines(), 1)
    # Blocks run one at a time, so what orders one block against another cannot be seen here.
    if "__syncthreads" in line and "other blocks" not in line
]

# Reaches every barrier of the real kernels.
WORKOUT = """
    import quickgrad
    x = quickgrad.randn(70, 1100)
    for precision in ("highest", "high"):
        quickgrad.set_float32_matmul_precision(precision)
        for function in (lambda x: x[:40] @ x.T, lambda x: x.T.clone(),
                         lambda x: x.log_softmax(1)):
            assert function(x.cuda()).cpu().allclose(function(x), atol=0.2)
"""


@pytest.mark.parametrize(
    ("fault", "status", "message"),
    [
        ("none", 0, ""),
        ("missing-barrier", 1, "wrong result"),
        ("unset-output", 1, "wrong result"),
        ("read-past-end", -signal.SIGSEGV, ""),
        ("shared-overrun", -signal.SIGSEGV, ""),
        ("write-past-end", -signal.SIGABRT, "out of bounds"),
        ("early-exit", -signal.SIGABRT, "only some threads"),
        ("early-free", -signal.SIGSEGV, ""),
        ("host-read", -signal.SIGSEGV, ""),
        ("huge-block", 1, "refused"),
        ("huge-shared", 1, "refused"),
    ],
)
def test_a_planted_fault_is_caught(fault, status, message):
    child = subprocess.run([BUILD_FOLDER / "planted_faults", fault], capture_output=True, text=True)
    assert child.returncode == status and message in child.stdout + child.stderr


def test_the_workout_passes_with_every_barrier():
    assert len(BARRIERS) > 5
    run_python(WORKOUT)


@pytest.mark.parametrize("barrier", BARRIERS)
def test_leaving_out_any_barrier_of_the_real_kernels_is_caught(barrier):
    with pytest.raises(AssertionError, match="exit code"):
        run_python(WORKOUT, SHIM_SKIP_BARRIER=barrier)
