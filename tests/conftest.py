import contextlib
import itertools
import os

import pytest
from hypothesis import HealthCheck, settings

from tests.support.home import Home
from tests.support.service import Service

# Or each of the hundreds of processes that the tests start would compile the source again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
_NAMES = (f"server{number}" for number in itertools.count())


@pytest.fixture(scope="session")
def ward():
    """A service with the default settings, shared by the tests that only need a server label of their own."""
    with Service() as service:
        yield service


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def server():
    return next(_NAMES)


@pytest.fixture
def home():
    with Home() as made:
        yield made


@pytest.fixture
def start():
    """Starts a service that is this test's alone."""
    with contextlib.ExitStack() as stack:
        yield lambda *arguments, **options: stack.enter_context(Service(*arguments, **options))


@pytest.fixture(scope="session")
def postgres():
    """A test that stops it must start it again, as `stopped()` does."""
    from tests.support.postgres import Postgres

    with Postgres() as server:
        yield server
