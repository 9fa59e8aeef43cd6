"""`replan`: the list follows the spec, and only where the spec has changed."""

import os

import pytest

from tests.existing import WORK, existing, state, subjects
from tests.model_server import call
from tests.toy import feature, write

SPEC = "# Numbers\n\nKeep them in files.\n\n## Small\n\nOne and two.\n\n## Large\n\nThree.\n"
EDITED = SPEC.replace("Three.", "Thirty.")
FEATURES = feature(1, spec="Small"), feature(2, 1, spec="Small"), feature(3, 2, spec="Large")


def rewrite(*numbers):
    return call("add_features", features=[feature(n, test_case=f"app/f00{n} holds {n}0") for n in numbers])


def results(world):
    return "\n".join(result for request in world.server.requests for result in request.results)


@pytest.fixture
def planned(world):
    world.model.on("Replan", rewrite(3))
    return world.init(*FEATURES, spec=SPEC)


def test_editing_one_section_reopens_exactly_its_features(planned):
    world = planned
    world.run()
    before, proof = world.features(), world.read("ai/proofs/F003.json")
    world.commit({"ai/spec.md": SPEC.replace("One and two.", "Ten and twenty.")})
    assert "The spec has changed" in world.run().out
    stray = call("add_features", features=[{"name": "N", "test_case": "T", "spec": "Large"}])
    world.model.on(
        "Replan", [rewrite(1, 3), call("settle_features", retire=["F003"]), stray, rewrite(1)], rewrite(2)
    )

    done = world.overnight("replan", "--yes")

    assert results(world).count("which has not changed") == 3
    assert "The section of F002 has changed" in world.prompts("Replan")[1]
    assert "-One and two.\n+Ten and twenty." in world.server.requests[-1].texts[0]
    assert "Reopen F001" in done.out
    assert subjects(world, 1) == ["Replan: reopen 2"]
    assert world.passing() == ["F003"]
    assert (world.features()["F003"], world.read("ai/proofs/F003.json")) == (before["F003"], proof)
    assert (world.features()["F002"]["depends_on"], world.features()["F002"]["spec"]) == (["F001"], "Small")
    world.overnight("verify")

    world.model.on(
        "Plan", lambda r: write(f"checks/{r.feature.lower()}.sh", f"grep -q 0 app/{r.feature.lower()}\n")
    )
    world.model.on("Execute", lambda r: write(f"app/{r.feature.lower()}", f"{r.feature[-1]}0\n"))
    assert "The spec has changed" not in world.run().out
    assert world.trailers("Feature")[3:] == ["F001", "F002"]


def test_a_proposal_waits_for_a_yes_and_is_not_paid_for_twice(planned):
    world = planned
    world.write(
        {
            "ai/spec.md": "\ufeff"
            + SPEC.replace("## Large\n\nThree.", "## Größe\n\nFour.").replace("\n", "\r\n")
        }
    )
    new = {
        "name": "Four",
        "test_case": "app/f004 holds 4",
        "spec": "größe",
        "depends_on": ["F003"],
        "passes": True,
    }
    world.model.on(
        "Replan", [call("add_features", features=[new]) + call("settle_features", retire=["F003"])]
    )
    before = state(world)

    shown = world.overnight("replan", status=3).out
    assert "Add F004: Four" in shown
    assert "Retire F003" in shown
    assert state(world) == before

    world.server.requests.clear()
    world.overnight("add", "A thing that was added meanwhile")
    world.overnight("replan", "--yes")

    assert (world.server.requests, world.git("status", "--porcelain")) == ([], "")
    assert (world.repo / "ai/spec.md").read_bytes() == before[0]["ai/spec.md"]
    listed = world.features()
    assert sorted(listed) == ["F001", "F002", "F004", "F005"]
    [four] = [each for each in listed.values() if each["name"] == "Four"]
    assert (four["passes"], four["spec"], four["depends_on"]) == (False, "Größe", ["F002"])
    assert "up to date" in world.overnight("replan").out


@pytest.mark.parametrize(("typed", "subject"), [(b"y\n", "Replan: reopen 1"), (b"n\n", "The edit")])
def test_at_a_terminal_it_asks(planned, typed, subject):
    planned.commit({"ai/spec.md": EDITED}, "The edit")
    keyboard, screen = os.openpty()
    with open(keyboard, "wb", buffering=0) as keys, open(screen) as stdin:
        keys.write(typed)
        assert planned.start("replan", stdin=stdin).wait(120) == 0
    assert subjects(planned, 1) == [subject]


def test_wrapping_and_renaming_cost_no_request(planned):
    world = planned
    world.commit({"ai/spec.md": SPEC.replace("One and", "One\nand").replace("\n", "\r\n")})
    assert "up to date" in world.overnight("replan").out
    world.write({"ai/spec.md": SPEC.replace("## Small", "## 1. Little")})
    world.overnight("replan", "--yes")
    assert [each["spec"] for each in world.features().values()] == ["1. Little", "1. Little", "Large"]
    assert world.server.requests == []


def test_a_model_that_decides_nothing_changes_nothing(planned):
    planned.write({"ai/spec.md": EDITED})
    planned.model.on("Replan", [])
    before = state(planned)
    assert "F003" in planned.overnight("replan", "--yes", status=3).out
    assert (state(planned), len(planned.prompts("Replan"))) == (before, 3)


def test_a_shallow_clone_is_held_to_the_same_sections(planned):
    world = planned
    world.commit({"ai/spec.md": EDITED})
    world.git("clone", "-q", "--depth", "1", world.repo.as_uri(), str(world.folder / "clone"))
    world.repo = world.folder / "clone"
    world.model.on("Replan", [rewrite(1), rewrite(3)])

    world.overnight("replan", "--yes")

    assert "not at hand" in world.server.requests[0].texts[0]
    assert [each["test_case"][-2:] for each in world.features().values()] == [" 1", " 2", "30"]


def test_in_an_existing_repository_the_person_s_own_file_is_taken(world):
    existing(world, {"docs/wishes.md": SPEC})
    world.model.features = FEATURES
    world.overnight("init", "docs/wishes.md")
    world.write({"docs/wishes.md": EDITED})
    world.model.on("Replan", rewrite(3))
    assert "The spec has changed" in world.run("--sessions", "1").out

    world.overnight("replan", "--yes")

    assert world.read("ai/spec.md", WORK) == EDITED.strip()
    assert world.git("status", "--porcelain") == "M docs/wishes.md"
    assert "up to date" in world.overnight("replan").out

    # The branch's copy comes to main, and is edited there.
    world.git("merge", "-q", WORK)
    world.commit({"ai/spec.md": EDITED.replace("Thirty.", "Thirty, exactly.")})
    world.model.on("Replan", call("settle_features", keep=["F003"]))
    world.overnight("replan", "--yes")
    assert "exactly" in world.read("ai/spec.md", WORK)

    # The person's own file lacks that edit, so taking it would lose one.
    world.write({"docs/wishes.md": EDITED.replace("Thirty.", "Forty.")})
    assert "more than one place" in world.overnight("replan", status=2).err
    world.overnight("replan", "docs/wishes.md", "--yes")
    assert "Forty" in world.read("ai/spec.md", WORK)
    assert "up to date" in world.overnight("replan").out
