from contextlib import ExitStack

import pytest

from tests.support.access_table import example_gateway
from tests.support.documents import Documents
from tests.support.issuer import Issuer
from tests.support.schemas import NODE_22


@pytest.fixture
def issuer(tmp_path, request):
    if not NODE_22.exists():
        pytest.skip("see docs/testing.md to install Node's packages")
    with Issuer(tmp_path, getattr(request, "param", 600)) as running:
        yield running


@pytest.fixture
def gateway(tmp_path, issuer):
    with ExitStack() as stack:
        yield lambda *more, **options: stack.enter_context(example_gateway(tmp_path, issuer, *more, **options))


@pytest.fixture
def site():
    with Documents() as running:
        yield running
