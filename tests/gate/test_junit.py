import random
from xml.sax.saxutils import quoteattr

import pytest

from gate import junit


def parse(body, files=()):
    return junit.parse(f"<testsuites>{body}</testsuites>".encode(), "/repo", files)


def real(body):
    return [(case.id, case.outcome) for case in parse(body) if case.real]


def test_cases_outside_any_suite_count_and_describes_enter_the_id():
    assert real(
        '<testcase classname="test" name="top"><failure/></testcase>'
        '<testsuite name="a"><testsuite name="b">'
        '<testcase classname="test" name="ok"/></testsuite></testsuite>'
    ) == [("top", "failed"), ("a > b > ok", "passed")]


@pytest.mark.parametrize(
    ("rest", "outcome"),
    [
        ("><skipped/><failure/>", "failed"),
        ("><error/>", "failed"),
        ("><skipped/>", "skipped"),
        ("><flakyFailure/><system-out>failure</system-out>", "passed"),
        (' status="notrun">', "skipped"),
        (' status="fail">', "failed"),
    ],
)
def test_a_case_has_the_worst_outcome_that_it_names(rest, outcome):
    assert real(f'<testcase classname="m" name="t"{rest}</testcase>') == [("m::t", outcome)]


@pytest.mark.parametrize(
    ("body", "failed_to_load"),
    [
        ('<testcase time="0"/>', False),
        (
            '<testcase classname="" name="checks.test_a"><error message="collection failure"/></testcase>',
            True,
        ),
        (
            '<testcase classname="" name="checks.test_a"><skipped message="collection skipped"/></testcase>',
            False,
        ),
        (
            '<testsuite name="a.js"><testcase classname="a.js" name="a.js"><failure/></testcase></testsuite>',
            True,
        ),
        ('<testcase classname="Test suite failed to run" name="a.js"><error/></testcase>', True),
        ('<testcase classname="ex/m" name="TestMain"><failure message="Failed"/></testcase>', True),
        ('<testcase classname="test" name="/repo/checks/a.test.js"/>', False),
        ('<testcase classname="test" name="checks/a.test.js" file="/repo/checks/a.test.js"/>', False),
        ('<testsuite name="setup"><error message="no database"/></testsuite>', True),
    ],
)
def test_a_case_that_stands_for_a_file_is_no_test(body, failed_to_load):
    [case] = parse(body)
    assert (case.real, case.failed_to_load) == (False, failed_to_load)


@pytest.mark.parametrize(
    "attributes",
    [
        'classname="test" name="serves app.js" file="/repo/checks/a.test.js"',
        'classname="test" name="/api/index.js"',
        'classname="" name="adds"',
        'classname="adds" name="adds"',
        'classname="Shop.Tests" name="TestMain"',
    ],
)
def test_a_test_that_only_resembles_a_file_case_is_real(attributes):
    assert real(f"<testcase {attributes}/>")


def test_the_checkouts_path_is_in_no_id_or_message():
    [case] = parse('<testcase classname="m" name="t[/repo/a.csv]"><failure>/repo/m.py:3</failure></testcase>')
    assert (case.id, case.message) == ("m::t[a.csv]", "m.py:3")


def test_a_long_message_keeps_both_ends_and_loses_the_librarys_frames():
    detail = "first\n    at run (/x/node_modules/jest/a.js:1:1)\n" + "x" * 50_000 + "last"
    [case] = parse(f'<testcase name="t"><failure message="Failed">{detail}</failure></testcase>')
    assert case.message.startswith("first\nxxx") and case.message.endswith("last")
    assert len(case.message) < 1300


@pytest.mark.parametrize(
    "content",
    [
        b"",
        b"<testsuites><testcase name='cut'/>",
        b"<html><testcase name='t'/></html>",
        b'<?xml version="1.0"?><!-- c --><!DOCTYPE a [<!ENTITY e "x">]><testsuites>&e;</testsuites>',
        b'\0<!DOCTYPE a [<!ENTITY e SYSTEM "notes.txt">]><testsuites>&e;</testsuites>',
        b"<testsuite>" * 5000 + b"</testsuite>" * 5000,
    ],
    ids=["empty", "cut short", "not JUnit", "entity", "external entity", "deep"],
)
def test_what_is_no_report_is_refused(content):
    with pytest.raises(junit.Unreadable):
        junit.parse(content, "/repo")


def test_a_report_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(junit, "MAX_BYTES", 20)
    with pytest.raises(junit.Unreadable, match="larger"):
        parse("")


def random_report(chance):
    """A report with all the dirt that runners leave in one, and the cases that it holds."""
    dirt = [
        b"\0",
        b"\x1b[31m",
        b"&#x1B;",
        b"&#0;",
        b"\xff",
        b"\r\n",
        b"<![CDATA[<!DOCTYPE html>]]>",
        "é".encode(),
    ]
    tags = {"passed": b"system-out", "failed": b"failure", "skipped": b"skipped"}
    parts, expected, depth = [], [], 0
    for number in range(chance.randrange(20)):
        step = chance.randint(-min(depth, 1), 1)
        depth += step
        parts.append({-1: b"</testsuite>", 0: b"", 1: b'<testsuite name="s">'}[step])
        name = "".join(chance.choices("ab<>&\"' é漢{}", k=6)).join("[]") + str(number)
        outcome = chance.choice(list(tags))
        inside = b"<%s>%s</%s>" % (tags[outcome], b"".join(chance.choices(dirt, k=4)), tags[outcome])
        parts.append(b'<testcase classname="m" name=%s>%s</testcase>' % (quoteattr(name).encode(), inside))
        expected.append((f"m::{name}", outcome))
    start = chance.choice([b"", b"\xef\xbb\xbf", b'\n<?xml version="1.0" encoding="UTF-8"?>\r\n'])
    return start + b"<testsuites>" + b"".join(parts) + b"</testsuite>" * depth + b"</testsuites>", expected


def test_any_report_gives_back_its_cases_and_a_part_of_one_gives_none():
    chance = random.Random(0)
    for _ in range(300):
        content, expected = random_report(chance)
        assert [(case.id, case.outcome) for case in junit.parse(content, "/repo") if case.real] == expected
        with pytest.raises(junit.Unreadable):
            junit.parse(content[: chance.randrange(len(content))], "/repo")
