"""Reading the season's files. Money is in pennies."""

import csv
import re
from dataclasses import dataclass, field
from datetime import date
from decimal import Decimal
from pathlib import Path

METER = "0*[0-9]{1,4}"
PLOTS = {
    "plot": "[0-9]+[a-z]?",
    "holder": ".+",
    "area": "0*[1-9][0-9]*",
    "opening": METER,
    "last_use": "[0-9]*",
    "concession": "yes|no|",
}
READINGS = {"plot": ".+", "date": "[0-9]{4}-[0-9]{2}-[0-9]{2}", "reading": METER}
PAYMENTS = {"plot": ".+", "amount": r"(?=.*[1-9])[0-9]+(\.[0-9]{1,2})?"}


class Mistakes(Exception):
    """The text has a line for each."""


@dataclass
class Plot:
    name: str
    holder: str
    area: int
    opening: int
    last_use: int
    concession: bool
    readings: dict[date, int] = field(default_factory=dict)
    paid: int = 0


def load(folder: Path) -> list[Plot]:
    """The plots, in the order of the bills."""
    season = Season(folder)
    season.read("plots.csv", PLOTS, season.add_plot)
    season.read("readings.csv", READINGS, season.add_reading)
    if (folder / "payments.csv").exists():
        season.read("payments.csv", PAYMENTS, season.add_payment)
    if season.mistakes:
        raise Mistakes("\n".join(season.mistakes))
    return sorted(season.plots.values(), key=lambda plot: (int(re.match("[0-9]+", plot.name)[0]), plot.name))


class Season:
    def __init__(self, folder):
        self.folder, self.plots, self.listed, self.mistakes = folder, {}, set(), []

    def read(self, name, columns, add):
        try:
            with (self.folder / name).open(encoding="utf-8-sig", newline="") as file:
                reader = csv.reader(file, skipinitialspace=True)
                rows = [(reader.line_num, [c.strip() for c in row]) for row in reader if "".join(row).strip()]
            header = [cell.lower() for cell in rows.pop(0)[1]] if rows else []
            if missing := [column for column in columns if column not in header]:
                raise ValueError(f"no column {', '.join(missing)}")
        except (OSError, ValueError) as error:
            self.mistakes.append(f"{name}: {error}")
            return
        for number, row in rows:
            cells = dict.fromkeys(columns, "") | dict(zip(header, row, strict=False))
            try:
                self.check(cells, columns)
                add(cells["plot"].lower(), cells)
            except ValueError as error:
                self.mistakes.append(f"{name}:{number}: {error}")

    def check(self, cells, columns):
        name = cells["plot"].lower()
        if columns is PLOTS:
            if name in self.listed:
                raise ValueError(f"plot {name} is listed twice")
            self.listed.add(name)
        elif name not in self.listed:
            raise ValueError(f"plot {name} isn't listed")
        if bad := [
            column for column, form in columns.items() if not re.fullmatch(form, cells[column].lower())
        ]:
            raise ValueError(f"check the {', '.join(bad)}")

    def add_plot(self, name, cells):
        numbers = (int(cells[column] or 0) for column in ("area", "opening", "last_use"))
        self.plots[name] = Plot(name, cells["holder"], *numbers, cells["concession"].lower() == "yes")

    def add_reading(self, name, cells):
        day = date.fromisoformat(cells["date"])
        if name in self.plots:
            self.plots[name].readings[day] = int(cells["reading"])

    def add_payment(self, name, cells):
        if name in self.plots:
            self.plots[name].paid += int(Decimal(cells["amount"]) * 100)
