"""The retry policy, on every protocol."""

import asyncio
import socket
import time
from email.utils import formatdate

import pytest

from harness import retry
from tests.harness.providers.talk import NAMES, Talk
from tests.model_server import (
    BILLING,
    KEYS,
    bad_key,
    billing,
    call,
    cut,
    drop,
    error,
    error_event,
    in_turn,
    overflow,
    overloaded,
    rate_limited,
    say,
    stop,
    unknown_model,
)
from tests.sandbox.project import eventually

pytestmark = pytest.mark.usefixtures("clock")
RM = call("bash", command="rm -r build/old")
PASSING = {
    "overload": overloaded(),
    "gateway": error(502),
    "timeout": error(408),
    "rate limit": rate_limited(),
    "reset": drop(),
    "reset in a call": RM + drop(),
    "cut in a call": RM + cut(),
    "cut after a whole call": RM + RM + cut(),
    "error event": RM + error_event(),
    "rate limit event": error_event(rate_limited()),
}
FINAL = {
    "bad key": (bad_key(), "account"),
    "forbidden": (error(403), "account"),
    "unknown model": (unknown_model(), "account"),
    "billing event": (error_event(billing("insufficient_quota")), "account"),
    "overflow": (overflow(), "overflow"),
    "overflow event": (error_event(overflow()), "overflow"),
    "too large": (error(413), "overflow"),
    "invalid": (error(400), "rejected"),
    "policy": (error_event(error(400, code="misalignment_policy_violation")), "rejected"),
    "above a minute's allowance": (error(429, "Request too large for this model."), "rejected"),
} | {kind: (billing(kind), "account") for kind in BILLING}


@pytest.mark.slow
async def test_a_passing_failure_is_retried_and_nothing_of_it_is_kept(talk, server):
    for name, failure in PASSING.items():
        server.script, talk.waits = in_turn(failure, say("Done.")), []
        reply = await talk.say()
        assert (reply.text, reply.calls, len(talk.waits)) == ("Done.", [], 1), name
        assert server.requests[-1].body == server.requests[-2].body


@pytest.mark.slow
async def test_a_final_failure_is_not_retried(talk, server):
    for name, (failure, kind) in FINAL.items():
        server.script = in_turn(failure)
        assert (await talk.say()).kind == kind, name
    assert (len(server.requests), talk.waits) == (len(FINAL), [])


@pytest.mark.slow
async def test_a_rate_limit_is_waited_out_for_hours(talk, server, clock):
    server.script = in_turn(rate_limited(3600), rate_limited(3600), say("Done."))
    assert (await talk.say()).text == "Done."
    assert [round(seconds, -1) for _, seconds in talk.waits] == [3600, 3600]
    assert clock.ahead == pytest.approx(7200)


@pytest.mark.slow
async def test_a_rate_limit_that_outlasts_the_night_is_not_waited_for(talk, server):
    server.script, talk.seconds = in_turn(rate_limited(3600)), 600
    failure = await talk.say()
    assert (failure.kind, talk.waits) == ("unavailable", []) and "holds until" in failure.message


@pytest.mark.slow
async def test_a_limit_that_asks_for_no_wait_is_not_hammered(talk, server):
    server.script, talk.seconds = in_turn(rate_limited(0)), 300
    assert (await talk.say()).kind == "unavailable"
    assert len(server.requests) < 25


@pytest.mark.slow
async def test_nothing_is_sent_after_sleeping_past_the_deadline(talk, server, clock):
    server.script, talk.seconds, clock.pace = in_turn(rate_limited(30), say("Late.")), 600, 10_000
    assert (await talk.say()).kind == "unavailable"
    assert len(server.requests) == 1


@pytest.mark.slow
async def test_jobs_share_one_view_of_the_rate_limit(talk, server):
    server.script, talk.seconds = in_turn(rate_limited(900), say("Done.")), 60
    await talk.say()
    other = Talk(talk.model)
    assert (await other.say()).text == "Done."
    assert [round(seconds, -1) for _, seconds in other.waits] == [900]


@pytest.mark.slow
async def test_lasting_overload_ends_in_a_bounded_time(talk, server, clock):
    server.script = in_turn(overloaded())
    assert (await talk.say()).kind == "unavailable"
    assert 600 < clock.ahead < 900


@pytest.mark.parametrize("failure", [overloaded(), rate_limited(3600)])
@pytest.mark.slow
async def test_a_fallback_shortens_the_wait(server, models, clock, failure):
    server.script = lambda request: failure if request.protocol == "anthropic" else say("Here.")
    model = models(NAMES["anthropic"], fallback_model=NAMES["responses"]).get()
    assert (await Talk(model).say()).kind == "unavailable"
    assert clock.ahead < 20
    assert (await Talk(model.fallback).say()).text == "Here."
    assert model.fallback.fallback is None


@pytest.mark.slow
async def test_cut_streams_are_paid_for_and_so_are_few(server, models):
    server.script = in_turn(RM + cut())
    talk = Talk(models(NAMES["anthropic"]).get())
    failure = await talk.say()
    assert (failure.kind, len(server.requests)) == ("unavailable", retry.FEW_TRIES)
    assert [each.usage.prompt for each in talk.charges] == [each.usage.prompt for each in server.requests]
    assert all(each.cost_usd > 0 for each in talk.charges)


@pytest.mark.slow
async def test_anthropics_own_stop_reasons(server, models):
    talk = Talk(models(NAMES["anthropic"]).get())
    server.script = in_turn(RM + stop("schema_enforcement_failed"), say("Again."))
    assert (await talk.say()).text == "Again."
    server.script = in_turn(RM + stop("server_timeout"))
    assert (await talk.say()).stop == "length"
    server.script = in_turn(RM + stop("model_context_window_exceeded"))
    failure = await talk.say()
    assert failure.kind == "overflow" and talk.charges[-1].cost_usd > 0


@pytest.mark.slow
async def test_a_server_that_is_not_running_fails_within_seconds(protocol, models, clock):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unused.getsockname()[1]}"
        failure = await Talk(models(NAMES[protocol], base_url=url).get()).say()
    assert (
        failure.kind == "unavailable"
        and url in failure.message
        and "Is the server running?" in failure.message
    )
    assert clock.ahead < 2


@pytest.mark.slow
async def test_a_server_that_goes_away_is_waited_for(talk, server, clock):
    await talk.say()
    server.__exit__()
    assert (await talk.say()).kind == "unavailable"
    assert clock.ahead > 600


@pytest.mark.slow
async def test_an_error_shows_neither_the_key_nor_control_characters(talk, server):
    server.script = lambda r: error(401, f"\x1b[2JWrong key: {r.headers['authorization']} " + "x" * 5000)
    message = (await talk.say()).message
    assert not any(key in message for key in KEYS.values())
    assert message.isprintable() and len(message) < 1000 and "_API_KEY" in message


@pytest.mark.slow
async def test_a_cancelled_request_leaves_the_model_usable(talk, server):
    await talk.say()
    server.delay = 600
    asking = asyncio.create_task(talk.say())
    await eventually(lambda: len(server.requests) == 2)
    asking.cancel()
    with pytest.raises(asyncio.CancelledError):
        await asking
    server.delay = 0
    assert (await talk.ask()).text == "Done."


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [({"retry-after-ms": "1500", "retry-after": "2"}, 1.5), ({"retry-after": "soon"}, None)]
    + [({"retry-after": odd}, None) for odd in ("nan", "inf", "-1", "")],
)
def test_retry_after_in_its_forms(headers, seconds):
    assert retry.classify(429, None, headers).retry_after == seconds


def test_retry_after_as_a_date():
    headers = {"retry-after": formatdate(time.time() + 3600, usegmt=True)}
    assert retry.classify(429, None, headers).retry_after == pytest.approx(3600, abs=60)


@pytest.mark.parametrize(
    ("status", "body", "kind"),
    [
        (400, {"message": "This model's maximum context length is 4096 tokens."}, "overflow"),
        (400, [{"error": {"message": "API key not valid.", "code": 400}}], "account"),
        (200, {"code": 402, "message": "Insufficient credits"}, "account"),
        (200, {"code": 502, "message": "Provider returned error"}, "transient"),
        (429, {"message": "Too many tokens: prompt is too long for your limit"}, "rate_limit"),
        (502, "<html>Bad Gateway</html>", "transient"),
    ],
)
def test_errors_of_compatible_servers(status, body, kind):
    assert retry.classify(status, body).kind == kind
