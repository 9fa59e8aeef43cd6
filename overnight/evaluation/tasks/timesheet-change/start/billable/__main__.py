"""The command line."""

import argparse
import re
import sys

from . import invoice, rates, render, timesheet
from .errors import Mistake


def month(text):
    if not re.fullmatch(r"\d{4}-(0[1-9]|1[0-2])", text):
        raise ValueError(text)
    return text


def show_hours(args):
    print(render.hours(timesheet.in_month(timesheet.read(args.timesheet), args.month)))


def show_invoice(args):
    entries = timesheet.in_month(timesheet.read(args.timesheet), args.month)
    terms = rates.terms_for(args.rates, args.client)
    entries = [entry for entry in entries if entry.client == args.client]
    if not entries:
        sys.exit(f"nothing to invoice for {args.client} in {args.month}")
    print(render.invoice(invoice.build(entries, terms, args.month)))


def main():
    parser = argparse.ArgumentParser(prog="billable")
    commands = parser.add_subparsers(required=True)
    hours = commands.add_parser("hours", help="time spent on each project")
    hours.set_defaults(run=show_hours)
    hours.add_argument("timesheet")
    hours.add_argument("--month", type=month)
    bill = commands.add_parser("invoice", help="one client's invoice for a month")
    bill.set_defaults(run=show_invoice)
    bill.add_argument("timesheet")
    bill.add_argument("--rates", required=True)
    bill.add_argument("--client", required=True)
    bill.add_argument("--month", type=month, required=True)
    args = parser.parse_args()
    try:
        args.run(args)
    except Mistake as mistake:
        print(mistake, file=sys.stderr)
        sys.exit(2)


if __name__ == "__main__":
    main()
