"""`overnight verify`, wherever a project's CI might run it."""

import pytest

from tests.toy import Shell, feature


@pytest.fixture
def built(world):
    world.init(feature(1), feature(2), feature(3)).run("--sessions", "2")
    world.server.requests.clear()
    world.env = {name: value for name, value in world.env.items() if not name.endswith("_API_KEY")}
    return world


def test_it_needs_no_key_and_changes_nothing(built):
    built.write({"app/f001": "uncommitted\n"})
    before = built.git("for-each-ref"), built.git("status", "--porcelain")
    assert built.overnight("verify", "--json").json == {
        "ok": True,
        "commit": built.git("rev-parse", "HEAD"),
        "total": 3,
        "proved": ["F001", "F002"],
        "faults": [],
        "flakes": [],
    }
    assert before == (built.git("for-each-ref"), built.git("status", "--porcelain"))
    assert built.server.requests == []


def test_it_names_the_feature_that_does_not_hold(built):
    built.commit({"app/f002": "0\n"})
    found = built.overnight("verify", "--json", status=1).json
    assert (found["proved"], [fault["feature"] for fault in found["faults"]]) == (["F001"], ["F002"])
    built.overnight("verify", "HEAD~1")


@pytest.mark.parametrize("options", [["--depth=1"], ["--config=core.autocrlf=true"]])
def test_it_works_in_a_detached_clone(built, options):
    clone = built.folder / "clone"
    built.git("clone", *options, built.repo.as_uri(), str(clone))
    built.git("-C", str(clone), "checkout", "--detach")
    built.git("-C", str(clone), "branch", "-D", "main")
    built.git("-C", str(clone), "remote", "remove", "origin")
    assert "2 of 3" in built.overnight("verify", "-C", clone).out


def test_it_works_after_a_squash_merge(built):
    built.git("checkout", "-qb", "release", "HEAD~2")
    built.git("merge", "--squash", "main")
    built.git("commit", "-qm", "The night's work")
    assert "2 of 3" in built.overnight("verify").out


def test_line_endings_are_no_edit_of_a_check(built):
    built.commit(
        {"run-checks": built.read("run-checks").replace('. "./$file"', "eval \"$(tr -d '\\r' < $file)\"")}
    )
    built.commit({"checks/f001.sh": built.read("checks/f001.sh") + "\r\n"})
    built.overnight("verify")


@pytest.mark.parametrize(
    "files",
    [
        {"ai/proofs/F001.json": None},
        {"ai/proofs/F001.json": "{"},
        {"checks/f001.sh": None},
        {"init.sh": "false\n"},
        {"run-checks": Shell.files["run-checks"].replace('( . "./$file" )', "true")},
    ],
    ids=["no proof", "damaged proof", "no check", "no setup", "a runner that can't say no"],
)
def test_it_finds_what_undermines_a_proof(built, files):
    built.commit(files)
    assert "F001" not in built.overnight("verify", "--json", status=1).json["proved"]


def test_a_check_that_no_runner_matches_any_more_does_not_hold(built):
    built.commit({"overnight.toml": built.read("overnight.toml").replace("checks/", "elsewhere/")})
    assert "no runner" in built.overnight("verify", status=1).out
