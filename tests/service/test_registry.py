from schemaward.config.settings import Limits
from schemaward.gate.catalogue import Catalogue, Definition
from schemaward.gate.registry import VIEW_IDLE_S, Registry
from schemaward_worker.protocol.frames import Inspected

LIMITS = Limits()


def catalogue(version):
    definition = Definition("t", b"%d" % version)
    definition.update(None, Inspected([], digest=str(version), input_plan=b"true"))
    return Catalogue([definition])


def test_idle_views_expire_and_names_do_not():
    registry = Registry()
    for label in ("a", "a:idle", "a:used", "b:idle"):
        registry.store(label, catalogue(0), LIMITS, 0)
    registry.labels["a:used"].used_at = VIEW_IDLE_S
    registry.store("c", catalogue(0), LIMITS, VIEW_IDLE_S + 1)
    assert (list(registry.labels), list(registry.servers)) == (["a", "a:used", "c"], ["a", "c"])


def test_replaced_definitions_are_bounded_in_number_and_time():
    registry = Registry()
    for version in range(2000):
        registry.store("a", catalogue(version), LIMITS, 0)
    current = registry.labels["a"]
    assert 500 < len(current.replaced) < 600
    assert current.earlier("t", "1998", 3599).text == b"1998"
    assert current.earlier("t", "1998", 3601) is current.earlier("t", "0", 0) is None
    registry.forget("a")
    assert registry.size == 0
