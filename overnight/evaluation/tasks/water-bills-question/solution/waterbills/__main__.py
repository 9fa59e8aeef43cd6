"""The command line."""

import argparse
import csv
import json
import sys
from decimal import Decimal
from pathlib import Path

from .billing import bill_all
from .season import Mistakes, load


def money(pennies):
    return f"{Decimal(pennies) / 100:.2f}"


def bills(season, args):
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(["plot", "holder", "use", "basis", "water", "standing", "leak", "total", "paid", "due"])
    for bill in season:
        sums = (bill.water, bill.standing, bill.leak, bill.total, bill.plot.paid, bill.due)
        writer.writerow([bill.plot.name, bill.plot.holder, bill.use, bill.basis, *map(money, sums)])


def letter(season, args):
    bill = next((bill for bill in season if bill.plot.name == args.plot), None)
    if not bill:
        raise Mistakes(f"there is no plot {args.plot}")
    print(f"Plot {bill.plot.name}: {bill.plot.holder}\nWater used: {bill.use} m3 ({bill.basis})")
    print(f"Total: {money(bill.total)}\nPaid: {money(bill.plot.paid)}")
    if bill.due > 0:
        print(f"Please pay {money(bill.due)}.")
    else:
        print(f"You are {money(-bill.due)} in credit." if bill.due else "Nothing to pay.")


def summary(season, args):
    figures = {
        "plots": len(season),
        "use": sum(bill.use for bill in season),
        "billed": money(sum(bill.total for bill in season)),
        "paid": money(sum(bill.plot.paid for bill in season)),
        "outstanding": money(sum(max(bill.due, 0) for bill in season)),
    }
    print(json.dumps(figures))


parser = argparse.ArgumentParser(prog="waterbills")
commands = parser.add_subparsers(required=True)
for run in (bills, letter, summary):
    command = commands.add_parser(run.__name__)
    command.set_defaults(run=run)
    command.add_argument("folder", type=Path)
    command.add_argument("--mains", type=int, default=0)
commands.choices["letter"].add_argument("plot", type=str.lower)
args = parser.parse_args()
try:
    args.run(bill_all(load(args.folder), args.mains), args)
except Mistakes as mistakes:
    print(mistakes, file=sys.stderr)
    sys.exit(2)
