"""One feature in full: its story, its checks' text, and its sessions step by step."""

from harness.trace import Event
from overnight.reports.needs import Need, needs
from overnight.reports.report_data import ReportData
from overnight.reports.story import Story, stories


class Detail(Story):
    needs: list[Need]
    sources: dict[str, str]
    """The text of each check."""
    trace: list[Event] | None
    """Of all its sessions that this clone ran, if it was asked for."""
    problems: list[str]


def detail(data: ReportData, id: str, *, traced: bool) -> Detail:
    [story] = stories(data, [data.tip.feature(id)])
    return Detail(
        **dict(story),
        needs=[need for need in needs(data, None) if need.id == story.id],
        sources={path: data.tip.text(path) for path in story.checks},
        trace=_events(data, story) if traced else None,
        problems=data.problems,
    )


def _events(data: ReportData, story: Story) -> list[Event]:
    sessions = sorted({*story.sessions, *data.uncommitted})
    return [event for session in sessions for event in data.events(session) if event.feature == story.id]
