"""One feature in full: its story, its checks' text, and its sessions step by step."""

from harness.trace import Event
from overnight.reports.ledger import Ledger
from overnight.reports.needs import Need, needs
from overnight.reports.story import Story, stories


class Detail(Story):
    needs: list[Need]
    sources: dict[str, str]
    """The text of each check."""
    trace: list[Event] | None
    """Of all its sessions that this clone ran, if it was asked for."""
    problems: list[str]


def detail(ledger: Ledger, id: str, *, traced: bool) -> Detail:
    [story] = stories(ledger, [ledger.tip.feature(id)])
    return Detail(
        **dict(story),
        needs=[need for need in needs(ledger, None) if need.id == story.id],
        sources={path: ledger.tip.text(path) for path in story.checks},
        trace=_events(ledger, story) if traced else None,
        problems=ledger.problems,
    )


def _events(ledger: Ledger, story: Story) -> list[Event]:
    sessions = sorted({*story.sessions, *ledger.uncommitted})
    return [event for session in sessions for event in ledger.events(session) if event.feature == story.id]
