import pytest

from bench import comparing, explosion, report
from bench.families import FAMILIES, HEADLINE, PAIRS, Family

pytestmark = pytest.mark.programs


def test_the_smallest_case_of_every_family_is_judged_rightly():
    smallest = {name: family._replace(sizes=family.sizes[:1]) for name, family in FAMILIES.items()}
    rows = explosion.run(False, smallest)
    assert [row["family"] for row in rows if row["default"]["wrong"] or row["lifted"]["wrong"]] == []
    assert [row["family"] for row in rows if row["lifted"]["layer"] != "verdict"] == ["cycle"]


def test_each_layer_is_told_apart_and_reported(tmp_path):
    small, large = explosion.run(False, {HEADLINE: FAMILIES[HEADLINE]._replace(sizes=(4, 40))})
    assert [small["default"]["layer"], large["default"]["layer"], large["lifted"]["layer"]] == [
        "verdict",
        "inspector",
        "budget",
    ]
    assert "| Schemaward | 1 | 1 | 0 | 0 | 0 | 0 |" in report.summary_table([small, large])
    report.plot([small, large], tmp_path / "plot.png")
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")


def test_a_wrong_verdict_or_an_overrun_fails_the_suite():
    mislabelled = Family(lambda size: FAMILIES[HEADLINE].make(size)._replace(valid=True), (2,))
    (row,) = explosion.run(True, {"x": mislabelled})
    assert {ran["outcome"] for ran in row["peers"].values()} == {"wrong"}
    row["lifted"] |= {"wrong": False, "share_of_budget": 1.3}
    assert explosion.failures([row]) == [
        "x at 2 (default limits): wrongly invalid",
        "x at 2 (lifted limits): took 1.30 of its budget",
    ]


@pytest.mark.parametrize("name", PAIRS)
def test_a_hostile_pair_ends_and_leaves_its_neighbour_a_verdict(tmp_path, name):
    narrowed = tuple({"type": "object", "properties": {"q": {"enum": [*each]}}} for each in ("ab", "a"))
    verdicts = comparing.our_verdicts(tmp_path, [PAIRS[name](60), narrowed])
    assert (verdicts.total(), verdicts["breaking"] > 0) == (2, True)
