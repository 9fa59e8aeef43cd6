"""What `overnight eval` makes of its arguments, before it spends anything."""

import sys

import pytest
from typer.testing import CliRunner

from overnight.cli import app
from overnight.evaluation.arms import arms_of, parse_axes
from overnight.evaluation.task import BUNDLED, find_tasks
from repository.errors import BadInput
from tests.overnight.evaluation.toy_task import FILES, evaluate, make_task


@pytest.fixture
def refusal(world, monkeypatch):
    """In this process, which has scipy loaded already."""
    for name, value in world.env.items():
        monkeypatch.setenv(name, value)
    # These refusals come before any sandbox is needed.
    monkeypatch.delenv("OVERNIGHT_SANDBOX", raising=False)
    monkeypatch.chdir(world.repo)

    def refusal(*arguments):
        error = CliRunner().invoke(app, ["eval", *arguments]).exception
        assert isinstance(error, BadInput) and not world.server.requests
        return str(error)

    return refusal


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("nowhere", "or a bundled task: knitting-parser, larder-cli"),
        ("tasks --vary reviw", "nearest known one is `review`"),
        ("tasks --vary review=on,", "lacks a name or a value"),
        ("tasks --vary review=on,ON", "repeats"),
        ("tasks --vary effort=huge", "effort.plan"),
        ("tasks --vary effort=low --vary effort.plan=high", "not both"),
        ("tasks --vary api_key=a,b", "can't be varied"),
        ("tasks --vary jobs=1,2,3,4,5,6,7,8,9 --vary best_of=1,2,3,4,5,6,7,8", "72 arms"),
        ("tasks --budget nan", "above 0"),
        ("tasks --predict numbers", "needs `--against`"),
        ("tasks --against none.json", "no file"),
        ("tasks --against tasks/numbers/spec.md", "line 1"),
        ("tasks --out tasks", "other things than results"),
    ],
)
def test_bad_arguments_are_named(world, refusal, arguments, words):
    make_task(world)
    assert words in refusal(*arguments.split())


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"spec.md": None}, "has no spec.md"),
        ({"task.toml": None}, "has no task.toml"),
        ({"hidden/tests.sh": None}, "no tests in hidden/"),
        ({"task.toml": "test = 'pytest'"}, "needs {report}"),
        ({"task.toml": "tests = '{report}'"}, "`test`"),
        ({"task.toml": "test = '{report}'\nanswers = [{about = [' '], answer = 'Yes'}]"}, "about"),
    ],
)
def test_half_a_task_is_reported_and_not_left_out(world, refusal, changes, words):
    make_task(world)
    make_task(world, "other", **changes)
    assert words in refusal("tasks")


def test_missing_scipy_names_the_extra(refusal, monkeypatch):
    monkeypatch.setitem(sys.modules, "scipy", None)
    assert "overnight[eval]" in refusal()


def test_a_reference_solution_that_fails_here_stops_the_evaluation(world):
    make_task(world, **{"solution/app/f001": "2\n"})
    assert "reference solution of numbers fails first" in evaluate(world, "tasks", status=2).err
    assert not world.server.requests


def test_tasks_are_found_by_folder_or_by_bundled_name(world):
    make_task(world)
    make_task(world, "crlf", **{path: text.replace("\n", "\r\n") for path, text in FILES.items()})
    assert len(find_tasks([], world.repo)) == 6

    crlf, numbers, larder = find_tasks(["tasks", "Larder-CLI", "tasks/numbers/"], world.repo)

    assert (numbers.name, larder.folder) == ("numbers", BUNDLED / "larder-cli")
    assert crlf.digest == numbers.digest != larder.digest


def test_effort_sets_all_phases_and_the_plain_arm_takes_the_first_values():
    arms = arms_of(parse_axes([" Effort = sandwich, LOW", "model=default"]), {"model": "m"}, plain=True)
    assert [list(arm.flags.values()) for arm in arms] == [
        ["m", "xhigh", "high", "xhigh"],
        ["m", "low", "low", "low"],
        ["m", "xhigh", "high", "xhigh"],
    ]
