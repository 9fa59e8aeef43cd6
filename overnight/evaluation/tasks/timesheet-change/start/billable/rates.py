"""Reading the rates file."""

import configparser
import re
from dataclasses import dataclass

from .errors import Mistake


@dataclass
class Terms:
    name: str
    rate: float


def terms_for(path, client):
    parser = configparser.ConfigParser(interpolation=None)
    try:
        with open(path, encoding="utf-8-sig") as file:
            parser.read_file(file)
        if not parser.has_option(client, "rate"):
            raise ValueError(f"no rate for {client}")
        section = parser[client]
        return Terms(section.get("name", client), _money(section["rate"]))
    except (OSError, ValueError, configparser.Error) as error:
        raise Mistake(f"{path}: {error}") from None


def _money(text):
    if not re.fullmatch(r"\d+(\.\d\d?)?", text):
        raise ValueError(f"not a rate: {text}")
    return float(text)
