from contextlib import ExitStack

import pytest

from tests.support.access_table import example_gateway
from tests.support.documents import Documents
from tests.support.issuer import Issuer
from tests.support.schemas import NODE_22


def _issuer(folder, token_s=600):
    if not NODE_22.exists():
        pytest.skip("see CONTRIBUTING.md to install Node's packages")
    return Issuer(folder, token_s)


@pytest.fixture(scope="session")
def shared_issuer(tmp_path_factory):
    with _issuer(tmp_path_factory.mktemp("issuer")) as running:
        yield running


@pytest.fixture
def issuer(tmp_path, request):
    """A test that stops its issuer, or wants other than ten-minute tokens, gives their life as a parameter."""
    if not hasattr(request, "param"):
        yield request.getfixturevalue("shared_issuer")
        return
    with _issuer(tmp_path, request.param) as running:
        yield running


@pytest.fixture
def gateway(tmp_path, issuer):
    with ExitStack() as stack:
        yield lambda *more, **options: stack.enter_context(example_gateway(tmp_path, issuer, *more, **options))


@pytest.fixture
def site():
    with Documents() as running:
        yield running
