"""Writes `check`'s reports as JUnit XML: a suite for each listing, and a case for each tool."""

from collections.abc import Container, Sequence
from typing import NamedTuple
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from schemaward_inspect.findings import Finding
from schemaward_inspect.text import shown

from ..api.answers import Decision, Report, reason_of
from ..gate.catalogue import Definition
from ..review.comparing import Difference


class Checked(NamedTuple):
    """`notes` are warnings about the listing as a whole."""

    title: str
    answer: Report | Decision
    notes: list[Finding]
    # Each tool's as it was sent, and how they differ from a baseline, if there is one.
    definitions: Sequence[Definition] = ()
    changes: list[Difference] | None = None


def document(listings: Sequence[Checked], failing: Container[str]) -> bytes:
    """`failing` has the codes of the warnings and advice, and the verdicts on changes, that fail a case."""
    root = Element("testsuites", name="schemaward")
    for title, answer, notes, _, changes in listings:
        suite = SubElement(root, "testsuite", name=title)
        if isinstance(answer, Decision):
            case = SubElement(suite, "testcase", classname=title, name="(listing)")
            SubElement(case, "error", type=answer.verdict, message=reason_of(answer))
        elif notes:
            _case(suite, "(listing)", [], notes, failing)
        for number, tool in enumerate(answer.tools if isinstance(answer, Report) else (), 1):
            _case(
                suite, shown(tool.name or f"(tool {number})", 200), tool.findings, tool.warnings + tool.advice, failing
            )
        against = SubElement(root, "testsuite", name=f"{title} against the baseline") if changes else suite
        for each in changes or ():
            _case(
                against, shown(each.name, 200), [], [Finding(each.verdict, "", each.account or each.verdict)], failing
            )
    for element in (root, *root):
        for count, tag in (("tests", "testcase"), ("failures", "failure"), ("errors", "error")):
            element.set(count, str(len(element.findall(f".//{tag}"))))
    indent(root)
    text: bytes = tostring(root, "utf-8", xml_declaration=True)
    return text + b"\n"


def _case(suite: Element, name: str, findings: list[Finding], warnings: list[Finding], failing: Container[str]) -> None:
    case = SubElement(suite, "testcase", classname=suite.attrib["name"], name=name)
    if failed := findings + [each for each in warnings if each.code in failing]:
        SubElement(case, "failure", type=failed[0].code, message=shown(failed[0].message, 2000)).text = _lines(failed)
    if others := [each for each in warnings if each.code not in failing]:
        SubElement(case, "system-out").text = _lines(others)


def _lines(findings: list[Finding]) -> str:
    return "\n".join(
        shown(f"{each.code}{each.pointer and ' at '}{each.pointer}: {each.message}", 5000) for each in findings
    )
