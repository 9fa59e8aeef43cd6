"""Features keep their flags after the work was squashed into the base."""

from repository.features import FeatureList
from repository.three_way_merge import merge_lists
from tests.existing import WORK, existing
from tests.toy import feature


def squash(world):
    world.git("merge", "-q", "--squash", WORK)
    world.git("commit", "-qm", "Squash the work")
    world.git("branch", "-qD", WORK)


def test_an_extended_check_keeps_its_flag_when_the_commit_before_it_has_no_runner(world):
    existing(world).init(feature(1)).run()
    squash(world)
    world.git("branch", WORK)
    world.commit({"checks/f001.sh": world.read("checks/f001.sh") + "\n# A comment.\n"})
    world.server.requests.clear()
    assert "Prove F001 again" in world.run().out
    assert (world.passing(WORK), world.server.requests) == (["F001"], [])


def test_a_rebuild_does_not_apply_commits_again_that_were_squashed_with_later_ones(world):
    existing(world).init(feature(1), feature(2)).run("--sessions", "1")
    early = world.git("rev-parse", WORK)
    world.run()
    world.git("commit", "-q", "--amend", "-m", "Start again")
    world.git("checkout", WORK, "--", ".")
    world.git("rm", "-qf", "AGENTS.md")
    world.git("commit", "-qm", "Take the work, without one file")
    world.git("branch", "-f", WORK, early)
    assert "was rebuilt" in world.run().out
    assert world.git("log", "--format=", "--name-only", f"main..{WORK}") == ""


def test_a_feature_that_both_sides_added_keeps_its_flag():
    empty = FeatureList(features=[])
    added = FeatureList.model_validate({"features": [feature(1)]})
    built = added.with_features([added.features[0].but(passes=True)])
    assert merge_lists(empty, built, added) == merge_lists(empty, added, built) == built
