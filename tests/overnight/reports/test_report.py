"""The calculations behind the views."""

from harness.trace import Event
from overnight.format import counted, dollars, duration
from overnight.reports.page import graph_layout, without_generated_text
from overnight.reports.report import percentiles, phase_spans
from repository.features import Feature


def test_percentiles_are_values_that_occurred():
    found = percentiles([4, 1, 100, 2])
    assert (found.p50, found.p95) == (2, 100)


def test_a_phase_lasts_until_the_next_one_begins():
    def event(kind, at, **fields):
        return Event(kind=kind, span="a", session="s", feature="F001", at=at, **fields)

    events = [
        event("start", 0),
        event("phase", 2, phase="Plan"),
        event("reply", 3, phase="Plan", seconds=1, cost_usd=0.5),
        event("gate", 6, seconds=4),
    ]
    spans = [(span.phase, span.start, span.end, span.cost_usd) for span in phase_spans(events)]
    assert spans == [("Setup", 0, 2, 0), ("Plan", 2, 6, 0.5), ("Gate", 6, 10, 0)]


def test_a_feature_is_drawn_to_the_right_of_its_dependencies():
    graph = {"F003": ["F001", "F002"], "F002": ["F001"], "F001": []}
    features = {id: Feature(id=id, name=id, test_case="It works.", depends_on=graph[id]) for id in graph}
    positions = graph_layout(features)
    assert positions["F001"][0] < positions["F002"][0] < positions["F003"][0]


def test_a_diff_names_generated_files_without_their_text():
    lock, code = "diff --git a/web/yarn.lock b/web/yarn.lock", "diff --git a/a.py b/a.py\n+print()"
    assert without_generated_text(f"{lock}\n+pinned\n{code}") == f"{lock}\n{code}"


def test_numbers_are_formatted_for_people():
    assert [dollars(usd) for usd in (0, 0.001, 1234.5)] == ["$0.00", "$0.0010", "$1,234.50"]
    assert [duration(seconds) for seconds in (59, 59.6, 3660)] == ["59s", "1m 00s", "1h 01m"]
    assert [counted(number, "test") for number in (0, 1, 1000)] == ["0 tests", "1 test", "1,000 tests"]
