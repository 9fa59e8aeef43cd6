"""What the commands print."""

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
    return "\n".join([f"Invoice for {bill.name}, {bill.month}", "", *rows, "", _row("Total", bill.total)])


def _row(description, amount, time="", rate=""):
    return f"{description:<30} {time:>7} {rate:>8} {amount:>10.2f}"
