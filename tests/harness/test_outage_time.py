"""The time that a provider takes to fail is not the session's."""

import time

from tests.harness.rig import turn
from tests.model_server import error


async def test_a_request_that_fails_uses_none_of_the_session_s_minutes(rig):
    def fail_slowly(request):
        time.sleep(0.5)
        return error(400)

    agent = await rig.agent(fail_slowly)
    began = time.monotonic()
    assert (await turn(agent)).kind == "fault"
    assert agent.budget.spend.seconds <= time.monotonic() - began - 0.5
