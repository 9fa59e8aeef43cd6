"""No request is sent once a cap is reached, and a provider's failures cost no attempt."""

import pytest

from tests.model_server import cut
from tests.running import last_summary
from tests.toy import write

LONG_AND_CUT = write("app/f001", "word " * 60_000) + cut()
"""About 37,000 tokens arrive, which cost about $0.75."""


@pytest.mark.parametrize(
    ("arguments", "variables", "said"),
    [
        (["--budget", "0.5"], {}, "budget of $0.50"),
        ([], {"OVERNIGHT_BUDGET__SESSION_USD": "0.5"}, "$0.50 for the session"),
        ([], {"OVERNIGHT_BUDGET__SESSION_TOKENS": "35000"}, "35,000 tokens"),
    ],
    ids=["run", "session", "tokens"],
)
def test_a_cut_reply_that_reaches_a_cap_is_not_asked_for_again(project, arguments, variables, said):
    world = project()
    variables = variables | {"OVERNIGHT_FALLBACK_MODEL": "openai:gpt-6.1-sol"}
    world.model.on("Execute", LONG_AND_CUT)
    done = world.run(*arguments, env=variables, status=None)
    assert said in " ".join(done.out.split())
    assert [request.phase for request in world.server.requests] == ["Plan", "Plan", "Execute"]
    assert 0.5 < last_summary(world)["cost_usd"] < 1

    world.model.on("Execute", None)
    world.run(*arguments, env=variables)
    assert (world.passing(), world.trailers("Attempted")) == (["F001"], [])
    assert len(world.prompts("Plan F001")) == 1
