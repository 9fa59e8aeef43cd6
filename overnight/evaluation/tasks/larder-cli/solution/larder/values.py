"""Names, dates and amounts, as typed and as printed."""

import re
from datetime import date
from fractions import Fraction

UNITS = {"": ("", 1), "g": ("g", 1), "kg": ("g", 1000), "ml": ("ml", 1), "l": ("ml", 1000)}


class Refused(Exception):
    """A well-formed request that can't be met."""


def name(text: str) -> str:
    if not text.strip():
        raise ValueError("the name is empty")
    return " ".join(text.lower().split())


def day(text: str) -> str:
    if date.fromisoformat(text).isoformat() != text:
        raise ValueError(f"not a YYYY-MM-DD date: {text}")
    return text


def amount(text: str) -> tuple[int, str]:
    """The size in the smallest unit, and that unit."""
    if match := re.fullmatch(r"([0-9]+(?:\.[0-9]+)?)(k?g|m?l|)", text.lower()):
        unit, scale = UNITS[match[2]]
        size = Fraction(match[1]) * scale
        if size > 0 and size.denominator == 1:
            return int(size), unit
    raise ValueError(f"not an amount: {text}")


def shown(size: int, unit: str) -> str:
    if not unit or size < 1000:
        return f"{size}{unit}"
    number = f"{size // 1000}.{size % 1000:03}".rstrip("0").rstrip(".")
    return number + {"g": "kg", "ml": "l"}[unit]
