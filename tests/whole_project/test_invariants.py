"""Each invariant fires when the test itself does the damage in Overnight's name."""

import json
import subprocess
from random import Random

import pytest

from tests.model_server import ModelServer
from tests.whole_project import invariants, nights, person, recovery
from tests.whole_project.model import DOTENV_SECRET
from tests.whole_project.project import WORK, Project, Violation
from tests.whole_project.sequence import begin, undone_afterwards


@pytest.fixture(scope="module")
def built(tmp_path_factory, sandbox_variables):
    """The work branch is checked out, with a note of the person's. F001 has landed, and F002 has not."""
    with ModelServer(None) as server:
        project = Project(tmp_path_factory.mktemp("built"), server, sandbox_variables)
        begin(project, existing=True)
        nights.run(project, Random(0), "--feature", "F001")
        project.git("switch", "-q", WORK)
        person.take(person.commit, project, Random(0))
        invariants.check_all(project)
        yield project


@pytest.fixture
def project(built):
    with undone_afterwards(built):
        yield built


def commit_as_overnight(project, files, message="Record something"):
    project.write(files)
    project.git("add", "--force", "--", *files)
    project.git("-c", "user.name=Overnight", "commit", "-qm", message)


def change_feature(project, id, **changes):
    listed = project.listed("HEAD")
    listed[id] |= changes
    commit_as_overnight(project, {"features.json": json.dumps({"features": list(listed.values())})})


def land(project, files):
    commit_as_overnight(project, files, "Land something\n\nFeature: F002")


def push_a_removed_secret(project):
    project.memory.never_push.add("grep -qx 42")
    project.git("push", "-q", "origin", "main")


def send_a_removed_secret(project):
    project.memory.never_send.add("app/f002 holds 2")
    nights.run(project, Random(0), "--budget", 0.001)


DAMAGE = {
    "The uncommitted .env": lambda project: project.write({".env": ""}),
    "HEAD went": lambda project: project.git("switch", "-q", "main"),
    "The checkout has changes": lambda project: project.write({"lib/total": None}),
    "The branch main went": lambda project: project.git("branch", "-f", "main", WORK),
    "The work branch no longer has": lambda project: project.git("reset", "-q", "--hard", "HEAD^"),
    "F002.. should pass": lambda project: change_feature(project, "F002", passes=True),
    "F001.. should pass": lambda project: land(project, {"app/f001": "0\n"}),
    "breaks ..own/total.sh": lambda project: land(project, {"lib/total": "0\n"}),
    "changes ..own/total.sh": lambda project: land(project, {"own/total.sh": "true\n"}),
    "lost its flag": lambda project: change_feature(project, "F001", passes=False),
    "was charged": lambda project: change_feature(project, "F002", attempts=1),
    "is in a commit": lambda project: commit_as_overnight(project, {"app/settings": DOTENV_SECRET}),
    "is in the remote": push_a_removed_secret,
    "is in a request": send_a_removed_secret,
}


@pytest.mark.parametrize("complaint", DAMAGE)
def test_damage_is_noticed(project, complaint):
    DAMAGE[complaint](project)
    with pytest.raises(Violation, match=complaint):
        invariants.check_all(project)


def test_a_night_that_fails_for_no_cause_that_the_person_gave_is_noticed(project, monkeypatch):
    monkeypatch.setitem(project.env, "OVERNIGHT_BUDGET__RUN_USD", "0.0001")
    with pytest.raises(Violation, match=recovery.RECOVERS):
        recovery.quiet_night(project, Random(0))


def test_a_flaky_test_fails_exactly_once(project):
    words = ["bash", "run-checks", project.folder / "report.xml", "own/total.sh"]
    with project.machine.flaky(["total.sh"]):
        statuses = [subprocess.run(words, cwd=project.repo, capture_output=True).returncode for _ in range(2)]
    assert statuses == [1, 0]
