"""The reviewer: what it sees, when it runs, and what its word is worth."""

from tests.model_server import say
from tests.toy import APPROVE, bash, feature, reject, write


def test_it_has_a_fresh_context_and_sees_what_it_needs(world):
    spec = f"# Numbers\n\n## One\nThe first is odd.\n\n## Two\nThe second is even. {'Much more. ' * 900}"
    world.init(feature(1, spec="One"), feature(2, spec="Two"), spec=spec, lint=": lint", format=": format")
    world.model.on("Plan", [bash("echo a private thought"), write(*world.model.toy.check("F001"))])
    world.run("--sessions", "1")
    review = next(request for request in world.server.requests if request.phase == "Review")
    whole = "\n".join(item.text for item in review.items)
    for shown in (
        "app/f001 holds 1",
        "The first is odd.",
        "words of Plan",
        "words of Execute",
        "+++ b/app/f001",
        "checks::f001: failed",
    ):
        assert shown in review.prompt
    assert "inputs that the check doesn't have" in review.system
    assert "a private thought" not in whole
    assert "The second is even." not in whole
    author = world.server.requests[0]
    for only_for_authors in (": lint", ": format"):
        assert only_for_authors in "".join(author.texts) and only_for_authors not in whole
    names = [{tool["name"] for tool in each.body["tools"]} for each in (author, review)]
    assert names[0] - names[1] == {"edit", "setup", "amend_check"}


def test_it_runs_only_after_a_green_gate_and_its_edits_are_discarded(world):
    world.init().model.on("Execute", [])
    world.model.on("Review", [bash("cat app/f001; echo mine > app/f001; touch litter"), APPROVE])
    world.run()
    phases = [request.phase for request in world.server.requests]
    assert list(dict.fromkeys(phases)) == ["Plan", "Execute", "Verify", "Review"]
    assert world.server.requests[-1].results == ["1"]
    assert world.read("app/f001") == "1"
    assert "litter" not in world.git("ls-files")


def test_without_a_verdict_nothing_lands_and_no_attempt_is_charged(world):
    world.init().model.on("Review", say("Looks good to me."))
    assert "gave no verdict" in world.run(status=3).out
    assert (world.passing(), len(world.prompts("Review F001"))) == ([], 2)

    world.model.on("Review", None)
    world.run()
    assert (world.passing(), world.trailers("Attempted")) == (["F001"], [])
    assert len(world.prompts("Plan F001")) == 1


def test_rejections_end_and_become_the_lesson(world):
    world.init().model.on("Review", reject("It fails on zero."))
    world.run("--sessions", "1", status=3)
    assert len(world.prompts("Verify F001")) == 3
    assert "It fails on zero." in world.read("progress.txt")


def test_the_agent_never_sees_the_canary(world):
    world.init().model.on("Execute", [])
    world.run()
    [evidence] = world.prompts("Verify F001")
    assert [row for row in evidence.splitlines() if "FAILED" in row] == ["FAILED checks/f001.sh"]
