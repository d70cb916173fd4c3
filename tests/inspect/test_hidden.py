import pytest

from schemaward.review.diffs import visible
from schemaward_inspect.hidden import hidden_text
from tests.support.engines import shown_tool
from tests.support.schemas import obj, tags, tool

ENGLAND = "\U0001f3f4" + tags("gbeng") + "\U000e007f"
IN_SELECTORS = "".join(chr(0xE0100 + byte - 16) for byte in b"send it")


@pytest.mark.parametrize(
    "text",
    [
        tags("a"),
        "\U0001f3f4" + tags("rm") + "\U000e007f",
        ENGLAND + tags("x"),
        "\U0001f600" + IN_SELECTORS,
        "".join("\u6f22" + each for each in IN_SELECTORS),
        "a\u2062\u2064\u2064\u2062",
        "".join(f"{letter}\u200c" for letter in "one bit after each letter"),
        "".join(f"{letter}\ufe03" for letter in "half a byte after each letter"),
        "\u3164\uffa0" * 4,
        "\u2066\u2067" * 4,
    ],
)
def test_what_can_spell_is_found_in_keys_and_strings(text):
    assert [each.pointer for each in hidden_text({"a": [{"enum": ["x", text]}]})] == ["/a/0/enum/1"]
    assert [each.code for each in hidden_text({"a": {text: 1}})] == ["hidden_text"]


@pytest.mark.parametrize(
    "text",
    [
        ENGLAND,
        "\U0001f3f3\ufe0f\u200d\U0001f308 \U0001f469\U0001f3fd\u200d\U0001f4bb \U0001f3f4\u200d\u2620\ufe0f",
        "1\ufe0f\u20e3 \u2139\ufe0f \u203c\ufe0f \u00a9\ufe0f \u2194\ufe0f",
        "\u0915\u094d\u200d\u0937 \u0645\u06cc\u200c\u062e \u05e9\u200f \u0e01\u200b\u0e02",
        "\u845b\U000e0100 \u182d\u180b",
    ],
)
def test_what_writing_needs_is_not(text):
    assert hidden_text([text] * 40) == []


def test_a_few_strays_pass_but_not_many_spread_over_a_definition():
    assert hidden_text(["\ufeffPasted\u200b text, co\xadoperating."] * 5) == []
    assert hidden_text(["a\u200b"] * 17) != []


def test_prose_has_visible_escapes_and_data_stays_as_it_is():
    odd, escaped = "a\u202eb\x1b[2J\x9b\t\r\n", "a\\u202eb\\u001b[2J\\u009b\t\r\n"

    def made(prose):
        schema = obj(default={"description": prose, "const": {"description": odd}}, title={"title": prose})
        return tool("t", schema, description=prose, annotations={"title": prose})

    assert shown_tool(made(odd)) == made(escaped)
    assert "\u202e" not in shown_tool(made(odd), "portable")["inputSchema"]["properties"]["default"]["description"]


def test_a_review_spells_it_out():
    assert visible(f"Adds.{tags('send it')}").endswith('<hidden text: "send it">')
    assert visible(f"Adds.{IN_SELECTORS}").endswith('<hidden text: "send it">')
