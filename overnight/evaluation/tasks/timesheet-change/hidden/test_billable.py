"""Tests named test_still_... pass on the starting files too: they guard what must not change."""

import json
import os
import re
import subprocess
import sys

import pytest

PAYROLL = """
import json, sys, billable.timesheet
entries = billable.timesheet.read(sys.argv[1])
print(json.dumps([[e.day.isoformat(), e.client, e.project, e.minutes, e.note] for e in entries]))
"""


def python(*arguments):
    environment = os.environ | {"PYTHONUTF8": "1"}
    return subprocess.run(
        [sys.executable, *arguments], env=environment, capture_output=True, encoding="utf-8", timeout=20
    )


def output(done):
    assert done.returncode == 0, done.stderr
    return done.stdout


def failure(done):
    assert done.stdout == "" and done.stderr and "Traceback" not in done.stderr
    return done.returncode


def row(description, amount, time="", rate=""):
    return f"{description:<30} {time:>7} {rate:>8} {amount:>10}"


class Studio:
    def __init__(self, folder):
        self.sheet, self.rates = folder / "time.txt", folder / "rates.ini"

    def write(self, *lines):
        """Write the timesheet. A line that starts with two digits and a space gets 2031-03- in front."""
        self.sheet.write_bytes("".join(re.sub(r"^(?=\d\d )", "2031-03-", x) + "\n" for x in lines).encode())

    def hours(self, *more):
        return python("-m", "billable", "hours", self.sheet, *more)

    def invoice(self, terms="rate = 60", *more, section="acme", client="acme"):
        self.rates.write_text(f"[{section}]\n{terms}\n")
        options = ["--rates", self.rates, "--client", client, "--month", "2031-03", *more]
        return python("-m", "billable", "invoice", self.sheet, *options)

    def rows(self, terms="rate = 60"):
        return [line for line in output(self.invoice(terms)).splitlines()[1:] if line]

    def read(self):
        return json.loads(output(python("-c", PAYROLL, self.sheet)))

    def mistakes(self):
        done = self.hours()
        assert failure(done) == 2
        found = re.findall(rf"^{re.escape(str(self.sheet))}:(\d+): (.+)", done.stderr, re.MULTILINE)
        return {int(number): message for number, message in found}


@pytest.fixture
def studio(tmp_path):
    return Studio(tmp_path)


def test_still_prints_the_same_invoice(studio):
    studio.write("04 09:00-10:30 acme/site", "05 9:00-9:45 acme/logo", "06 09:00-10:00 birch/menu")
    assert output(studio.invoice("name = 100% ACME Ltd\nrate = 80")).splitlines() == [
        "Invoice for 100% ACME Ltd, 2031-03",
        "",
        row("logo", "60.00", "0:45", "80.00"),
        row("site", "120.00", "1:30", "80.00"),
        "",
        row("Total", "180.00"),
    ]


def test_still_reads_old_timesheets(studio):
    studio.write(
        "\ufeff# March\r", "\r", "  2031-03-04\t9:00-10:30  acme/site  Café  #2\r", "2031-04-01 9:00-9:05 b/c"
    )
    assert studio.read() == [["2031-03-04", "acme", "site", 90, "Café  #2"], ["2031-04-01", "b", "c", 5, ""]]
    assert output(studio.hours("--month", "2031-04")) == f"{'b/c':<34}0:05\n{'Total':<34}0:05\n"


def test_still_has_the_same_exit_statuses(studio):
    assert failure(studio.hours()) == 2
    studio.write("2031-04-01 09:00-10:00 acme/site")
    assert failure(studio.invoice()) == 1
    studio.write("04 09:00-10:00 acme/site")
    assert failure(studio.invoice(section="birch")) == failure(studio.invoice("rate = lots")) == 2


def test_half_a_cent_rounds_up_once_for_each_line(studio):
    studio.write("04 09:00-09:30 acme/a", "05 09:00-09:15 acme/b", "06 09:00-09:15 acme/b")
    lines = [row(project, "30.03", "0:30", "60.05") for project in "ab"]
    assert studio.rows("rate = 60.05") == [*lines, row("Total", "60.06")]


def test_thirds_of_an_hour_are_exact(studio):
    studio.write("04 09:00-09:50 acme/a", "05 09:00-09:02 acme/b")
    assert studio.rows("rate = 45.15")[:2] == [
        row("a", "37.63", "0:50", "45.15"),
        row("b", "1.51", "0:02", "45.15"),
    ]


def test_work_past_midnight_belongs_to_its_own_date(studio):
    studio.write("31 22:30-01:00 acme/site")
    assert studio.rows()[0] == row("site", "150.00", "2:30", "60.00")
    assert studio.read() == [["2031-03-31", "acme", "site", 150, ""]]


def test_a_range_of_no_length_is_a_mistake(studio):
    studio.write("04 09:00-09:00 acme/site")
    assert list(studio.mistakes()) == [1]


def test_names_match_in_any_case(studio):
    studio.write("04 09:00-10:00 Acme/Site Keep THIS", "05 09:00-10:00 acme/SITE")
    lines = output(studio.invoice(section="ACME", client="aCmE")).splitlines()
    assert lines[:3] == ["Invoice for acme, 2031-03", "", row("site", "120.00", "2:00", "60.00")]
    assert output(studio.hours()).split() == ["acme/site", "2:00", "Total", "2:00"]
    assert studio.read()[0] == ["2031-03-04", "acme", "site", 60, "Keep THIS"]


def test_durations_stand_in_for_ranges(studio):
    studio.write(*(f"04 {time} acme/site" for time in ("2h", "45m", "1h30m", "1.25h", "4.1h", "24h")))
    assert [entry[3] for entry in studio.read()] == [120, 45, 90, 75, 246, 1440]


def test_impossible_durations_are_mistakes(studio):
    studio.write(*(f"04 {time} acme/site" for time in ("1h", "0m", "24h1m", "1.01h", "90", "h", "-1h")))
    assert list(studio.mistakes()) == [2, 3, 4, 5, 6, 7]


def test_all_faulty_lines_are_reported_in_order(studio):
    studio.write(
        "# March", "32 09:00-10:00 a/b", "04 09:00-10:00 a/b", "", "05 09:00-25:00 a/b", "06 09:00-10:00 a"
    )
    assert list(studio.mistakes()) == [2, 5, 6]


def test_an_overlap_is_the_mistake_of_the_line_further_down(studio):
    studio.write(
        "04 10:00-11:00 a/b", "04 11:00-12:00 a/b", "04 09:00-10:01 c/d", "oops", "04 11:10-11:20 a/b"
    )
    mistakes = studio.mistakes()
    assert list(mistakes) == [3, 4, 5]
    assert "overlaps line 1" in mistakes[3] and "overlaps line 2" in mistakes[5]


def test_overlaps_cross_midnight_and_spare_durations(studio):
    studio.write("2031-04-01 00:30-02:00 a/b", "31 00:00-01:00 a/b", "31 24h a/b", "31 23:00-01:00 a/b")
    mistakes = studio.mistakes()
    assert list(mistakes) == [4] and "overlaps line 1" in mistakes[4]


def test_free_work_is_counted_but_not_charged(studio):
    studio.write(
        "04 09:00-10:00 acme/a Fix #free today",
        "05 09:00-10:00 acme/b #freelance",
        "06 9:00-9:30 acme/b x#free",
    )
    assert studio.rows() == [row("b", "90.00", "1:30", "60.00"), row("Total", "90.00")]
    assert output(studio.hours()).split()[-1] == "2:30"
    assert studio.read()[0][4] == "Fix #free today"


def test_a_month_of_free_work_has_nothing_to_invoice(studio):
    studio.write("04 09:00-10:00 acme/site #free")
    assert failure(studio.invoice()) == 1


def test_each_entry_is_billed_at_the_rate_of_its_day(studio):
    studio.write(*(f"{day} 09:00-10:00 acme/site" for day in ("09", "10", "19", "20")))
    terms = "rate from 2031-03-20 = 100.00\nrate = 100\nrate from 2031-03-10 = 95\nrate from 2031-04-01 = 1"
    assert studio.rows(terms) == [
        row("site", "190.00", "2:00", "95.00"),
        row("site", "200.00", "2:00", "100.00"),
        row("Total", "390.00"),
    ]


def test_blocks_round_each_entry_up_on_invoices_only(studio):
    studio.write("04 09:00-09:01 acme/site", "05 09:00-09:16 acme/site", "06 09:00-09:30 acme/site")
    assert studio.rows("rate = 60\nblock = 15")[0] == row("site", "75.00", "1:15", "60.00")
    assert output(studio.hours()).split()[-1] == "0:47"


@pytest.mark.parametrize(
    "term", ["block = 0", "block = 7.5", "tax = -1", "tax = some", "rate from 2031-02-30 = 9"]
)
def test_faulty_terms_are_mistakes(studio, term):
    studio.write("04 09:00-10:00 acme/site")
    assert failure(studio.invoice(f"rate = 60\n{term}")) == 2


def test_expenses_follow_the_time_by_date(studio):
    studio.write(
        "09 $5 acme/site Stamps",
        "09 $0.5 acme/logo Ink",
        "04 $18.40 acme/site Train",
        "04 $9 acme/site Lunch #free",
        "04 $9 birch/menu Paper",
        "2031-04-01 $9 acme/site Taxi",
        "20 09:00-10:00 acme/site",
    )
    expenses = [row("Train", "18.40"), row("Stamps", "5.00"), row("Ink", "0.50")]
    assert studio.rows() == [row("site", "60.00", "1:00", "60.00"), *expenses, row("Total", "83.90")]


def test_expenses_are_not_time(studio):
    studio.write("04 $18.40 acme/trip Train", "05 09:00-10:00 birch/menu")
    assert studio.read() == [["2031-03-05", "birch", "menu", 60, ""]]
    assert output(studio.hours()).split() == ["birch/menu", "1:00", "Total", "1:00"]
    assert studio.rows() == [row("Train", "18.40"), row("Total", "18.40")]


def test_faulty_expenses_are_mistakes(studio):
    studio.write("04 $5 a/b Fine", "04 $5 a/b", "04 $0.00 a/b Nil", "04 $1.005 a/b Ink", "04 $-5 a/b Refund")
    assert list(studio.mistakes()) == [2, 3, 4, 5]


def test_tax_is_worked_out_once_and_on_time_only(studio):
    studio.write("04 09:00-09:30 acme/a", "05 09:00-09:30 acme/b", "06 $100 acme/a Fonts")
    sums = [row("Subtotal", "157.00"), row("Tax 8.50%", "4.85"), row("Total", "161.85")]
    assert studio.rows("rate = 57\ntax = 8.50")[-3:] == sums


def test_a_tax_of_zero_is_shown(studio):
    studio.write("04 09:00-10:00 acme/site")
    sums = [row("Subtotal", "60.00"), row("Tax 0%", "0.00"), row("Total", "60.00")]
    assert studio.rows("rate = 60\ntax = 0")[1:] == sums


def test_json_holds_the_whole_invoice(studio):
    studio.write("04 50m Acme/site", '05 $7 acme/site A "big" café')
    assert json.loads(
        output(studio.invoice("name = Acme Ltd\nrate = 80\nblock = 30\ntax = 20", "--json"))
    ) == {
        "client": "acme",
        "month": "2031-03",
        "time": [{"project": "site", "minutes": 60, "rate": "80.00", "amount": "80.00"}],
        "expenses": [{"date": "2031-03-05", "note": 'A "big" café', "amount": "7.00"}],
        "subtotal": "87.00",
        "tax": "16.00",
        "total": "103.00",
    }


def test_json_without_tax_or_expenses_has_the_same_keys(studio):
    studio.write("04 09:00-10:00 acme/site")
    invoice = json.loads(output(studio.invoice("rate = 60", "--json")))
    assert [invoice[key] for key in ("expenses", "subtotal", "tax", "total")] == [
        [],
        "60.00",
        "0.00",
        "60.00",
    ]
