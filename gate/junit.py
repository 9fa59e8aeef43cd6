"""Reading a JUnit XML report. What is particular to one runner's reports is in that runner's preset."""

import re
from collections.abc import Collection, Iterator
from xml.etree.ElementTree import Element, ParseError, fromstring

from gate.runners.preset import CaseStatus, JUnitReport, ReportCase
from gate.runners.registry import PRESETS

MAX_BYTES = 100_000_000
MAX_DEPTH = 100
MESSAGE_CHARS = 1200

COLOUR = re.compile(r"(?:\x1b|#x1B|\ufffd)\[[\d;]*m")
FORBIDDEN = re.compile(
    r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]"
    r"|&#(?:0*(?:[0-8]|1[124-9]|2\d|3[01])|x0*(?i:[0-8bcef]|1[\da-f]|fff[ef]));"
)
LIBRARY_FRAME = re.compile(r" +at .*(?:node_modules/|node:|<anonymous>\))")


class Unreadable(ValueError):
    """The content is not a JUnit report."""


def parse(content: bytes, root: str, files: Collection[str] = ()) -> list[ReportCase]:
    """Every case of a report on these files, with paths made relative to the checkout at `root`."""
    if len(content) > MAX_BYTES:
        raise Unreadable(f"it is larger than {MAX_BYTES // 1_000_000} MB")
    text = FORBIDDEN.sub("", COLOUR.sub("", content.decode("utf-8-sig", "replace"))).lstrip()
    if re.match(r"(?s)(?><\?.*?\?>|<!--.*?-->|\s)*+<!DOCTYPE", text):
        raise Unreadable("it has a DOCTYPE, which could define entities")
    try:
        top = fromstring(text)
    except ParseError as error:
        raise Unreadable(f"it is not well-formed XML: {error}") from error
    if top.tag not in ("testsuites", "testsuite"):
        raise Unreadable(f"it starts with <{top.tag}>, not <testsuites>")
    report = JUnitReport(text, root.rstrip("/") + "/")
    return [_read_case(element, suites, report, files) for element, suites in _walk(top, ("",))]


def _walk(parent: Element, suites: tuple[str, ...]) -> Iterator[tuple[Element, tuple[str, ...]]]:
    """Each case, and each suite that itself failed, with the names of the suites around it."""
    if len(suites) > MAX_DEPTH:
        raise Unreadable(f"its suites are nested more than {MAX_DEPTH} deep")
    suites = (*suites, parent.get("name", "") if parent.tag == "testsuite" else "")
    if _outcome(parent)[0] == "failed":
        yield parent, suites[:-1]
    for child in parent:
        if child.tag == "testcase":
            yield child, suites
        elif child.tag in ("testsuite", "testsuites"):
            yield from _walk(child, suites)


def _read_case(
    element: Element, suites: tuple[str, ...], report: JUnitReport, files: Collection[str]
) -> ReportCase:
    outcome, reason = _outcome(element)
    case = ReportCase(
        group=element.get("classname", "").strip(),
        name=element.get("name", "").strip(),
        outcome=outcome,
        suites=suites,
        file=element.get("file", ""),
        printed=element.findtext("system-out", ""),
    )
    if reason is not None:
        case.summary, case.detail = reason.get("message", ""), (reason.text or "").strip()
    names_a_file = case.name.removeprefix(report.root).removeprefix("./") in files
    if element.tag != "testcase" or not case.name or names_a_file:
        case.real = False
    for preset in PRESETS.values():
        preset.read_case(case, report)
    if case.real and not case.group:
        case.name = " > ".join(filter(None, (*case.suites, case.name)))
    case.group = case.group.replace(report.root, "")
    case.name = case.name.replace(report.root, "")
    case.message = _message(case.summary, case.detail).replace(report.root, "")
    return case


def _outcome(element: Element) -> tuple[CaseStatus, Element | None]:
    """The worst that a case says of itself, and the element that says why."""
    status = element.get("status", "").lower()
    reason = next((child for child in element if child.tag in ("failure", "error")), None)
    if reason is not None or status in ("fail", "failed", "error"):
        return "failed", reason
    reason = element.find("skipped")
    if reason is not None or status in ("skipped", "notrun", "disabled"):
        return "skipped", reason
    return "passed", None


def _message(summary: str, detail: str) -> str:
    """The cause on the first line, and then both ends of the detail."""
    if not summary and detail.startswith("Traceback"):
        summary = detail.rpartition("\n")[2]
    text = detail if detail.startswith(summary) else f"{summary}\n{detail}"
    text = "\n".join(line for line in text.split("\n") if not LIBRARY_FRAME.match(line)).strip()
    half = MESSAGE_CHARS // 2
    return text if len(text) <= MESSAGE_CHARS else f"{text[:half]}\n[...]\n{text[-half:]}"
