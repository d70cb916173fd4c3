import json
import re
import shutil
import warnings
from itertools import pairwise
from random import Random

import pytest

from schemaward_inspect.patterns.parse import PatternError
from schemaward_inspect.patterns.tree import Backreference, Chars, descendants, holds
from schemaward_worker.engines.patterns import Pattern, parsed, speed
from schemaward_worker.engines.positions import PositionSearch
from schemaward_worker.jobs.showing import judge_patterns
from tests.support import patterns
from tests.support.engines import passes, vetted
from tests.support.schemas import data, obj, tool
from tests.support.service import refused


def members(chars):
    return lambda char: any(low <= ord(char) <= high for low, high in chars.members())


@pytest.mark.programs
@pytest.mark.skipif(not shutil.which("node"), reason="Node is not installed")
def test_generated_patterns_and_text_agree_with_v8():
    random, verdicts = Random(1), []
    cases = [(patterns.pattern(random), [patterns.text(random) for _ in range(12)]) for _ in range(3000)]
    for (source, texts), theirs in zip(cases, patterns.by_v8(cases), strict=True):
        if r"\A" in source:
            continue
        if theirs is None:
            with pytest.raises(PatternError):
                Pattern(source)
            continue
        ours, tree = Pattern(source), parsed(source).tree
        by_positions = None if holds(tree, Backreference) else PositionSearch(tree, members).search
        for text, matches in zip(texts, theirs["matches"], strict=True):
            # Without the flag V8 reads UTF-16 units, and we read code points all the same.
            if theirs["unicode"] or (max(source + text + " ") <= "\uffff" and r"\ud83d\u" not in source):
                assert ours.search(text) == matches, ascii((source, text))
                assert not by_positions or by_positions(text) == matches, ascii((source, text))
                verdicts.append(matches)
        if parsed(source).portable:
            with warnings.catch_warnings(action="ignore"):
                re.compile(source)
    assert min(verdicts.count(True), verdicts.count(False)) > 10_000


@pytest.mark.parametrize(
    ("source", "good", "bad"),
    [
        (r"\Aa\Z", ["a"], ["a\n", "AaZ"]),
        (r"^(?P<x>a|b)(?P=x)$", ["aa"], ["ab"]),
        (r"(?i)^[^k]\W$", ["a-"], ["K-", "aK"]),
        (r"(?ms)^a.b$", ["x\na\nb\ny"], ["xa\nb"]),
        (r"^a(?i:b)c$", ["aBc"], ["ABc", "aBC"]),
        (r"^[\A\<]$", ["A", "<"], [""]),
        (r"^(?:(?<n>a)|(?<n>b))\k<n>$", ["aa", "bb"], ["ab"]),
        (r"^.{2000,3000}$", ["é" * 2000], ["é" * 1999]),
    ],
)
def test_what_v8_cannot_be_asked(source, good, bad):
    assert [passes({"pattern": source}, text) for text in good + bad] == [True] * len(good) + [False] * len(bad)


def test_positions_agree_with_python_on_long_repeats():
    random, verdicts = Random(2), []
    atoms = ["a", "[ab]", "(?:ab|ba)", "(?:a|bb)", "(?:a?b?)", "(?:(?!aaa).)", "(?:.(?<!bb))", "(?:a{2}b{1,2})"]
    for _ in range(1500):
        counts = (sorted(random.choices(range(9), k=2)) for _ in range(2))
        body = "".join(f"{random.choice(atoms)}{{{low},{random.choice([high, high, ''])}}}" for low, high in counts)
        source = random.choice(["^{}$", "^b(?={}$)", "{}$"]).format(body)
        text = "".join(random.choices(["a", "a", "ab", "b"], k=random.randrange(12)))
        verdicts.append(bool(re.search(source, text)))
        assert PositionSearch(parsed(source).tree, members).search(text) == verdicts[-1], (source, text)
    assert min(verdicts.count(True), verdicts.count(False)) > 200


@pytest.mark.parametrize(
    ("source", "good", "bad"),
    [
        (r"^(?:[^\n]{0,200}\n?){0,50}$", ["é" * 1200, ("word " * 39 + "\n") * 50], ["a\n" * 51, "a" * 10_001]),
        (r"^([a-z0-9]+-?)+(?<!-)$", ["a" * 31, "ab-" * 20_000 + "c"], ["a" * 31 + "-", "a" * 30_000 + "-"]),
        (r"^(\w+\s?)*(?<!\s)$", ["word\n" * 6000 + "x"], ["word\n" * 6000]),
        (r"^(\w+ ?)+$(?<=^a.*|z)", ["a b", "b z"], ["b a", "b " * 15_000]),
        (r"^(?:[a-z]+(?:-(?!-))?-?)+(?<!--)!$", ["a" * 60 + "-!"], ["a" * 60 + "--!"]),
        (r"(?i)^(?:[^.]+\.?)+(?<!\.LOCK);$", ["\ud83d" * 60 + ";"], ["\ud83d" * 60 + ".lock;"]),
    ],
)
def test_inner_lookarounds_and_large_counts_keep_their_tools(ward, server, source, good, bad):
    ward.put(server, tool("t", obj(v={"pattern": source})))
    verdicts = [ward.arguments(server, "t", {"v": text})["verdict"] for text in good + bad]
    assert verdicts == ["valid"] * len(good) + ["invalid"] * len(bad)


SLOW = [
    *(r"^(a+)+$", r"^(\d+)+$|!", r"[a-z]*[0-9]", r"\s+$", r"^(a|a){40}$", "a?" * 30 + "a" * 30, r"^(a)\1$"),
    *(r"^(?:(?!.*x).)*$", "(|)" * 30 + "$", r"^(?:a*b|a)*", r"(?!a)a|a*b", r"^(?:(a?)(c?)){1000}b", r"(?<=a+)b"),
    *(r"^(\d|[^0-9])+x$", r"^(?:.|\r)*x$", r"^^(a+)+$"),  # the first two only in Python
]
QUICK = [
    *(r"^[a-z][a-z0-9-]*$", r"\S", r"[a-z]+", r"^.*\.json$", r"\d{4}-\d\d", r"^(?=.{1,253}$)(?:[a-z]{1,63}\.)+[a-z]+$"),
    *(r"^[\s\S]{0,5000}$", r"^((?!mode).)*$", r"^\p{L}+( \p{L}+)*$", r"^(?:[A-Za-z0-9+/]{4})*(?:[A-Za-z0-9+/]{2}==)?$"),
]


def test_a_pair_of_surrogate_escapes_is_not_read_alike_by_all_hosts():
    assert [parsed(source).portable for source in (r"^\ud83d\ude00$", r"^\u00e9$")] == [False, True]


def test_the_judge():
    assert [source for source in SLOW + QUICK if speed(source).may_be_slow] == SLOW


def test_judging_stops_early_in_a_tool_with_thousands_of_patterns():
    sources = [rf"^\p{{L}}{number}$" for number in range(4900)]
    plan = vetted(obj(**{f"p{number}": {"pattern": source} for number, source in enumerate(sources)}))
    slow, _ = judge_patterns({"inputSchema": plan.graph})
    assert sources[0] not in slow
    assert slow >= set(sources[200:])


def pumped(source):
    """Ordinary text, and each kind of character and pair that the pattern names, repeated and then spoilt."""
    sets = (each.members() for each in descendants(parsed(source).tree) if isinstance(each, Chars))
    named = list(dict.fromkeys(chr(ranges[0][0]) for ranges in sets if ranges))
    units = [*named[:6], *(a + b for a, b in pairwise(named[:5])), "a", "1", " ", "aaaa.", "a-"]
    sentence = [
        "orders-api.staging.eu-west-1.internal.example.com:8443",
        "The printer on the third floor is out of toner!",
    ]
    return [
        *sentence,
        *(
            start + unit * (size // len(unit)) + "\n!"
            for unit in units
            for start, size in (("", 60), (named[0] if named else "", 30_000))
        ),
    ]


@pytest.mark.programs
def test_real_patterns_keep_their_tools(start):
    ward, lost = start("[limits]\nkills_before_backoff = 1000\npattern_length = 65536"), []
    rows = [json.loads(line) for line in data("patterns.jsonl").read_text().splitlines()]
    tools = [tool(str(number), obj(v={"pattern": row["pattern"]})) for number, row in enumerate(rows)]
    assert refused(ward.put("s", *tools)) == {}
    for number, row in enumerate(rows):
        # The rest are on the linear engine, and a sample of them will do.
        if number % 20 == 0 or row["source"].startswith("generator") or not Pattern(row["pattern"]).linear_source:
            verdicts = {ward.arguments("s", str(number), {"v": text})["verdict"] for text in pumped(row["pattern"])}
            lost += [row["source"]] if verdicts - {"valid", "invalid"} else []
    assert (len(lost) <= 5, [each for each in lost if each.startswith("generator")]) == (True, [])
