"""The scripted server can say no: each of its rules refuses a request that breaks it."""

import copy
import json
import urllib.error
import urllib.request

import pytest

from tests.harness.providers.talk import NAMES, Talk
from tests.model_server import call, say

pytestmark = pytest.mark.slow

PATHS = {"anthropic": "messages", "responses": "responses", "chat": "chat/completions"}
MARK = {"cache_control": {"type": "ephemeral", "ttl": "5m"}}
# Each history is: prompt, reply with a call, result, reply, effort item (not on chat), prompt.
BREAKS = {
    "anthropic": [
        (lambda b, h: b["messages"].pop(2), "needs exactly one result"),
        (lambda b, h: b["messages"].insert(2, b["messages"][0]), "right after their calls"),
        (lambda b, h: b["messages"][1]["content"].pop(0), "must be sent back"),
        (lambda b, h: b["messages"][1]["content"][0].update(thinking="Other."), "was changed"),
        (lambda b, h: b["system"][0].update(text="Other."), "different conversation"),
        (lambda b, h: b["messages"][2]["content"][0].update(content="Trimmed."), "different conversation"),
        (lambda b, h: b["messages"].insert(2, b["messages"].pop(4)), "right before user text"),
        (lambda b, h: h.pop("anthropic-beta"), "beta header"),
        (lambda b, h: b.update(model="claude-sonnet-5"), "takes no effort items"),
        (lambda b, h: b["cache_control"].update(ttl="1h"), "1h breakpoints"),
        (lambda b, h: [b["messages"][at]["content"][-1].update(MARK) for at in (0, 1, 2)], "at most 4"),
        (lambda b, h: b["messages"][-1]["content"][0].update(text=" "), "must not be empty"),
        (lambda b, h: b["messages"][-1]["content"][0].update(colour="red"), "SDK's types"),
        (lambda b, h: b.update(temperature=0), "SDK's types"),
        (lambda b, h: b.update(messages=b["messages"][:4]), "end with user input"),
    ],
    "responses": [
        (lambda b, h: b["input"].pop(2), "must be sent back"),
        (lambda b, h: b["input"][2].pop("encrypted_content"), "was changed"),
        (lambda b, h: b["input"].insert(-1, b["input"][-2]), "right before a user message"),
        (lambda b, h: b.update(model="gpt-5.5"), "no configuration updates"),
        (lambda b, h: b.update(model="gpt-6.2-sol", service_tier="flex"), "no flex"),
        (lambda b, h: b["input"][-2]["reasoning"].update(effort="huge"), "SDK's types"),
    ],
    "chat": [
        (lambda b, h: b["messages"][2].pop("reasoning_content"), "must be sent back"),
        (lambda b, h: b["messages"][2]["tool_calls"][0].pop("extra_content"), "thought signature"),
        (lambda b, h: b["messages"].insert(1, b["messages"][0]), "only the first"),
        (lambda b, h: b["messages"][3].pop("content"), "SDK's types"),
    ],
}


def post(server, protocol, body, headers):
    kept = {name: headers[name] for name in ("authorization", "anthropic-beta") if name in headers}
    request = urllib.request.Request(f"{server.url}/v1/{PATHS[protocol]}", json.dumps(body).encode(), kept)
    try:
        response = urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request)
    except urllib.error.HTTPError as error:
        response = error
    with response:
        return response.status, response.read().decode()


@pytest.fixture
async def sound(talk, server):
    server.script = lambda request: say("Done.") if request.step else call("bash", command="ls")
    await talk.say("# Plan F001", effort="xhigh")
    await talk.answer()
    await talk.say("# Execute F001", effort="high")
    return server.requests[-1]


async def test_each_rule_refuses_its_breach(sound, server, protocol):
    assert post(server, protocol, sound.body, sound.headers)[0] == 200
    for spoil, why in BREAKS[protocol]:
        body, headers = copy.deepcopy((sound.body, sound.headers))
        spoil(body, headers)
        assert post(server, protocol, body, headers)[0] == 400, why
        assert why in "".join(server.violations)
        server.violations.clear()


@pytest.mark.parametrize("protocol", ["anthropic", "responses"])
async def test_a_change_of_the_requests_own_effort_misses_the_cache(sound, server, protocol):
    name = "output_config" if protocol == "anthropic" else "reasoning"
    post(server, protocol, sound.body | {name: {"effort": "low"}}, sound.headers)
    assert (sound.cache_miss, server.requests[-1].cache_miss) == (False, True)


async def test_a_script_that_raises_is_a_violation(server, models):
    server.script = lambda request: pytest.fail("Not expected.")
    assert (await Talk(models(NAMES["chat"]).get()).say()).kind == "rejected"
    assert "Not expected." in server.violations.pop()
