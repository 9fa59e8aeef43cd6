"""A scripted model on loopback that speaks three protocols and holds its clients to the vendors' rules.

def script(request):
    return call("bash", command="ls") if request.step == 0 else say("Done.")

with ModelServer(script) as server:
    ...  # run a client with server.env
    assert not server.violations
"""

from tests.model_server.answers import (
    BILLING,
    Answer,
    bad_key,
    billing,
    call,
    cut,
    drop,
    error,
    error_event,
    flex_unavailable,
    in_turn,
    overflow,
    overloaded,
    rate_limited,
    raw_call,
    say,
    stop,
    think,
    tokens,
    unknown_model,
)
from tests.model_server.request import Request
from tests.model_server.server import KEYS, ModelServer

__all__ = [
    "BILLING",
    "KEYS",
    "Answer",
    "ModelServer",
    "Request",
    "bad_key",
    "billing",
    "call",
    "cut",
    "drop",
    "error",
    "error_event",
    "flex_unavailable",
    "in_turn",
    "overflow",
    "overloaded",
    "rate_limited",
    "raw_call",
    "say",
    "stop",
    "think",
    "tokens",
    "unknown_model",
]
