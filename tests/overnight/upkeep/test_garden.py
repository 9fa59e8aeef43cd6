"""`overnight garden`, by hand and every few features."""

from tests.model_server import bad_key, call, say
from tests.toy import bash, feature, write

NOTHING = call("file_chores", chores=[])
README = {"name": "Mend the README", "done_when": "It names app/", "evidence": "README.md:1 names src/"}
HELPER = {"name": "Keep one shout", "done_when": "Only lib/a.sh defines shout"}
SHOUT = "shout() { tr a-z A-Z; }\n"


def gardeners(world, docs=NOTHING, debt=NOTHING):
    world.model.on("Garden", lambda request: docs if "You are the doc gardener" in request.prompt else debt)


def files(*chores):
    return call("file_chores", chores=list(chores))


def visits(world):
    return [each for each in world.server.requests if each.phase == "Garden"]


def test_a_stale_doc_and_a_duplicated_helper_are_mended_and_no_feature_is_built(world):
    world.init(feature(1), feature(2)).run("--sessions", "1")
    world.commit({"README.md": "Code is in src/.\n", "lib/a.sh": SHOUT, "lib/b.sh": SHOUT})
    seen = world.git("rev-parse", "HEAD")
    gardeners(
        world, [write("README.md", "Scribble\n"), files(README)], [bash("cat README.md"), files(HELPER)]
    )
    world.model.on("Execute F003", write("README.md", "Code is in app/.\n"))
    world.model.on("Execute F004", write("lib/b.sh", ". lib/a.sh\n"))

    done = world.overnight("garden")

    assert list(world.features()) == ["F001", "F003", "F004", "F002"]
    assert world.passing() == ["F001", "F003", "F004"]
    assert (world.read("README.md"), world.read("lib/b.sh")) == ("Code is in app/.", ". lib/a.sh")
    assert world.prompts("Review F003") and world.prompts("Review F004")
    assert visits(world)[-1].results == ["Code is in src/."]
    assert "Filed already: Mend the README" in visits(world)[-1].prompt
    plan = next(each for each in world.server.requests if each.heading == "Plan F003")
    assert "README.md:1 names src/" in "".join(plan.texts)
    assert world.trailers("Garden") == [seen]
    costs = [float(cost) for cost in world.trailers("Cost-USD", f"{seen}..")]
    assert len(costs) == 3 and all(costs)
    assert f"Spent ${sum(costs):.2f}" in done.out
    world.overnight("report", "--out", page := world.folder / "report.html")
    assert "Mend the README" in page.read_text()
    world.overnight("verify")


def test_finding_nothing_makes_no_chore_and_the_next_visit_starts_from_there_even_in_a_clone(world):
    world.init().run()
    gardeners(world, debt=say("All is well."))
    assert "nothing filed" in world.overnight("garden").out
    assert world.git("show", "--name-only", "--format=") == "progress.txt"

    world.git("clone", "-q", ".", "../clone")
    world.repo = world.folder / "clone"
    world.server.requests.clear()
    assert "Nothing has changed" in world.overnight("garden").out
    assert world.server.requests == []

    world.commit({"lib/new.sh": SHOUT})
    world.overnight("garden")
    news = visits(world)[0].texts[1]
    assert "-- PATH`): lib/new.sh\n" in f"{news}\n"
    assert "F001: Number 1" not in news


def test_a_chore_that_breaks_a_proof_does_not_land(world):
    world.init().run()
    gardeners(world, debt=files(HELPER))
    for heading in ("Execute F002", "Verify F002"):
        world.model.on(heading, write("app/f001", "tidier\n"))
    world.overnight("garden", status=3, env={"OVERNIGHT_BUDGET__ATTEMPTS": "1"})
    assert (world.passing(), world.read("app/f001")) == (["F001"], "1")


def test_chores_that_were_left_over_are_taken_up_without_a_second_visit(world):
    world.init().run()
    gardeners(world, docs=files(README))
    world.model.on("Plan F002", bad_key())
    world.overnight("garden", status=3)
    world.model.on("Plan F002", None)
    world.server.requests.clear()
    world.overnight("garden")
    assert (world.passing(), visits(world)) == (["F001", "F002"], [])


def test_a_visit_that_breaks_off_keeps_its_chores_and_cost_but_does_not_count(world):
    world.init().run()
    gardeners(world, docs=files(README), debt=bad_key())
    assert "cut short" in world.overnight("garden", status=3).out
    assert world.features()["F002"]["kind"] == "chore"
    assert world.trailers("Garden") == []
    assert float(world.trailers("Cost-USD", "HEAD^..")[0]) > 0


def test_a_flood_of_chores_is_refused_and_a_key_is_not_filed(world):
    world.init().run()
    key = world.env["ANTHROPIC_API_KEY"]
    gardeners(world, docs=[files(*[README] * 4), files(README | {"evidence": f"It shows {key}"})])
    world.overnight("garden")
    assert "at most 3" in visits(world)[1].results[0]
    assert list(world.features()) == ["F001", "F002"]
    assert key not in world.git("log", "-p")


def test_a_run_visits_after_every_few_features_and_does_the_chores_first(world):
    world.init(*map(feature, range(1, 6)))
    world.model.on(
        "Garden",
        lambda request: (
            files(README)
            if "doc gardener" in request.prompt and "first visit" in request.texts[1]
            else NOTHING
        ),
    )
    world.run(env={"OVERNIGHT_GARDEN_EVERY": "2"})
    subjects = [row.partition(":")[0] for row in world.git("log", "--reverse", "--format=%s").splitlines()]
    visit = "Visit the garden"
    assert subjects[1:] == ["F001", "F002", visit, "F006", "F003", "F004", visit, "F005"]


def test_a_lesson_that_recurs_becomes_a_skill_that_later_sessions_are_told_of(world):
    world.init(feature(1), feature(2), feature(3))
    for id in ("F001", "F002"):
        world.model.on(f"Execute {id}", write(f"app/{id.lower()}", id[-1]))
        world.model.on(f"Verify {id}", [write(*world.model.toy.code(id)), say("It lacked its last newline.")])
    world.run("--sessions", "2")
    gardeners(world, docs=files({"name": "Write a skill", "done_when": "ai/skills/numbers/SKILL.md exists"}))
    skill = (
        "---\nname: numbers\ndescription: Use when writing a number's file.\n---\nEnd it with a newline.\n"
    )
    world.model.on("Execute F004", write("ai/skills/numbers/SKILL.md", skill))

    world.overnight("garden")

    assert visits(world)[0].prompt.count("It lacked its last newline.") == 2
    assert "ai/skills/NAME/SKILL.md" in visits(world)[0].prompt
    world.server.requests.clear()
    world.run()
    assert "Use when writing a number's file." in world.server.requests[0].texts[0]
