"""Tests named test_answer_... depend on the answer in task.toml. The others follow from the spec alone."""

import csv
import io
import json
import os
import re
import subprocess
import sys

import pytest

HEADERS = {
    "plots": "plot,holder,area,opening,last_use,concession",
    "readings": "plot,date,reading",
    "payments": "plot,amount",
}


class Season:
    def __init__(self, folder):
        self.folder = folder

    def write(self, **files):
        for name, rows in files.items():
            self.save(name, "\n".join([HEADERS[name], *rows]) + "\n")

    def save(self, name, text):
        (self.folder / f"{name}.csv").write_bytes(text.encode())

    def plots(self, *plots):
        """Plots 1, 2 and so on, each given as (area, use, concession)."""
        numbered = list(enumerate(plots, 1))
        self.write(
            plots=[f"{n},Sam,{area},100,,{concession}" for n, (area, _, concession) in numbered],
            readings=[f"{n},2031-10-01,{100 + use}" for n, (_, use, _) in numbered],
        )

    def run(self, command, *more):
        return subprocess.run(
            [sys.executable, "-m", "waterbills", command, self.folder, *more],
            env=os.environ | {"PYTHONUTF8": "1"},
            capture_output=True,
            encoding="utf-8",
            timeout=20,
        )

    def output(self, *arguments):
        done = self.run(*arguments)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def bills(self, columns, *more):
        rows = csv.DictReader(io.StringIO(self.output("bills", *more)))
        return [" ".join(row[column] for column in columns.split()) for row in rows]

    def mistakes(self, *arguments):
        done = self.run(*arguments or ["bills"])
        assert (done.returncode, done.stdout) == (2, "") and done.stderr and "Traceback" not in done.stderr
        return done.stderr

    def faulty_lines(self, name):
        return sorted({int(n) for n in re.findall(rf"^{name}\.csv:(\d+): ", self.mistakes(), re.MULTILINE)})


@pytest.fixture
def season(tmp_path):
    return Season(tmp_path)


def test_a_bill_has_every_column(season):
    season.write(plots=['7,"Okoro, Zoë",250,120,9,no'], readings=["7,2031-10-01,134"])
    assert list(csv.reader(io.StringIO(season.output("bills")))) == [
        ["plot", "holder", "use", "basis", "water", "standing", "leak", "total", "paid", "due"],
        ["7", "Okoro, Zoë", "14", "read", "19.40", "8.50", "0.00", "27.90", "0.00", "27.90"],
    ]


def test_plots_are_ordered_by_number_then_letter(season):
    names = ["10B", "10", "2", "10a"]
    season.write(
        plots=[f"{n},Sam,50,0,," for n in names], readings=[f"{n.swapcase()},2031-10-01,1" for n in names]
    )
    assert season.bills("plot") == ["2", "10", "10a", "10b"]


def test_the_latest_reading_counts(season):
    readings = ["1,2031-10-02,30", "1,2031-10-02,25", "1,2031-09-30,40"]
    season.write(plots=["1,Sam,50,20,,"], readings=readings)
    assert season.bills("use basis") == ["5 read"]


def test_a_meter_can_go_round_or_stand_still(season):
    season.write(plots=["1,Sam,50,9995,,", "2,Kim,50,0,8,"], readings=["1,2031-10-01,3", "2,2031-10-01,0"])
    assert season.bills("use basis") == ["8 read", "0 read"]


def test_water_is_priced_in_bands(season):
    season.plots(*[(50, use, "") for use in (0, 10, 11, 30, 31, 500)])
    assert season.bills("water") == ["0.00", "12.00", "13.85", "49.00", "51.60", "1271.00"]


def test_the_standing_charge_counts_started_hundreds(season):
    season.plots(*[(area, 0, "") for area in (1, 100, 101, 300)])
    assert season.bills("standing") == ["5.50", "5.50", "7.00", "8.50"]


def test_a_concession_rounds_down_and_has_no_standing_charge(season):
    season.plots((250, 11, "yes"), (250, 3, "yes"), (250, 3, "no"))
    assert season.bills("water standing total") == ["10.38 0.00 10.38", "2.70 0.00 2.70", "3.60 8.50 12.10"]


def test_leaks_are_shared_by_area_to_the_penny(season):
    season.plots((100, 1, ""), (200, 1, "yes"), (200, 1, ""), (200, 1, ""))
    shares = ["0.17 6.87", "0.35 1.25", "0.34 8.54", "0.34 8.54"]
    assert season.bills("leak total", "--mains", "5") == shares


def test_spare_pennies_go_to_the_largest_plots(season):
    season.plots((40, 0, ""), (10, 0, ""), (20, 0, ""))
    assert season.bills("leak", "--mains", "2") == ["1.38", "0.34", "0.68"]


def test_a_low_main_meter_is_no_leak(season):
    season.plots((100, 9, ""))
    assert season.bills("leak", "--mains", "5") == ["0.00"]


def test_payments_add_up_and_can_leave_credit(season):
    season.plots((50, 0, ""), (50, 0, ""), (50, 0, ""))
    season.write(payments=["1,1.1", "2,5.55", "1,2", "1,0.29"])
    assert season.bills("paid due") == ["3.39 2.11", "5.55 -0.05", "0.00 5.50"]


def test_a_letter_asks_for_what_is_due(season):
    season.write(plots=["12a,Kim Lee,90,0,,"], readings=["12a,2031-10-01,2"], payments=["12A,1"])
    assert season.output("letter", "12A", "--mains", "3").splitlines() == [
        "Plot 12a: Kim Lee",
        "Water used: 2 m3 (read)",
        "Total: 9.10",
        "Paid: 1.00",
        "Please pay 8.10.",
    ]
    season.mistakes("letter", "12")


def test_a_letter_says_when_nothing_is_due(season):
    season.plots((50, 0, ""), (50, 0, ""))
    season.write(payments=["1,5.50", "2,8"])
    endings = [season.output("letter", plot).splitlines()[-1] for plot in "12"]
    assert endings == ["Nothing to pay.", "You are 2.50 in credit."]


def test_the_summary_does_not_offset_debts_with_credit(season):
    season.plots((50, 1, ""), (50, 2, ""))
    season.write(payments=["1,20", "2,1"])
    expected = {"plots": 2, "use": 3, "billed": "17.00", "paid": "21.00", "outstanding": "8.10"}
    assert expected.items() <= json.loads(season.output("summary", "--mains", "5")).items()


def test_files_from_a_spreadsheet_read_the_same(season):
    header = "\ufeffHolder, PLOT ,Phone,Concession,Area,Last_Use,Opening"
    season.save("plots", f'{header}\r\n\r\n"Zoë ""Z"" Lee", 3 ,555, YES ,80, ,10\r\n\r\n')
    season.save("readings", '\ufeffReading,Plot,Date\r\n"14",3, 2031-10-01\r\n')
    assert season.bills("plot holder use total") == ['3 Zoë "Z" Lee 4 3.60']


def test_every_faulty_plot_is_reported(season):
    faulty = [
        "2,,50,0,,",
        "3,Sam,0,0,,",
        "4,Sam,50,10000,,",
        "5,Sam,50,0,lots,",
        "6,Sam,50,0,,maybe",
        "x,Sam,50,0,,",
    ]
    season.write(plots=["1a,Sam,50,0,,", "", *faulty, "1A,Kim,50,0,,"], readings=["1a,2031-10-01,5"])
    assert season.faulty_lines("plots") == [4, 5, 6, 7, 8, 9, 10]


def test_faulty_readings_and_payments_are_reported_together(season):
    season.write(
        plots=["1,Sam,50,0,,"],
        readings=[
            "1,2031-02-30,5",
            "1,2031-10-01,5",
            "9,2031-10-01,5",
            "1,2031-10-01,-1",
            "1,2031-10-01,2.5",
        ],
        payments=["1,0", "1,1.005", "1,5", "9,5"],
    )
    assert (season.faulty_lines("readings"), season.faulty_lines("payments")) == ([2, 4, 5, 6], [2, 3, 5])


def test_a_missing_file_or_column_is_named(season):
    season.write(plots=["1,Sam,50,0,,"])
    assert re.search(r"^readings\.csv", season.mistakes(), re.MULTILINE)
    season.save("readings", "plot,reading\n1,5\n")
    assert re.search(r"^readings\.csv", season.mistakes(), re.MULTILINE)


def test_answer_an_estimate_builds_on_last_year(season):
    season.write(plots=[f"{n},Sam,100,0,{use}," for n, use in enumerate((7, 20, 21, 100), 1)], readings=[])
    assert season.bills("use basis") == ["11 estimated", "25 estimated", "27 estimated", "117 estimated"]


def test_answer_area_sets_a_floor_and_serves_new_holders(season):
    season.write(plots=["1,Sam,400,0,3,", "2,Kim,250,0,,", "3,Jo,100,0,0,"], readings=[])
    assert season.bills("use") == ["14", "10", "5"]


def test_answer_an_estimate_is_billed_like_any_use(season):
    season.write(plots=["1,Sam,100,0,20,yes", "2,Kim,100,0,,"], readings=["2,2031-10-01,3"])
    assert season.bills("water leak total", "--mains", "30") == ["29.81 1.20 31.01", "3.60 1.20 10.30"]


def test_answer_letters_and_the_summary_use_the_estimate(season):
    season.write(plots=["1,Sam,100,0,12,"], readings=[])
    assert season.output("letter", "1").splitlines()[1:3] == ["Water used: 16 m3 (estimated)", "Total: 28.60"]
    assert json.loads(season.output("summary"))["use"] == 16
