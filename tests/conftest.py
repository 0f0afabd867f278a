from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import quickgrad

settings.register_profile(
    "repeatable",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("repeatable")


@pytest.fixture(autouse=True)
def _seeded():
    quickgrad.manual_seed(0)


@pytest.fixture(params=quickgrad._C.instruction_sets())
def isa(request):
    """Runs the test once on each instruction set that this machine has."""
    before = quickgrad._C.instruction_set()
    quickgrad._C.set_instruction_set(request.param)
    yield request.param
    quickgrad._C.set_instruction_set(before)


@pytest.fixture(scope="session")
def shared_data():
    """The folder of real data sets, which lies beside the checkout."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip(f"the data sets are not in {folder}")
    return folder
