"""docs/morning.md is held against the product."""

import re
import subprocess
from pathlib import Path

import pytest

from harness.trace import Event
from overnight.reports.report import ProjectReport
from overnight.reports.show import FeatureDetail

MANUAL = (Path(__file__).parents[3] / "docs/morning.md").read_text()


def test_each_field_of_the_json_is_documented():
    shapes = [shape.model_json_schema() for shape in (ProjectReport, FeatureDetail, Event)]
    inner = {name: each for shape in shapes for name, each in shape["$defs"].items()}
    ours = [each for name, each in inner.items() if name not in ("SessionStats", "Usage", "ToolCall")]
    fields = {field for shape in (*shapes, *ours) for field in shape["properties"]}
    assert fields - set(re.findall(r"`(\w+)`", MANUAL)) == set()


def test_each_git_log_recipe_finds_something(night, clone):
    clone.git("commit", "-q", "--allow-empty", "-m", "F007: Seven", "-m", "Feature: F007\nAmends: F001")
    recipes = dict(re.findall(r"^# (.+)\n(git .+)$", MANUAL, re.MULTILINE))
    found = {
        name: subprocess.check_output(["bash", "-c", recipe], cwd=clone.repo, env=clone.env, text=True)
        for name, recipe in recipes.items()
    }
    assert all(found.values()), found
    total = night.overnight("status", "--json").json["cost_usd"]
    assert float(found["The total spend"]) == pytest.approx(total)
