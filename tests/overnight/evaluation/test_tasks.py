"""The bundled tasks are sound: their hidden tests pass the reference solution, and nothing less."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path
from xml.etree import ElementTree

import pytest

TASKS = Path(__file__).parents[3] / "overnight" / "evaluation" / "tasks"
NAMES = sorted(path.parent.name for path in TASKS.glob("*/task.toml"))

# A file of the solution, a piece of it, a slip in its place, and the hidden test that must notice.
SLIPS = {
    "larder-cli": [
        ("larder/stock.py", "day >= self.today", "day > self.today", "earliest_good_batch"),
        ("larder/stock.py", '"utf-8-sig"', '"utf-8"', "notepad_recipe"),
    ],
    "knitting-parser": [
        ("purl/output.py", "row.stitches[::-1]", "row.stitches", "shows_the_right_side"),
        ("purl/parser.py", "row.makes > MAX_STITCHES", "row.makes >= MAX_STITCHES", "limits_are_exact"),
    ],
    "toolshed-api": [
        ("toolshed/shed.py", '["balance"] >= 500', '["balance"] > 500', "paying_lifts_the_block"),
        ("toolshed/__main__.py", "self.server.lock, self.server.db", "self.server.lock", "outlive_a_kill"),
    ],
    "rota-web": [
        ("rota/pages.py", "escape(str(value))", "value", "never_becomes_markup"),
        ("rota/model.py", "wanted.start < shift.end", "wanted.start <= shift.end", "two_places_at_once"),
    ],
    "timesheet-change": [
        ("billable/invoice.py", ", ROUND_HALF_UP)", ")", "half_a_cent"),
        ("billable/timesheet.py", " if not entry.expense]", "]", "expenses_are_not_time"),
    ],
    "water-bills-question": [
        ("waterbills/billing.py", "-bill.plot.area", "bill.plot.area", "spare_pennies"),
        ("waterbills/billing.py", "Fraction(115, 100) + 2", "1", "answer_an_estimate_builds"),
    ],
}


def settings(name):
    return tomllib.loads((TASKS / name / "task.toml").read_text())


def lay_out(root, name, *layers):
    for layer in layers:
        if (TASKS / name / layer).exists():
            shutil.copytree(TASKS / name / layer, root, dirs_exist_ok=True)


def score(root, name, options=""):
    """Run the task's own command, and return whether each hidden test passed."""
    shutil.copytree(TASKS / name / "hidden", root / "hidden")
    report = root / "report.xml"
    done = subprocess.run(
        settings(name)["test"].replace("{report}", shlex.quote(str(report))),
        shell=True,
        cwd=root,
        env={
            "PATH": f"{Path(sys.executable).parent}:{os.defpath}",
            "PYTEST_ADDOPTS": f"--basetemp={shlex.quote(str(root / 'scratch'))} {options}",
        },
    )
    cases = ElementTree.parse(report).iter("testcase")
    passed = {case.get("name"): len(case) == 0 for case in cases}
    assert passed and done.returncode == (0 if all(passed.values()) else 1)
    return passed


def test_every_task_has_slips_to_catch():
    assert sorted(SLIPS) == NAMES


@pytest.mark.parametrize("name", NAMES)
def test_a_task_is_of_real_size_and_labelled(name):
    features = re.findall(r"^## (\d+)\. ", (TASKS / name / "spec.md").read_text(), re.MULTILINE)
    assert 8 <= len(features) <= 30
    assert features == [str(number + 1) for number in range(len(features))]
    assert settings(name)["written_by"] == "model"


def test_one_task_has_a_question_that_its_spec_raises():
    [(name, [entry])] = [(name, settings(name)["answers"]) for name in NAMES if "answers" in settings(name)]
    assert entry["answer"].strip()
    assert any(keyword in (TASKS / name / "spec.md").read_text() for keyword in entry["about"])


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.slow
def test_the_reference_solution_passes_whatever_the_project_set_up(tmp_path, name):
    lay_out(tmp_path, name, "start", "solution")
    for file in ("conftest.py", "pytest.py"):
        (tmp_path / file).write_text("raise SystemExit(9)")
    (tmp_path / "pytest.ini").write_text("[pytest]\naddopts = --no-such-option")
    passed = score(tmp_path, name)
    assert len(passed) >= 20 and all(passed.values())


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.slow
def test_doing_nothing_passes_only_what_must_not_change(tmp_path, name):
    lay_out(tmp_path, name, "start")
    passed = score(tmp_path, name)
    assert len(passed) >= 20
    assert passed == {test: test.startswith("test_still_") for test in passed}


@pytest.mark.parametrize(("name", "number"), [(name, n) for name in SLIPS for n in range(len(SLIPS[name]))])
@pytest.mark.slow
def test_a_slip_in_the_solution_is_caught(tmp_path, name, number):
    file, right, wrong, test = SLIPS[name][number]
    lay_out(tmp_path, name, "start", "solution")
    source = (tmp_path / file).read_text()
    assert source.count(right) == 1
    (tmp_path / file).write_text(source.replace(right, wrong))
    assert list(score(tmp_path, name, f"-k {test}").values()) == [False]


@pytest.mark.parametrize("layers", [["start"], ["start", "solution"]], ids=["before", "after"])
@pytest.mark.slow
def test_the_existing_codebase_passes_its_own_tests(tmp_path, layers):
    lay_out(tmp_path, "timesheet-change", *layers)
    done = subprocess.run([sys.executable, "-m", "unittest"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0 and "Ran 6 tests" in done.stderr
