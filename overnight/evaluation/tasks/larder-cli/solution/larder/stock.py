"""The stock, and the commands that read and change it."""

from dataclasses import dataclass, field
from datetime import date
from pathlib import Path

from . import values
from .values import Refused, shown

UNDATED = "undated"  # sorts after every date


@dataclass
class Item:
    unit: str
    minimum: int = 0
    batches: dict[str, int] = field(default_factory=dict)


class Stock:
    def __init__(self, items: dict[str, Item], today: str):
        self.items, self.today = items, today

    def add(self, name, amount, expires):
        size, unit = amount
        batches = self._item(name, unit).batches
        day = expires or UNDATED
        batches[day] = batches.get(day, 0) + size
        return [self._total(name)]

    def list(self):
        return [self._total(name) for name, item in sorted(self.items.items()) if item.batches]

    def show(self, name):
        item = self.items.get(name)
        if not item or not item.batches:
            raise Refused(f"no {name} in stock")
        return [f"{shown(size, item.unit)} {day}" for day, size in sorted(item.batches.items())]

    def use(self, name, amount):
        if not self._take(name, *amount):
            raise Refused(f"not enough {name}")
        return [self._total(name)]

    def expiring(self, days):
        due = sorted(
            (day, name, shown(size, item.unit))
            for name, item in self.items.items()
            for day, size in item.batches.items()
            if day != UNDATED and (date.fromisoformat(day) - date.fromisoformat(self.today)).days <= days
        )
        return [" ".join(batch) + (" (expired)" if batch[0] < self.today else "") for batch in due]

    def toss(self):
        lines = []
        for name, item in sorted(self.items.items()):
            fresh = self._fresh(item)
            if lost := sum(item.batches.values()) - sum(fresh.values()):
                lines.append(f"{name}: {shown(lost, item.unit)}")
            item.batches = fresh
        return lines

    def keep(self, name, amount):
        if amount:
            size, unit = amount
            self._item(name, unit).minimum = size
        elif name in self.items:
            self.items[name].minimum = 0
        return []

    def shop(self):
        return [
            f"{name}: {shown(short, item.unit)}"
            for name, item in sorted(self.items.items())
            if (short := item.minimum - sum(self._fresh(item).values())) > 0
        ]

    def cook(self, file, times):
        short = {name for name, (size, unit) in _recipe(file) if not self._take(name, size * times, unit)}
        if short:
            raise Refused(f"not enough {', '.join(sorted(short))}")
        return []

    def _item(self, name, unit):
        item = self.items.setdefault(name, Item(unit))
        if item.unit != unit:
            raise Refused(f"{name} is measured in {item.unit or 'pieces'}")
        return item

    def _fresh(self, item):
        return {day: size for day, size in sorted(item.batches.items()) if day >= self.today}

    def _take(self, name, size, unit):
        """Take what there is, and say whether it was enough."""
        item = self._item(name, unit)
        for day, held in self._fresh(item).items():
            if held > size:
                item.batches[day] -= size
                return True
            size -= item.batches.pop(day)
        return size == 0

    def _total(self, name):
        item = self.items[name]
        return f"{name}: {shown(sum(item.batches.values()), item.unit) if item.batches else 'none'}"


def _recipe(file):
    ingredients = []
    for number, line in enumerate(Path(file).read_text("utf-8-sig").split("\n"), 1):
        if line.strip() and not line.startswith("#"):
            amount, _, name = line.strip().partition(" ")
            try:
                ingredients.append((values.name(name), values.amount(amount)))
            except ValueError as error:
                raise ValueError(f"line {number}: {error}") from None
    return ingredients
