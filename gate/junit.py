"""Reads JUnit XML, and tells real tests from the cases that runners make up for whole files.

They are told by their shape, so a command that a project wrote itself is read like a preset's.
"""

import re
from collections.abc import Collection, Iterator
from typing import Literal, NamedTuple
from xml.etree.ElementTree import Element, ParseError, fromstring

MAX_BYTES = 100_000_000
MAX_DEPTH = 100
MESSAGE_CHARS = 1200

CaseStatus = Literal["passed", "failed", "skipped"]

COLOUR = re.compile(r"(?:\x1b|#x1B|\ufffd)\[[\d;]*m")
FORBIDDEN = re.compile(
    r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]"
    r"|&#(?:0*(?:[0-8]|1[124-9]|2\d|3[01])|x0*(?i:[0-8bcef]|1[\da-f]|fff[ef]));"
)
PYTEST_FILE = ("collection failure", "collection skipped", "internal error")
JEST_FILE = ("Test suite failed to run", "Test execution failure")
NODE_FILE = re.compile(r"(?s)(?:file:)?/.*\.[cm]?[jt]sx?")
LIBRARY_FRAME = re.compile(r" +at .*(?:node_modules/|node:|<anonymous>\))")
NO_TESTS = re.compile("No test (?:suite )?found in|must contain at least one test")


class ReportCase(NamedTuple):
    group: str
    """The `classname`: a module, file, package or target."""
    name: str
    outcome: CaseStatus
    message: str
    real: bool
    """False for a case that stands for a file or package, has no name, or never reached its end."""

    @property
    def id(self) -> str:
        return "::".join(dict.fromkeys(filter(None, (self.group, self.name)))) or "(no name)"

    @property
    def failed_to_load(self) -> bool:
        return not self.real and self.outcome == "failed" and not NO_TESTS.search(self.message)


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
    cases = [_case(element, suites, root.rstrip("/") + "/", files) for element, suites in _walk(top, ("",))]
    if "<!-- pass 0 -->" in text[-500:]:
        # node:test writes an empty `describe` as a passing case, but leaves it out of its own count.
        return [case._replace(real=False) if case.outcome == "passed" else case for case in cases]
    return cases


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


def _case(element: Element, suites: tuple[str, ...], root: str, files: Collection[str]) -> ReportCase:
    group, name = element.get("classname", "").strip(), element.get("name", "").strip()
    outcome, reason = _outcome(element)
    brief = "" if reason is None else reason.get("message", "")
    if _is_node_test(element, suites):
        # Node 26 names the suites in `classname`, and no longer escapes a quote twice. Proofs keep their ids.
        group = "test"
        name, suites = name.replace('"', "&quot;"), tuple(each.replace('"', "&quot;") for each in suites)
    printed = element.findtext("system-out", "")
    made_up = (
        element.tag != "testcase"
        or not name
        or brief in PYTEST_FILE
        or (name == group == suites[-1] and "." in name)  # Vitest
        or (outcome == "failed" and (name == "TestMain" or name.startswith(JEST_FILE)))  # Go, Jest
        or (outcome == "failed" and group.startswith(JEST_FILE))
        or name.removeprefix(root).removeprefix("./") in files
        or (group == "test" and not any(suites) and _is_node_file(name, element.get("file", ""), root))
        # nextest passes a test that exits with 0 halfway.
        or (
            outcome == "passed"
            and printed.lstrip().startswith("running 1 test")
            and "test result:" not in printed
        )
    )
    if made_up and group.startswith(JEST_FILE):
        group = ""
    elif made_up and name == "TestMain":
        group = group or suites[-1]
    elif group in ("", "test"):
        # node:test keeps the names of its `describe`s only in the suites.
        group, name = "", " > ".join(filter(None, (*suites, name))) if not made_up else name
    message = "" if reason is None else _message(brief, reason.text or "").replace(root, "")
    return ReportCase(group.replace(root, ""), name.replace(root, ""), outcome, message, not made_up)


def _is_node_test(element: Element, suites: tuple[str, ...]) -> bool:
    """From Node 24 a case has its file's absolute path, which other JavaScript runners give as relative."""
    classnames = ("test", ".".join(filter(None, suites)))
    return element.get("classname") in classnames and bool(NODE_FILE.fullmatch(element.get("file", "")))


def _is_node_file(name: str, file: str, root: str) -> bool:
    """Node 20 names a file's case by its absolute path. Node 24 by the end of its `file`."""
    return file.endswith("/" + name) or (name.startswith(root) and bool(NODE_FILE.fullmatch(name)))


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


def _message(brief: str, detail: str) -> str:
    """The cause on the first line, and then both ends of the detail."""
    detail = detail.strip()
    if brief in ("", "Failed"):
        brief = detail.rpartition("\n")[2] if detail.startswith("Traceback") else ""
    elif brief == "collection failure":  # pytest names the cause last
        brief = detail.rpartition("\n")[2].removeprefix("E ").strip()
    text = detail if detail.startswith(brief) else f"{brief}\n{detail}"
    text = "\n".join(line for line in text.split("\n") if not LIBRARY_FRAME.match(line)).strip()
    half = MESSAGE_CHARS // 2
    return text if len(text) <= MESSAGE_CHARS else f"{text[:half]}\n[...]\n{text[-half:]}"
