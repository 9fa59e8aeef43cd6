"""Working out an invoice."""

from collections import Counter
from dataclasses import dataclass
from decimal import ROUND_HALF_UP, Decimal

from .rates import Terms
from .timesheet import Entry


def to_cents(amount):
    return amount.quantize(Decimal("0.01"), ROUND_HALF_UP)


@dataclass
class Line:
    project: str
    minutes: int
    rate: Decimal

    @property
    def amount(self):
        return to_cents(self.minutes * self.rate / 60)


@dataclass
class Invoice:
    terms: Terms
    month: str
    lines: list[Line]
    expenses: list[Entry]

    @property
    def subtotal(self):
        return sum(line.amount for line in self.lines) + sum(entry.expense for entry in self.expenses)

    @property
    def tax(self):
        return to_cents(sum(line.amount for line in self.lines) * Decimal(self.terms.tax or 0) / 100)

    @property
    def total(self):
        return self.subtotal + self.tax


def build(entries, terms, month):
    minutes = Counter()
    for entry in entries:
        if not entry.expense:
            minutes[entry.project, terms.rate_on(entry.day)] += entry.minutes + -entry.minutes % terms.block
    lines = [Line(project, total, rate) for (project, rate), total in sorted(minutes.items())]
    expenses = sorted((entry for entry in entries if entry.expense), key=lambda entry: entry.day)
    return Invoice(terms, month, lines, expenses)
