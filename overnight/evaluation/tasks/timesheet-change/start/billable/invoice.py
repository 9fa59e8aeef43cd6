"""Working out an invoice."""

from collections import Counter
from dataclasses import dataclass


@dataclass
class Line:
    project: str
    minutes: int
    rate: float

    @property
    def amount(self):
        return round(self.minutes / 60 * self.rate, 2)


@dataclass
class Invoice:
    name: str
    month: str
    lines: list[Line]

    @property
    def total(self):
        return sum(line.amount for line in self.lines)


def build(entries, terms, month):
    minutes = Counter()
    for entry in entries:
        minutes[entry.project] += entry.minutes
    return Invoice(
        terms.name, month, [Line(project, minutes[project], terms.rate) for project in sorted(minutes)]
    )
