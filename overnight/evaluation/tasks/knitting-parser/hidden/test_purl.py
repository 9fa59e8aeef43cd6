import importlib
import signal
import subprocess
import sys

import pytest


@pytest.fixture
def purl(monkeypatch):
    monkeypatch.syspath_prepend(".")
    signal.signal(signal.SIGALRM, lambda *_: pytest.fail("no answer in 20 seconds"))
    signal.alarm(20)
    try:
        yield importlib.import_module("purl")
    finally:
        signal.alarm(0)


def mistake(purl, text):
    with pytest.raises(purl.PatternError) as caught:
        purl.parse(text)
    return caught.value.kind, caught.value.line, caught.value.column


def counts(pattern):
    return [row.count for row in pattern.rows]


def test_a_pattern_has_a_cast_on_and_numbered_rows(purl):
    pattern = purl.parse("Cast on 3\nRow 1: k, p, k\nRow 2: p, p, kfb\n")
    assert pattern.cast_on == 3
    rows = [(row.number, row.stitches, row.count) for row in pattern.rows]
    assert rows == [(1, ["k", "p", "k"], 3), (2, ["p", "p", "kfb"], 4)]
    assert purl.parse("Cast on 1").rows == []


ROWS = {
    "every stitch": (12, "k, p, sl, yo, kfb, k2tog, ssk, cdd, bo", "k p sl yo kfb k2tog ssk cdd bo", 9),
    "numbers": (16, "k2, p10, sl2, bo2", "k k " + "p " * 10 + "sl sl bo bo", 14),
    "case and spacing": (6, "K2TOG ,\t( P1,Yo )X2,*K*TO  End[ 7 STS ]", "k2tog p yo p yo k k", 7),
    "group": (7, "(k1, p2) x2, k1", "k p p k p p k", 7),
    "nested groups": (6, "((k, yo) x2, p) x2", "k yo k yo p k yo k yo p", 10),
    "to end": (5, "sl, *yo, ssk* to end", "sl yo ssk yo ssk", 5),
    "to last": (7, "*k, p* to last 3, cdd", "k p k p cdd", 5),
    "no stars": (5, "k2tog to last 1, p", "k2tog k2tog p", 3),
    "zero repeats": (2, "k, *p3* to last 1, k, p to end", "k k", 2),
    "several fills": (8, "p to last 6, *(k) x2, sl* to end", "p p k k sl k k sl", 8),
    "all bound off": (2, "bo to end [0 sts]", "bo bo", 0),
}


@pytest.mark.parametrize("case", ROWS)
def test_a_row_is_worked_out(purl, case):
    cast_on, written, stitches, count = ROWS[case]
    [row] = purl.parse(f"Cast on {cast_on}\nRow 1: {written}").rows
    assert (row.stitches, row.count) == (stitches.split(), count)


# Each follows "Cast on 4". The mistake is on its last line.
MISTAKES = {
    "too few worked": ("Row 1: k3", "count", 1),
    "too many worked": ("  Row 1: k3, ssk", "count", 3),
    "count of the row before": ("Row 1: ssk, k2\nRow 2: p4", "count", 1),
    "row after the last stitch": ("Row 1: bo4\nRow 2: yo", "count", 1),
    "repeat does not fit": ("Row 1: *k2, p* to end", "count", 1),
    "repeat misses its last": ("Row 1: *k2* to last 1, k2", "count", 1),
    "last is already passed": ("Row 1: k2, p to last 3, k2", "count", 1),
    "repeat uses nothing": ("Row 1: *yo* to end", "count", 1),
    "wrong stated count": ("Row 1: kfb, k3 [4 sts]", "count", 1),
    "wrong stated zero": ("Row 1: k4 [0 sts]", "count", 1),
    "range stops fitting": ("Rows 1-3: k2tog to end", "count", 1),
    "repeated row stops fitting": ("Row 1: kfb, k3\nRepeat row 1 1 time", "count", 1),
    "unknown stitch": ("Row 1: k2,\tmb, k", "name", 12),
    "zero stitches": ("Row 1: k4, k0", "name", 12),
    "number on a yarn over": ("Row 1: yo2, k4", "name", 8),
    "unknown motif": ("Row 1: k, @leaf", "name", 11),
    "motif uses itself": ("Motif a: k, @a", "name", 13),
    "skipped row": ("Row 1: k4\nRow 3: k4", "order", 1),
    "row number taken by a repeat": ("Row 1: k4\nRepeat row 1 2 times\nRow 2: k4", "order", 1),
    "repeat of a missing row": ("Row 1: k4\nRepeat rows 1-2 2 times", "order", 1),
    "second cast-on": (" Cast on 4", "order", 2),
    "second motif": ("Motif a: k\nMotif A: p", "order", 1),
    "late detail": ("Title: Hat", "order", 1),
    "unknown statement": ("Knit 4", "syntax", 1),
    "missing colon": ("Row 1 k4", "syntax", 7),
    "missing comma": ("Row 1: k2 p2", "syntax", 11),
    "trailing comma": ("Row 1: k4,   // more", "syntax", 11),
    "unclosed group": ("Row 1: (k2, p2", "syntax", 15),
    "no multiplier": ("Row 1: (k2), p2", "syntax", 12),
    "empty group": ("Row 1: k4, () x2", "syntax", 13),
    "stars in a group": ("Row 1: (*k* to end) x1", "syntax", 9),
    "fill in a motif": ("Motif a: k to end", "syntax", 12),
    "fill with a number": ("Row 1: k2 to end", "syntax", 11),
    "text after the count": ("Row 1: k4 [4 sts], p", "syntax", 18),
}


@pytest.mark.parametrize("case", MISTAKES)
def test_a_mistake_is_pointed_at(purl, case):
    text, kind, column = MISTAKES[case]
    assert mistake(purl, f"Cast on 4\n{text}\n") == (kind, 2 + text.count("\n"), column)


def test_the_cast_on_comes_first_and_is_needed(purl):
    assert mistake(purl, "\nRow 1: k\nCast on 1") == ("order", 2, 1)
    assert mistake(purl, "\nTitle: Hat\n") == mistake(purl, "") == ("order", 1, 1)


def test_the_first_faulty_line_is_reported_in_a_value_error(purl):
    with pytest.raises(ValueError, match=r"^line 4, column 1: "):
        purl.parse("Cast on 4\n\n// Rib\nRow 1: k3\nRow 2: ((\n")


def test_motifs_nest_and_repeat(purl):
    text = "Motif Eye2: yo, ssk\nCast on 9\nMotif lace: k, @EYE2\nRow 1: (@lace) x1, *@lace* to end"
    assert purl.parse(text).rows[0].stitches == ["k", "yo", "ssk"] * 3


def test_a_range_is_worked_afresh_and_only_its_last_count_is_stated(purl):
    pattern = purl.parse("Cast on 2\nRows 1-3: kfb, k to end [5 sts]\nRow 4: p5")
    assert [(row.number, row.count) for row in pattern.rows] == [(1, 3), (2, 4), (3, 5), (4, 5)]


def test_ranges_run_upwards(purl):
    assert mistake(purl, "Cast on 2\nRows 1-1: k2")[1] == 2
    assert mistake(purl, "Cast on 2\nRows 1-2: k2\nRepeat rows 2-1 2 times")[1] == 3


def test_repeats_are_worked_afresh_without_their_stated_counts(purl):
    text = "Cast on 2\nRow 1: kfb, k to end [3 sts]\nRow 2: p to end\nRepeat rows 1-2 2 times\nRow 7: bo5"
    assert counts(purl.parse(text)) == [3, 3, 4, 4, 5, 5, 0]


def test_a_repeated_row_can_be_repeated(purl):
    text = "Cast on 1\nRow 1: kfb to end\nRepeat row 1 1 time\nREPEAT ROW 2 1 times"
    assert counts(purl.parse(text)) == [2, 4, 8]


def test_sides_alternate_unless_in_the_round(purl):
    flat, tube = (
        purl.parse(f"Cast on 2{how}\nRow 1: k2\nRepeat row 1 2 times") for how in ("", " in the round")
    )
    assert (flat.in_the_round, [row.side for row in flat.rows]) == (False, ["RS", "WS", "RS"])
    assert (tube.in_the_round, [row.side for row in tube.rows]) == (True, ["RS"] * 3)


def test_details_are_kept_as_written(purl):
    pattern = purl.parse("TITLE:  Zoë's  Hat: No. 2 \nYarn: https://example.com/wool\nCast on 1")
    assert pattern.details == {"title": "Zoë's  Hat: No. 2", "yarn": "https://example.com/wool"}


def test_a_detail_comes_once_and_is_not_empty(purl):
    assert mistake(purl, "Yarn: a\nyarn: b\nCast on 1") == ("order", 2, 1)
    assert mistake(purl, "Yarn:\nCast on 1") == ("syntax", 1, 6)


def test_a_file_from_notepad_reads_the_same(purl):
    pattern = purl.parse("\ufeffTitle: Hat\r\n\r\n// Brim\r\n\tCast on 2 // loosely\r\n  Row 1: k2//, p\r\n")
    assert (pattern.details, counts(pattern)) == ({"title": "Hat"}, [2])
    assert mistake(purl, "\ufeffCast on\r\n") == ("syntax", 1, 8)


def test_limits_are_exact(purl):
    assert counts(purl.parse("Cast on 2000\nRow 1: k to end")) == [2000]
    assert mistake(purl, "Cast on 2001") == ("limit", 1, 1)
    assert mistake(purl, "Cast on 2000\nRow 1: yo, k to end") == ("limit", 2, 1)
    assert len(purl.parse("Cast on 1\nRows 1-5000: k").rows) == 5000
    assert mistake(purl, "Cast on 1\nRows 1-5000: k\nRow 5001: k") == ("limit", 3, 1)


HUGE = {
    "group": ("Row 1: k, ((yo) x999999) x999999", ["limit"]),
    "number": ("Row 1: k999999999999", ["limit", "count"]),
    "range": ("Rows 1-999999999999: k", ["limit"]),
    "repeat": ("Row 1: k\nRepeat row 1 999999999999 times", ["limit"]),
}
IN_LITTLE_MEMORY = """
import resource, sys, purl
if sys.platform == "linux":
    resource.setrlimit(resource.RLIMIT_AS, (2**29, 2**29))
try:
    purl.parse(sys.argv[1])
except purl.PatternError as error:
    print(error.kind)
"""


@pytest.mark.parametrize("case", HUGE)
def test_huge_numbers_are_answered_cheaply(case):
    text, kinds = HUGE[case]
    command = [sys.executable, "-c", IN_LITTLE_MEMORY, f"Cast on 1\n{text}"]
    assert subprocess.run(command, capture_output=True, text=True, timeout=20).stdout.strip() in kinds


def test_a_chart_shows_the_right_side(purl):
    text = "Cast on 12\nRow 1: k, p, sl, yo, kfb, k2tog, ssk, cdd, bo\nRow 2: k2, p4, yo, k2tog, sl"
    assert purl.chart(purl.parse(text)) == "2 --....o/v\n1 x^\\/Yov-.\n"
    assert purl.chart(purl.parse("Cast on 1")) == ""


def test_a_chart_aligns_numbers_and_never_turns_in_the_round(purl):
    lines = purl.chart(purl.parse("Cast on 3 in the round\nRows 1-10: k2, p")).splitlines()
    assert lines == [f"{number:2} -.." for number in range(10, 0, -1)]


def test_tidy_writes_every_row_plainly(purl):
    text = "needles: 4 mm\ntitle: Cuff\nMotif d: ssk\ncast on 8 IN THE ROUND // snug\n"
    text += "row 1: k, (K) x2, @d, @d, p\nRows 2-3: sl, yo, yo, bo2, k to end"
    expected = (
        "Title: Cuff\nNeedles: 4 mm\nCast on 8 in the round\nRow 1: k3, ssk, ssk, p1 [6 sts]\n"
        "Row 2: sl1, yo, yo, bo2, k3 [6 sts]\nRow 3: sl1, yo, yo, bo2, k3 [6 sts]\n"
    )
    assert purl.tidy(text) == purl.tidy(expected) == expected


def test_tidy_raises_what_parse_raises(purl):
    with pytest.raises(purl.PatternError, match=r"^line 2, column 8: "):
        purl.tidy("Cast on 1\nRow 1: q")
