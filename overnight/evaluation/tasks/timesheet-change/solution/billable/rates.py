"""Reading the rates file."""

import configparser
import re
from dataclasses import dataclass
from datetime import date
from decimal import Decimal

from .errors import Mistake


@dataclass
class Terms:
    name: str
    rates: dict[date, Decimal]
    block: int
    tax: str | None

    def rate_on(self, day):
        return self.rates[max(start for start in self.rates if start <= day)]


def terms_for(path, client):
    parser = configparser.ConfigParser(interpolation=None)
    try:
        with open(path, encoding="utf-8-sig") as file:
            parser.read_file(file)
        sections = {name.lower(): parser[name] for name in parser.sections()}
        if "rate" not in sections.get(client, ()):
            raise ValueError(f"no rate for {client}")
        return _terms(sections[client], client)
    except (OSError, ValueError, configparser.Error) as error:
        raise Mistake(f"{path}: {error}") from None


def _terms(section, client):
    rates = {date.min: _money(section["rate"])}
    for key, value in section.items():
        if key.startswith("rate from "):
            rates[date.fromisoformat(key.split()[-1])] = _money(value)
    block, tax = section.getint("block", 1), section.get("tax")
    if block < 1:
        raise ValueError(f"not a block: {block}")
    if tax is not None and not re.fullmatch(r"\d+(\.\d+)?", tax):
        raise ValueError(f"not a percentage: {tax}")
    return Terms(section.get("name", client), rates, block, tax)


def _money(text):
    if not re.fullmatch(r"\d+(\.\d\d?)?", text):
        raise ValueError(f"not a rate: {text}")
    return Decimal(text)
