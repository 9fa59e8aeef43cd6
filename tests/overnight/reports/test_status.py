"""`overnight status` and `show`, and the JSON of `report`."""

import json
import re
import subprocess

import pytest

from repository.text import plain
from tests.model_server import bad_key
from tests.overnight.reports.conftest import MARKUP
from tests.overnight.reports.past import Past
from tests.overnight.reports.terminal import Terminal
from tests.world import BIN

pytestmark = pytest.mark.slow


def test_what_needs_a_person_comes_first_each_with_its_command(night):
    found = night.overnight("status", "--json").json
    assert [(need["kind"], need["command"], need["holds_up"]) for need in found["needs"]] == [
        ("question", 'overnight answer F003 "..."', 1),
        ("approval", "overnight answer F006 yes", 0),
        ("blocked", "overnight retry F005", 0),
        ("amendment", "overnight show F002", 0),
    ]
    text = night.overnight("status").out
    assert text.startswith("Needs you (4)")
    assert all(need["command"] in text for need in found["needs"])
    assert "2 of 6 features pass" in text
    assert "2 landed, 1 failed attempt, 2 questions" in text


def test_totals_equal_the_sums_of_the_trailers_and_of_the_traces(night):
    found = night.overnight("report", "--json").json
    traces = (night.repo / ".git/overnight/traces").glob("*.jsonl")
    events = [json.loads(row) for path in traces for row in path.read_text().split("\n") if row]
    total = found["status"]["cost_usd"]
    assert total == pytest.approx(sum(map(float, night.trailers("Cost-USD"))), abs=1e-9)
    assert total == pytest.approx(sum(event.get("cost_usd", 0) for event in events), abs=5e-4)
    assert total > 0 == found["status"]["uncommitted_usd"]
    measures = found["measures"]
    for phase, usd in measures["cost_by_phase"].items():
        assert usd == pytest.approx(
            sum(e.get("cost_usd", 0) for e in events if e.get("phase") == phase), abs=1e-4
        )
    for feature in found["features"]:
        replies = [event for event in events if (event["kind"], event["feature"]) == ("reply", feature["id"])]
        assert feature["steps"] == len(replies)
    drawn = sum(span["cost_usd"] for lane in found["timeline"] for span in lane["spans"])
    assert drawn == pytest.approx(found["status"]["last_night"]["cost_usd"], abs=1e-4)
    tokens = [event["tokens"] for event in events if "tokens" in event]
    prompt = sum(each.get(kind, 0) for each in tokens for kind in ("input", "cache_read", "cache_write"))
    assert measures["cache_hit_rate"] == pytest.approx(sum(t.get("cache_read", 0) for t in tokens) / prompt)
    assert (measures["regressions"], measures["rejections"], measures["first_try_rate"]) == (1, 1, 2 / 3)


def test_a_fresh_clone_gets_all_but_the_steps(night, clone):
    ours, theirs = (world.overnight("report", "--json").json for world in (night, clone))
    for part in ("measures", "burn_up", "features"):
        assert ours[part] == theirs[part]
    for part in ("needs", "passing", "cost_usd", "estimate"):
        assert ours["status"][part] == theirs["status"][part]
    assert [each["id"] for each in theirs["status"]["last_night"]["landed"]] == ["F001", "F002"]
    assert {lane["session"] for lane in theirs["timeline"]} == {lane["session"] for lane in ours["timeline"]}
    assert "no trace" in clone.overnight("show", "F001", "--trace").out


def test_a_squash_keeps_the_totals_and_the_evidence(night, clone):
    clone.git("reset", "-q", "--soft", clone.git("commit-tree", "-m", "All of it", "HEAD^{tree}"))
    assert (
        clone.overnight("status", "--json").json["cost_usd"]
        == night.overnight("status", "--json").json["cost_usd"]
    )
    assert "Seen to fail on the base" in clone.overnight("show", "F001").out


def test_show_tells_a_feature_from_its_test_case_to_its_commit(night):
    text = night.overnight("show", "f001").out
    commit = night.git("log", "--format=%h", "--abbrev=7", "--grep=^Feature: F001")
    said = ["holds 1", "The words of Plan F001", "read -r value", "Seen to fail", "Zero is untried", commit]
    assert all(each in text for each in [*said, "I tried other inputs"]), text
    assert "It can't be done" in night.overnight("show", "F005", "--json").json["history"][0]["text"]
    assert "no feature F999" in night.overnight("show", "F999", status=2).err


def test_a_trace_is_walked_in_order(night):
    text = night.overnight("show", "F002", "--trace").out
    steps = (
        r"Plan  effort xhigh.*> write checks/f002.*Execute.*> amend_check.*Gate.*F001.*Verify.*Review.*Ended"
    )
    assert re.search(steps, text, re.DOTALL), text


@pytest.mark.parametrize("view", ["status", "show F001", "show F001 --trace", "show F003"])
def test_in_a_terminal_words_stay_words_and_fit_80_columns(night, view):
    text = Terminal(night, *view.split()).finish()
    uncoloured = re.sub(r"\x1b\[[0-9;]*m", "", text).replace("\r\n", "\n")
    assert uncoloured != text.replace("\r\n", "\n")
    assert uncoloured == plain(uncoloured)
    assert "[red]x[/red]" in uncoloured.replace("\n", "").replace(" ", "")
    assert max(len(row) for row in uncoloured.split("\n") if MARKUP not in row) <= 80


def test_no_color_is_obeyed(night):
    styles = re.findall(r"\x1b\[([0-9;]*)m", Terminal(night, "status", env={"NO_COLOR": "1"}).finish())
    assert set(";".join(styles).split(";")) <= {"0", "1", "2", ""}


def test_the_shell_completes_commands_and_feature_ids(night):
    def completed(*words):
        asked = {
            "_OVERNIGHT_COMPLETE": "complete_bash",
            "COMP_WORDS": " ".join(words),
            "COMP_CWORD": str(len(words) - 1),
        }
        return subprocess.check_output(
            [BIN / "overnight"], cwd=night.repo, env=night.env | asked, text=True
        ).split()

    assert completed("overnight", "stat") == ["status"]
    assert completed("overnight", "show", "F00") == [f"F00{number}" for number in range(1, 7)]
    assert re.fullmatch(r"overnight \d\S+\n", night.overnight("--version").out)


def test_a_damaged_list_is_named_and_its_last_good_version_is_shown(clone):
    clone.write({"features.json": '{"features": [\n<<<<<<< HEAD'})
    assert "features.json, line 2" in clone.overnight("status").out
    clone.git("commit", "-qam", "Merge badly")
    for view in (["status"], ["show", "F001"], ["report"]):
        assert "features.json, line 2" in clone.overnight(*view, status=2).out
    assert clone.overnight("status", "--json", status=2).json["passing"] == 2


def test_damaged_traces_runs_and_progress_are_named_and_the_rest_is_shown(copy):
    state = copy.repo / ".git/overnight"
    for path in (state / "traces").glob("*.jsonl"):
        path.write_bytes(b"\xff\x00\n" + path.read_bytes()[:-20])
    for path in (state / "runs").glob("*.json"):
        path.write_text("{")
    copy.commit({"progress.txt": copy.read("progress.txt").replace('= {"', "= {", 1)})
    text = copy.overnight("show", "F002", "--trace").out
    assert "2 lines of a trace could not be read" in text
    assert "> amend_check" in text
    found = copy.overnight("report", "--json").json
    problems = " ".join(found["status"]["problems"])
    assert all(each in problems for each in ("record of a run", "leave out 1 session", "of a trace"))
    assert len(found["timeline"]) == 5


def test_a_flag_without_a_proof_does_not_count(clone):
    clone.edit_feature("F004", passes=True)
    found = clone.overnight("status", "--json").json
    assert found["passing"] == 2
    assert "F004" in found["problems"][0]


def test_a_run_that_a_bad_key_stopped_needs_the_person_and_its_spend_is_counted(world):
    world.init().model.on("Execute", bad_key())
    world.run(status=3)
    found = world.overnight("status", "--json").json
    assert [need["kind"] for need in found["needs"]] == ["run"]
    assert found["uncommitted_usd"] == found["last_night"]["cost_usd"] > 0


def test_the_estimate_counts_failures_and_the_last_night_is_only_the_last(world):
    past = Past(world.repo, 100, landed=40, failures=6)
    found = world.overnight("status", "--json", env={"OVERNIGHT_BUDGET__RUN_USD": "10"}).json
    usd = sum(note.figures.cost_usd for note in past.notes) / 40 * 60
    assert found["estimate"] == {"cost_usd": round(usd, 2), "nights": usd // 10 + 1, "based_on": 40}
    assert len(found["last_night"]["sessions"]) == 48 % past.a_night


@pytest.mark.parametrize("view", ["status", "show F001", "report", "watch"])
def test_a_folder_that_is_not_initialised_is_refused(world, view):
    assert "overnight init" in world.overnight(*view.split(), status=2).err
    assert not list(world.repo.iterdir())
