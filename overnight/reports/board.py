"""What is going on, folded from trace events. A run, `watch` and `status` all show this."""

import time

from pydantic import BaseModel

from harness.trace import Event
from repository.text import line


class Activity(BaseModel):
    session: str
    id: str
    name: str = ""
    phase: str = "Setup"
    effort: str = ""
    step: int = 0
    cost_usd: float = 0.0
    started: float
    doing: str = ""


class Board:
    def __init__(self) -> None:
        self.sessions: dict[str, Activity] = {}
        self.started = time.time()
        self.cost_usd = 0.0
        self.passing = self.total = 0

    def take(self, event: Event) -> str | None:
        """Returns a line of news, if the event is worth one."""
        self.cost_usd += event.cost_usd
        if event.kind == "end":
            self.sessions.pop(event.session, None)
            return None
        if event.kind == "start" or (event.kind == "phase" and event.session not in self.sessions):
            name = line(event.text[:400]) if event.kind == "start" else ""
            self.sessions[event.session] = Activity(
                session=event.session, id=event.feature, name=name, started=event.at
            )
        if activity := self.sessions.get(event.session):
            _update(activity, event)
        if event.kind == "phase":
            return line(f"{event.feature} {event.phase} ({event.effort})")
        if event.kind in ("gate", "wait"):
            return line(f"{event.feature} {event.text[:1000]}")
        return None


def _update(activity: Activity, event: Event) -> None:
    activity.cost_usd += event.cost_usd
    if event.kind in ("phase", "reply"):
        activity.phase, activity.effort, activity.step = event.phase, event.effort, event.step
        activity.doing = ""
    elif event.kind == "tool":
        activity.doing = line(action(event)[:400])
    elif event.kind in ("gate", "wait"):
        activity.doing = line(event.text[:400])


def action(event: Event) -> str:
    """A tool call in a few words, such as `bash pytest -q`."""
    if not event.call:
        return ""
    given = event.call.arguments
    subject = given if isinstance(given, str) else given.get("command") or given.get("path") or ""
    return f"{event.call.name} {subject}".strip()
