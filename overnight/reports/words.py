"""Figures as people read them."""

from datetime import datetime

from gate.proofs import Check

NEEDS = {
    "run": "The last run stopped",
    "question": "Question",
    "approval": "Approval",
    "blocked": "Blocked",
    "amendment": "Amended check",
}


MEASURES = {"cost_usd": "cost", "seconds": "time", "steps": "steps"}


def dollars(usd: float) -> str:
    return f"${usd:.4f}" if 0 < usd < 0.005 else f"${usd:,.2f}"


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60}h {minutes % 60:02}m"
    return f"{minutes}m {rest:02}s" if minutes else f"{rest}s"


def clock(at: datetime) -> str:
    """In local time."""
    return f"{at.astimezone():%a %-d %b %H:%M}"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def taken(usd: float, seconds: float, steps: int) -> str:
    return f"{dollars(usd)}, {duration(seconds)}, {counted(steps, 'step')}"


def sighting(check: Check) -> str:
    if not check.seen_to_fail:
        return "Added beside a check that was seen to fail."
    failed = check.seen_to_fail.failed
    how = f"{counted(len(failed), 'test')} failed" if failed else "it could not be loaded"
    return f"Seen to fail on {check.seen_to_fail.on}: {how}."


def percent(share: float | None) -> str:
    return "–" if share is None else f"{share:.0%}"


def amount(measure: str, value: float) -> str:
    return (
        dollars(value)
        if measure == "cost_usd"
        else duration(value)
        if measure == "seconds"
        else f"{value:,.0f}"
    )
