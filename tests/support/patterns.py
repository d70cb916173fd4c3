"""Makes patterns and text for them from any source of random choices, and asks V8 what they mean."""

import json
import subprocess

_LETTERS = [*"aab-_ 1A/", "é", "٣", "😀", "\u017f"]
_ESCAPES = [
    *(rf"\{each}" for each in "dDwWsSn.t0"),
    *(r"\ud83d", r"\ude00", r"\ud83d\ude00", r"\u{1f600}", r"\x61", r"\u00e9", r"\cJ"),
    *(r"\p{L}", r"\P{L}", r"\p{Nd}", r"\p{Cs}", r"\p{Co}", r"\P{Co}", r"\p{Script=Latin}", r"\p{Cn}"),
]
_RANGES = ["a-z", "0-9", r"\ud800-\udbff", r"\udc00-\udfff", r"\0-\uffff", r"\ue000-\u{10ffff}", "&&", "~~", "[", "^"]
_SLOPPY = [
    r"\-",
    r"\_",
    "{",
    "}",
    "]",
    r"\c",
    r"\8",
    r"\12",
    r"\k",
    r"\<",
    "{,2}",
    r"\u12",
    r"\p{Oops}",
    "(",
    ")",
    "\\",
]
_QUANTIFIERS = ["?", "*", "+", "{2}", "{0,2}", "{1,}", "*?", "??", "{0}"]
_OPENERS = ["(", "(", "(?:", "(?:", "(?=", "(?!", "(?<=", "(?<!"]
_CHARACTERS = [
    *_LETTERS,
    *"aaab1\n\r\0&[\\c<",
    "\ud83d",
    "\ude00",
    "\udfff",
    "\ue000",
    "\ufeff",
    "\x85",
    "\u2028",
    "\xa0",
]
_SCRIPT = """
    const compile = (source) => {
        for (const flags of ["uy", "y"]) try { return new RegExp(source, flags) } catch {}
    };
    // V8 also tries an empty match inside a surrogate pair, which the standard does not, so each start is given.
    const search = (regex, text) => {
        let at = 0;
        return [...text, ""].some((char) => ((regex.lastIndex = at), (at += char.length), regex.test(text)));
    };
    const answers = JSON.parse(require("fs").readFileSync(0, "utf8")).map(([source, texts]) => {
        const regex = compile(source);
        return regex ? { unicode: regex.unicode, matches: texts.map((text) => search(regex, text)) } : null;
    });
    console.log(JSON.stringify(answers));
"""


def pattern(random, depth=2):
    options = [
        "".join(_term(random, depth) for _ in range(random.randint(0, 3))) for _ in range(random.choice([1, 1, 2]))
    ]
    return "|".join(random.choice(["", "^"]) + each + random.choice(["", "", "$"]) for each in options)


def _term(random, depth):
    kind = random.randrange(20 if depth else 14)
    if kind < 2:
        return random.choice([r"\b", r"\B", r"\b", r"\B", r"\1", random.choice(_SLOPPY)])
    if kind < 10:
        atom = random.choice([*_LETTERS, "."] if kind < 7 else _ESCAPES)
    elif kind < 14:
        members = (random.choice(random.choice([_LETTERS, _ESCAPES, _RANGES])) for _ in range(random.randrange(4)))
        atom = f"[{random.choice(['', '^'])}{''.join(members)}]"
    else:
        atom = f"{random.choice(_OPENERS)}{pattern(random, depth - 1)})"
    return atom + (
        random.choice(_QUANTIFIERS) if random.random() < (0.05 if atom[1:3] in "?=?!?<" and atom[2:] else 0.4) else ""
    )


def text(random):
    """As JSON would deliver it, with neighbouring surrogates joined."""
    return json.loads(json.dumps("".join(random.choices(_CHARACTERS, k=random.randrange(6)))))


def by_v8(cases):
    """For each pattern and its texts: None if it is illegal, or else its mode and its matches."""
    return json.loads(subprocess.check_output(["node", "-e", _SCRIPT], input=json.dumps(cases).encode()))
