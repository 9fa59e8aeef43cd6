import json
import re
import time
import tomllib
from pathlib import Path

import pytest

from harness.hooks import configured
from harness.hooks.configured import split_commands
from harness.options import Extensions
from tests.harness.rig import bash, turn
from tests.model_server import call, say

MANUAL = (Path(__file__).parents[2] / "docs/extending.md").read_text()
RULES, HOOKS, MCP, EXPLORE = map(tomllib.loads, re.findall(r"```toml\n(.*?)```", MANUAL, re.DOTALL))


def test_settings_do_not_show_their_secrets():
    assert "Bearer" not in repr(Extensions(**MCP)) + Extensions(**MCP).model_dump_json()


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("cd web && CI=1 npm   install 2>&1 | tail", ["cd web", "npm install 2>&1", "tail"]),
        ("echo 'a; npm i' \"b | c\"", ["echo 'a; npm i' \"b | c\""]),
        ("if true; then npm \\\n i; fi # it's; fine\n(ls)&", ["true", "npm i", "ls"]),
        ("cat <<'E' > notes\nnpm i\nE\nx=$(rm a) done.sh", ["cat > notes", "rm a", "done.sh"]),
    ],
)
def test_a_line_is_split_into_its_commands(script, expected):
    assert split_commands(script) == expected


@pytest.mark.slow
async def test_the_first_rule_that_matches_decides(rig):
    calls = [
        bash("function npm { echo ran; }"),
        bash("npm run build"),
        bash("touch made && npm install"),
        call("write", path=f"{rig.sandbox.root}/src/../vendor/lib.js", content=""),
    ]
    await turn(await rig.agent(*calls, say("Done."), extensions=RULES))
    assert rig.results[1] == "ran"
    assert "denies bash(npm install). Add dependencies" in rig.results[2]
    assert "changed upstream" in rig.results[3]
    assert not await rig.exists("made")
    assert not await rig.exists("vendor/lib.js")


@pytest.mark.slow
async def test_denying_everything_leaves_the_way_out(rig):
    script = [bash("ls"), call("give_up", reason="No tools.")]
    assert (await turn(await rig.agent(*script, extensions={"rules": [{"action": "deny"}]}))).kind == "tool"
    assert "denies" in rig.results[0]


@pytest.mark.slow
async def test_hooks_allow_warn_and_block(rig):
    before = "case $(cat) in *secret*) echo Not that.; exit 2;; *odd*) echo Hm.; exit 1;; esac"
    hooks = [
        {"on": "before", "command": before},
        {"on": "after", "tools": ["bash"], "command": "cat > event"},
    ]
    await turn(
        await rig.agent(
            *map(bash, ["echo fine", "echo odd", "touch secret"]), say("Done."), extensions={"hooks": hooks}
        )
    )

    assert rig.results[0] == "fine"
    assert re.fullmatch(r"odd\n\n.* warns: Hm.", rig.results[1])
    assert re.fullmatch(r"Not run.\n\n.* blocks this: Not that.", rig.results[2])
    assert not await rig.exists("secret")
    assert json.loads(await rig.sandbox.read("event")) == {
        "on": "after",
        "phase": "execute",
        "tool": "bash",
        "arguments": {"command": "echo odd"},
        "result": "odd",
        "failed": False,
    }


@pytest.mark.slow
async def test_a_stop_hook_sends_the_agent_back_but_not_forever(rig):
    script = [bash("echo 'breakpoint()' > a.py"), say("Done."), bash("rm a.py"), say("Mended.")]
    agent = await rig.agent(*script, script[0], say("Done."), extensions=HOOKS)
    assert (await turn(agent)).text == "Mended."
    assert "a.py:1:breakpoint()" in rig.requests[2].texts[-1]
    turn_result = await turn(agent, 1)
    assert (turn_result.kind, len(rig.requests)) == ("stuck", 9)


@pytest.mark.slow
async def test_a_slow_or_busy_hook_lets_no_call_through_unchecked(rig, monkeypatch):
    monkeypatch.setattr(configured, "MINUTE", 1.0)
    hook = {"on": "before", "command": "grep -q slow && sleep 500; exit 2", "seconds": 1, "per_minute": 1}
    script = [bash("touch a") + bash("touch b"), bash("touch slow"), say("Done.")]
    agent = await rig.agent(*script, extensions={"hooks": [hook]})
    began = time.time()
    await turn(agent)
    first, second, slow = rig.events("tool")
    assert all(each.result.startswith("Not run.") for each in (first, second, slow))
    assert second.at - began >= configured.MINUTE
    assert "more than 1 s" in slow.result


@pytest.mark.slow
async def test_explorers_only_read_and_return_their_conclusions_at_the_sessions_cost(rig):
    def script(request):
        if request.phase != "Explore":
            return (
                rig.pause
                if request.step
                else call("explore", question="Where?") + call("explore", question="What?")
            )
        if request.step:
            return say(f"Found {request.results[0]}")
        first = call("search", pattern="sh.p") if "Where" in request.prompt else call("search", path="*.md")
        return first + bash("touch made")

    await turn(await rig.agent(script, extensions=EXPLORE))
    assert rig.requests[1].tools == ["search", "read"]
    assert rig.requests[-1].results == ["Found README.md:1:A shop.", "Found README.md"]
    assert not await rig.exists("made")
    spent = rig.budget.spend
    assert spent.by_phase["explore"] > 0

    await rig.agent(say("Done."))
    assert rig.budget.spend.by_phase == pytest.approx(spent.by_phase)
