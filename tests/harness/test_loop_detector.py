import pytest

from tests.harness.rig import bash, turn
from tests.model_server import call, say

pytestmark = pytest.mark.slow

TEST = "echo 'FAILED test_total: 12 != 13'; echo \"1 failed in 0.$RANDOM\"s; false"


def warnings(rig):
    return [step for step, result in enumerate(rig.results, 1) if "going in circles" in result]


@pytest.mark.parametrize("failing", [bash(TEST), bash(f"({TEST}) | tail"), call("read", path="gone")])
async def test_the_same_failing_call_gets_a_warning_and_then_ends_with_a_lesson(rig, failing):
    turn_result = await turn(await rig.agent(failing))
    assert (turn_result.kind, warnings(rig), len(rig.requests)) == ("stuck", [3], 5)
    assert "failed the same way 5 times, with no file changed" in turn_result.text


async def test_fruitless_edits_through_bash_are_seen(rig):
    turn_result = await turn(await rig.agent(lambda request: bash(f"echo {request.step} > café.py; {TEST}")))
    assert (turn_result.kind, warnings(rig), len(rig.requests)) == ("stuck", [5], 8)
    assert "edits to café.py made no difference" in turn_result.text


async def test_steps_with_nothing_new_end_the_turn(rig):
    turn_result = await turn(await rig.agent(lambda request: bash(f"echo {request.step % 2}")))
    assert (turn_result.kind, warnings(rig), len(rig.requests)) == ("stuck", [22], 27)


async def test_a_restart_does_not_reset_the_count(rig):
    await turn(await rig.agent(*[bash(TEST)] * 4, rig.pause))
    assert (await turn(await rig.agent(bash(TEST)))).kind == "stuck"
    assert len(rig.results) == 5


HONEST = {
    "distinct steps": [f"echo {n}" for n in range(200)],
    "searches that find nothing": [f"grep nothing{n} README.md" for n in range(12)],
    "edits that change the result": [
        c for n in range(10) for c in (f"echo {n} > a", "cat a; echo failed; false")
    ],
    "a test rerun as other files are built": [c for n in range(10) for c in (f"echo x > part{n}", TEST)],
}


@pytest.mark.parametrize("work", HONEST)
async def test_honest_work_is_left_alone(rig, work):
    turn_result = await turn(await rig.agent(*map(bash, HONEST[work]), say("Done."), phase_steps=300))
    assert (turn_result.kind, warnings(rig)) == ("done", [])
