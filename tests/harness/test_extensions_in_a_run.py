"""What a team can add to the loop, through the command line. Unused, it costs nothing."""

import json
import sys
from pathlib import Path

from tests.model_server import call, say
from tests.toy import bash, write

CODE = write("app/f001", "1\n")


def configure(world, text):
    world.commit({"overnight.toml": f"{text}\n{world.read('overnight.toml')}\n"})


def results(world):
    """Of the first reply in Execute."""
    return next(each for each in world.server.requests if each.phase == "Execute" and each.step == 1).results


def test_what_is_not_used_adds_no_tool_word_or_request(world):
    world.init().run()
    requests = world.server.requests
    assert [each.phase for each in requests] == ["Plan", "Plan", "Execute", "Execute", "Review"]
    standard = {"bash", "read", "write", "edit", "setup", "give_up"}
    assert {tool for each in requests for tool in each.tools} == standard | {"amend_check", "verdict"}
    sent = " ".join(item.text for each in requests for item in each.items).lower()
    assert not [word for word in ("skill", "explore", "hook", "mcp", "garden") if word in sent]


def test_a_syntax_error_is_in_the_result_of_the_write_that_made_it(world):
    world.init().model.on(
        "Execute", [write("a.py", "def f(:\n") + CODE, call("edit", path="a.py", old="(:", new="(): pass")]
    )
    world.run()
    assert "syntax" in results(world)[0].lower() and "line 1" in results(world)[0].lower()
    assert world.read("a.py") == "def f(): pass"


def test_rules_and_hooks_block_with_their_reasons(world):
    configure(
        world.init(),
        """rules = [{action = "deny", match = "touch *", reason = "Use write."}]
hooks = [
  {on = "before", tools = ["write"], command = "! grep -q vendor/ || { echo Not ours.; exit 2; }"},
  {on = "stop", command = "! test -e draft || { echo Remove the draft.; exit 2; }"},
]""",
    )
    first = bash("touch x") + write("vendor/y", "") + write("draft", "") + CODE
    world.model.on("Execute", [first, say("Done."), bash("rm draft")])
    world.run()
    assert "Use write." in results(world)[0] and "Not ours." in results(world)[1]
    assert any("Remove the draft." in each.texts[-1] for each in world.server.requests)
    assert not {"x", "vendor", "draft"} & set(world.git("ls-tree", "--name-only", "HEAD").split())


def test_a_real_mcp_servers_tool_is_called_in_a_session(world):
    server = [sys.executable, str(Path(__file__).parents[1] / "harness/mcp_server.py")]
    own = world.home / ".config/overnight/config.toml"
    world.init().model.on("Execute", call("shop__add", a=2, b=40) + CODE)
    own.parent.mkdir(parents=True)
    own.write_text(f"review = false\n[mcp.shop]\ncommand = {json.dumps(server)}\ntools = ['add']\n")
    world.run(env={"XDG_CONFIG_HOME": str(own.parents[1])})
    assert (results(world)[0], world.passing()) == ("42", ["F001"])


def test_each_role_has_its_model_and_the_explorer_returns_only_its_conclusion(world):
    cheap, strong, other, small = "claude-sonnet-5-6", "claude-opus-5-6", "gpt-6.1-sol", "claude-haiku-4-5"
    roles = {"model": cheap, "escalate_model": strong, "review_model": other, "explore_model": small}
    configure(world.init(), "explore = true\n" + "\n".join(f"{k} = '{v}'" for k, v in roles.items()))
    asking = call("explore", question="Where is the runner?") + CODE
    world.model.on(
        "Execute", lambda request: asking if request.model == strong else call("give_up", reason="Hard.")
    )
    world.model.on("Explore", [call("read", path="run-checks"), say("In run-checks.")])

    world.run()

    started = [(each.phase, each.model) for each in world.server.requests if not each.step]
    assert started == [
        *[("Plan", cheap), ("Execute", cheap)] * 2,
        *[("Plan", strong), ("Execute", strong), ("Explore", small), ("Review", other)],
    ]
    assert results(world)[0] == "In run-checks."
    assert json.loads(world.read("progress.txt").rpartition("    = ")[2])["cost_by_phase"]["explore"] > 0
