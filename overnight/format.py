"""Figures as people read them."""

from datetime import datetime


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
