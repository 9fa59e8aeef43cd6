"""What the commands print."""

import json
from collections import Counter


def clock(minutes):
    return f"{minutes // 60}:{minutes % 60:02}"


def hours(entries):
    minutes = Counter()
    for entry in entries:
        minutes[f"{entry.client}/{entry.project}"] += entry.minutes
    rows = [*sorted(minutes.items()), ("Total", minutes.total())]
    return "\n".join(f"{name:<30} {clock(total):>7}" for name, total in rows)


def invoice(bill):
    rows = [_row(line.project, line.amount, clock(line.minutes), f"{line.rate:.2f}") for line in bill.lines]
    rows += [_row(entry.note, entry.expense) for entry in bill.expenses]
    sums = (
        [_row("Subtotal", bill.subtotal), _row(f"Tax {bill.terms.tax}%", bill.tax)] if bill.terms.tax else []
    )
    heading = f"Invoice for {bill.terms.name}, {bill.month}"
    return "\n".join([heading, "", *rows, "", *sums, _row("Total", bill.total)])


def invoice_json(bill, client):
    document = {
        "client": client,
        "month": bill.month,
        "time": [vars(line) | {"amount": line.amount} for line in bill.lines],
        "expenses": [{"date": str(e.day), "note": e.note, "amount": e.expense} for e in bill.expenses],
        "subtotal": bill.subtotal,
        "tax": bill.tax,
        "total": bill.total,
    }
    return json.dumps(document, default=lambda money: f"{money:.2f}")


def _row(description, amount, time="", rate=""):
    return f"{description:<30} {time:>7} {rate:>8} {amount:>10.2f}"
