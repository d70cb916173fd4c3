import pytest

from tests.support.store import BOTH_KINDS, store_of_kind

POLICY = """
[policy]
approval = "first_use"
approval_covers = ["tools", "instructions", "prompts"]
[servers.watched]
approval = "watch"
[servers.strict]
approval = "required"
[servers.off]
approval = "off"
[servers.toolsonly]
approval_covers = ["tools"]
"""


@pytest.fixture(scope="session", params=BOTH_KINDS)
def fleet(request, tmp_path_factory):
    """A store and two replicas, for the tests that only need a server of their own."""
    store = store_of_kind(request, tmp_path_factory.mktemp("fleet"), POLICY)
    with store.service() as one, store.service() as other:
        yield store, one, other


@pytest.fixture(params=BOTH_KINDS)
def store(request, tmp_path):
    return store_of_kind(request, tmp_path)
