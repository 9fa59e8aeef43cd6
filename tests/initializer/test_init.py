"""`overnight init` in an empty folder."""

import json

from tests.existing import state
from tests.model_server import call
from tests.toy import Shell, feature, write

SPEC = "# Numbers\n\n## Small\n\nOne.\n\n## Large\n\nTwo.\n\n## Why\n\nFor fun.\n"


def test_300_features_arrive_in_batches_and_none_passes_whatever_the_model_says(world):
    world.init(*(feature(n, *[n - 1] * (n > 1), passes=True) for n in range(1, 301)))
    listed = world.features()
    assert list(listed) == [f"F{n:03}" for n in range(1, 301)]
    assert (world.passing(), listed["F300"]["depends_on"]) == ([], ["F299"])


def test_a_sentence_is_a_spec_and_no_git_identity_is_needed(world):
    world.overnight("init", "A café's till, in 中文", "-C", "new/shop")
    world.repo /= "new/shop"
    assert world.read("ai/spec.md") == "A café's till, in 中文"
    assert world.git("log", "--format=%an: %s") == "Overnight: Initialize shop with 1 feature"
    assert world.git("status", "--porcelain") == ""
    before = state(world)
    assert "initialised already" in world.overnight("init", "Another thing", status=2).err
    assert state(world) == before


def test_an_imported_list_is_kept_and_its_passes_have_to_be_proved(world):
    stories = [{"id": "US-1", "title": "One", "description": "It holds 1", "passes": True}]
    world.write({"prd.json": json.dumps({"userStories": stories})})
    world.overnight("init", "--from", "prd.json")
    [only] = world.features().values()
    assert (only["name"], only["test_case"], only["passes"]) == ("One", "It holds 1", False)


def test_bad_input_gets_one_message_and_changes_nothing(world):
    files = {"empty.md": b"\xef\xbb\xbf \r\n", "latin.md": b"ok\ncaf\xe9", "huge.md": b"x" * 2_000_001}
    files |= {"list.json": b'{"features": [,]}', "toml/overnight.toml": b"jobs = = 1"}
    files |= {"key/overnight.toml": b"jbos = 1", "code/src/app.py": b"x = 1"}
    for path, content in files.items():
        (world.repo / path).parent.mkdir(parents=True, exist_ok=True)
        (world.repo / path).write_bytes(content)
    before = state(world)
    for words, cause, env in [
        ((), "Give a spec", {}),
        (("",), "is empty", {}),
        (("missing.md",), "no spec file", {}),
        (("toml",), "is a folder", {}),
        (("empty.md",), "is empty", {}),
        (("latin.md",), "line 2: this is not UTF-8", {}),
        (("huge.md",), "limit of 2 MB", {}),
        (("--from", "list.json"), "line 1, column 15", {}),
        (("A shop", "-C", "toml"), "line 1", {}),
        (("A shop", "-C", "key"), "`jobs`", {}),
        (("A shop", "-C", "code"), "Commit your code first", {}),
        (("A shop", "-C", "empty.md"), "no folder", {}),
        (("A shop", "--model", "nonsense:model"), "nonsense", {}),
        (("A shop", "--sandbox", "cardboard"), "sandbox", {}),
        (("A shop", "-C", "new/shop"), "ANTHROPIC_API_KEY", dict.fromkeys(world.server.env)),
    ]:
        done = world.overnight("init", *words, status=2, env=env)
        assert (cause in done.err, done.err.count("overnight: ")) == (True, 1), done.err
        assert state(world) == before
    assert world.server.requests == []


def test_an_init_that_fails_three_rounds_or_gives_up_leaves_nothing(world):
    world.model.on("Initialize", [])
    assert "After 3 rounds" in world.overnight("init", "A shop", "-C", "new/shop", status=3).out
    prompts = world.prompts("Initialize")
    assert len(prompts) == 3
    assert all(words in prompts[1] for words in ("list is empty", "No runner", "There is no init.sh"))

    world.model.on("Initialize", call("give_up", reason="Too vague.", question="What does it sell?"))
    assert "What does it sell?" in world.overnight("init", "A shop", status=3).out
    assert list(world.repo.iterdir()) == []


def test_the_setup_has_to_work_twice_and_the_list_has_to_be_valid(world):
    world.model.on(
        "Initialize",
        None,
        [write("init.sh", "mkdir build\n") + call("add_features", features=[feature(2, 1, spec="Large")])],
        [
            write("init.sh", "true\n")
            + call("add_features", features=[feature(1, spec="small")], context_sections=["Numbers", "Why"])
        ],
    )
    world.model.features, world.model.files = [feature(1, 2)], {"init.sh": "false\n"}
    world.overnight("init", SPEC)

    _, second, third = world.prompts("Initialize")
    assert all(words in second for words in ("F002, which is unknown", "Small, Large, Why", "clean checkout"))
    assert all(words in third for words in ("cycle", "Small, Why", "run again"))
    assert [each["spec"] for each in world.features().values()] == ["Small", "Large"]


def test_the_setup_may_change_no_file_and_the_runner_has_to_catch_its_canary(world):
    blind = Shell.runner | {"canary_source": "# {token}\ntrue\n"}
    world.model.on("Initialize", None, write("init.sh", "true\n"), call("set_checks", runners=[Shell.runner]))
    world.model.files = {"init.sh": "echo more >> AGENTS.md\n", "features.json": "{}"}
    world.model.checks = {"runners": [blind], "lint": ["false"]}
    world.overnight("init", "A shop")

    _, second, third = world.prompts("Initialize")
    assert all(
        words in second for words in ("changes tracked files: AGENTS.md", "features.json were dropped")
    )
    assert all(words in third for words in ("canary", "`false` has to pass already"))


def test_a_feature_may_come_from_the_opening_under_the_spec_s_title(world):
    sections = ["Small", "Large", "Why", "Numbers"]
    world.init(*(feature(n, spec=title) for n, title in enumerate(sections, 1)), spec=SPEC)
    assert [each.get("spec") for each in world.features().values()] == [*sections[:3], None]


def test_a_long_spec_is_read_in_parts(world):
    world.model.features = [feature(1, spec="Small"), feature(2, spec="Large")]
    world.write({"spec.md": f"## Small\n\n{'Many words. ' * 6000}\n\n## Large\n\nTwo.\n"})
    world.overnight("init", "spec.md")
    briefing = world.server.requests[0].texts[0]
    assert "line 5: Large" in briefing
    assert "Many words" not in briefing
