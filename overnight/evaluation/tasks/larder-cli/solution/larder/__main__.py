"""The command line and the data file, which is a list of states, newest last."""

import argparse
import json
import os
import sys
from copy import deepcopy
from dataclasses import asdict
from datetime import date
from pathlib import Path

from . import values
from .stock import Item, Stock
from .values import Refused


def at_least(least):
    def number(text):
        if int(text) < least:
            raise ValueError(text)
        return int(text)

    return number


def minimum(text):
    return None if text == "none" else values.amount(text)


def arguments():
    parser = argparse.ArgumentParser(prog="larder")
    commands = parser.add_subparsers(dest="command", required=True)
    names = ("add", "list", "show", "use", "expiring", "toss", "keep", "shop", "cook", "undo")
    sub = {name: commands.add_parser(name) for name in names}
    for name in ("add", "show", "use", "keep"):
        sub[name].add_argument("name", type=values.name)
    for name in ("add", "use"):
        sub[name].add_argument("amount", type=values.amount)
    sub["add"].add_argument("--expires", type=values.day)
    sub["keep"].add_argument("amount", type=minimum)
    sub["expiring"].add_argument("--days", type=at_least(0), default=3)
    sub["cook"].add_argument("file")
    sub["cook"].add_argument("--times", type=at_least(1), default=1)
    return vars(parser.parse_args())


def run(command, **options):
    path = Path(os.environ.get("LARDER_FILE", "larder.json"))
    today = values.day(os.environ.get("LARDER_TODAY") or date.today().isoformat())
    try:
        states = json.loads(path.read_bytes())["states"] if path.exists() else [{}]
        items = {name: Item(**item) for name, item in deepcopy(states[-1]).items()}
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        raise Refused(f"{path} is not a larder file") from None
    if command == "undo":
        if len(states) == 1:
            raise Refused("nothing to undo")
        save(path, states[:-1])
        return []
    lines = getattr(Stock(items, today), command)(**options)
    state = {name: asdict(item) for name, item in items.items() if item.batches or item.minimum}
    if state != states[-1]:
        save(path, [*states[-20:], state])
    return lines


def save(path, states):
    draft = path.with_name(path.name + ".new")
    draft.write_text(json.dumps({"states": states}))
    draft.replace(path)


try:
    for line in run(**arguments()):
        print(line)
except (Refused, ValueError, OSError) as error:
    print(f"larder: {error}", file=sys.stderr)
    sys.exit(1 if isinstance(error, Refused) else 2)
