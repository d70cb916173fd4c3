import pytest

from tests.differential import generated, real, run
from tests.support.schemas import DIALECTS


@pytest.mark.parametrize("source", [*DIALECTS, pytest.param("real tools", marks=pytest.mark.programs)])
def test_all_engines_agree(source):
    tally = run(generated(source) if source in DIALECTS else real(), 400)
    assert min(tally["valid"], tally["invalid"], tally["fast"], tally["native"]) > 1000
