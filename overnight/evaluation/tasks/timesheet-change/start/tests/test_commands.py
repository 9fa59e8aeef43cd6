import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

from billable import timesheet

SHEET = """\
# March
2031-03-04 09:00-10:30 acme/site Home page
2031-03-05 9:00-9:45 acme/logo
2031-04-01 09:00-10:00 birch/menu
"""


class Commands(unittest.TestCase):
    def setUp(self):
        folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.sheet, self.rates = folder / "time.txt", folder / "rates.ini"
        self.sheet.write_text(SHEET)
        self.rates.write_text("[acme]\nname = Acme Ltd\nrate = 80\n")

    def billable(self, command, *more):
        arguments = [sys.executable, "-m", "billable", command, self.sheet, *more]
        return subprocess.run(arguments, capture_output=True, text=True)

    def invoice(self, client, month):
        return self.billable("invoice", "--rates", self.rates, "--client", client, "--month", month)

    def test_read_gives_entries_in_file_order(self):
        entries = [(entry.project, entry.minutes, entry.note) for entry in timesheet.read(self.sheet)]
        self.assertEqual(entries, [("site", 90, "Home page"), ("logo", 45, ""), ("menu", 60, "")])

    def test_hours_of_one_month(self):
        words = self.billable("hours", "--month", "2031-03").stdout.split()
        self.assertEqual(words, ["acme/logo", "0:45", "acme/site", "1:30", "Total", "2:15"])

    def test_an_invoice_has_a_line_for_each_project(self):
        self.assertEqual(
            self.invoice("acme", "2031-03").stdout.splitlines(),
            [
                "Invoice for Acme Ltd, 2031-03",
                "",
                "logo                              0:45    80.00      60.00",
                "site                              1:30    80.00     120.00",
                "",
                "Total                                               180.00",
            ],
        )

    def test_an_empty_month_has_no_invoice(self):
        self.assertEqual(self.invoice("acme", "2031-04").returncode, 1)

    def test_a_client_needs_a_rate(self):
        self.assertEqual(self.invoice("birch", "2031-04").returncode, 2)

    def test_a_faulty_line_is_named(self):
        self.sheet.write_text(SHEET + "2031-04-02 soon acme/site\n")
        done = self.billable("hours")
        self.assertEqual(done.returncode, 2)
        self.assertTrue(done.stderr.startswith(f"{self.sheet}:5: "))
