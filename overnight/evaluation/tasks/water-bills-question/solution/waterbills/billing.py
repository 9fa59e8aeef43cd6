"""The society's rules. Money is in pennies."""

from dataclasses import dataclass
from fractions import Fraction
from math import ceil

from .season import Plot


@dataclass
class Bill:
    plot: Plot
    leak: int = 0

    @property
    def basis(self):
        return "read" if self.plot.readings else "estimated"

    @property
    def use(self):
        plot = self.plot
        if plot.readings:
            return (plot.readings[max(plot.readings)] - plot.opening) % 10_000
        return ceil(max(plot.last_use, Fraction(plot.area, 40)) * Fraction(115, 100) + 2)

    @property
    def water(self):
        price = 120 * min(self.use, 10) + 185 * min(max(self.use - 10, 0), 20) + 260 * max(self.use - 30, 0)
        return price * 3 // 4 if self.plot.concession else price

    @property
    def standing(self):
        return 0 if self.plot.concession else 400 + 150 * ceil(self.plot.area / 100)

    @property
    def total(self):
        return self.water + self.standing + self.leak

    @property
    def due(self):
        return self.total - self.plot.paid


def bill_all(plots: list[Plot], mains: int) -> list[Bill]:
    bills = [Bill(plot) for plot in plots]
    cost = 120 * max(0, mains - sum(bill.use for bill in bills))
    area = sum(plot.area for plot in plots)
    for bill in bills:
        bill.leak = cost * bill.plot.area // area
    left_over = cost - sum(bill.leak for bill in bills)
    for bill in sorted(bills, key=lambda bill: -bill.plot.area)[:left_over]:
        bill.leak += 1
    return bills
