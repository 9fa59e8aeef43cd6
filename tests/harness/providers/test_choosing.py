"""From settings to a model, an endpoint and a key."""

import subprocess
import sys

import pytest

from harness.providers.endpoints import Endpoints
from repository.errors import BadInput
from tests.harness.providers.talk import NAMES, Talk
from tests.model_server import KEYS, ModelServer, say

HOSTED = "https://models.example/v1"


async def test_with_no_model_the_key_that_is_set_decides(models, monkeypatch):
    with pytest.raises(BadInput, match=r"ANTHROPIC_API_KEY or OPENAI_API_KEY.*overnight demo"):
        models()
    monkeypatch.setenv("ANTHROPIC_API_KEY", " ")
    assert models(openai_api_key="from-my-file").default == "openai:gpt-6.2-sol"
    monkeypatch.setenv("ANTHROPIC_API_KEY", "from-my-shell\r\n")
    chosen = models(openai_api_key="from-my-file", anthropic_api_key="overridden")
    assert chosen.default == "anthropic:claude-opus-5-6"
    assert chosen.secrets() == ["from-my-shell", "from-my-file"]


@pytest.mark.slow
async def test_each_way_of_writing_a_name_gives_the_one_model(server, models):
    chosen = models(" Claude-Opus-5-6 ")
    assert chosen.get() is chosen.get("Anthropic: claude-opus-5-6") is chosen.get("claude-opus-5-6")
    assert chosen.get("gpt-6-sol").name == "openai:gpt-6-sol"
    assert chosen.get("ollama:qwen3:8b").name == "ollama:qwen3:8b"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "opus"}, "not a model's name"),
        ({"model": "anthropic:"}, "not a model's name"),
        ({"model": "chat:a\x1bb"}, "not a model's name"),
        ({"model": "gemini:pro"}, "Unknown provider 'gemini'"),
        ({"model": "claude-opsu-5-6"}, "Unknown model .* Did you mean anthropic:claude-opus-5-6"),
        ({"model": "anthropic:gpt-6-sol"}, "Did you mean openai:gpt-6-sol"),
        ({"model": "anthropic:small", "base_url": "http://127.0.0.1:1"}, "Unknown model"),
        ({"model": "openai:gpt-6-sol"}, "Set OPENAI_API_KEY"),
        ({"model": "chat:small"}, "--base-url"),
        ({"model": "chat:small", "base_url": "localhost:8080"}, "http or https"),
        ({"model": "chat:small", "base_url": "http://localhost:port"}, "http or https"),
        ({"model": "chat:small", "base_url": HOSTED}, "Set OVERNIGHT_API_KEY"),
        ({"model": "chat:small", "base_url": HOSTED, "api_key": "k"}, "No price is known.*session_tokens"),
        ({"model": "chat:small", "base_url": HOSTED, "api_key": "k\u200b"}, "Copy the key again"),
        *(
            ({f"{role}_model": "gpt-6-sol"}, "OPENAI_API_KEY")
            for role in ("fallback", "review", "explore", "escalate")
        ),
    ],
)
async def test_bad_settings_say_how_to_go_on(models, options, message):
    with pytest.raises(BadInput, match=message):
        models(anthropic_api_key="a-key", **options)


async def test_an_unknown_price_needs_a_price_or_a_cap_except_on_a_local_server(models):
    hosted = {"model": "chat:small", "base_url": HOSTED, "api_key": "k"}
    assert models(**hosted, token_cap=True).get().window == 128_000
    assert models(**hosted, prices={"small": {"input": 1, "output": 2}}).default == "chat:small"
    assert models("chat:deepseek-chat", base_url="https://api.deepseek.com", api_key="k").get().window
    for host in ("localhost", "[::1]", "192.168.1.7", "gpu-box", "gpu.local"):
        assert models("chat:small", base_url=f"http://{host}:8080").get().window == 32_768


@pytest.mark.parametrize("name", [*NAMES.values(), "ollama:small"])
@pytest.mark.parametrize(("own", "header"), [(None, "Authorization"), ("the-gateways-key", "authorization")])
@pytest.mark.slow
async def test_no_choice_of_model_sends_a_vendors_key_to_base_url(
    server, models, monkeypatch, name, own, header
):
    for variable in ("ANTHROPIC_AUTH_TOKEN", "OPENAI_ADMIN_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID"):
        monkeypatch.setenv(variable, "dummy-other")
    for vendor in ("ANTHROPIC", "OPENAI"):
        monkeypatch.setenv(f"{vendor}_CUSTOM_HEADERS", f"X-Token: dummy-custom\n{header}: dummy-auth")
    with ModelServer(lambda request: say("Hi.")) as gateway:
        assert (await Talk(models(name, base_url=gateway.url, api_key=own).get()).say()).text == "Hi."
    [request] = gateway.requests
    assert request.headers["authorization"] == f"Bearer {own or 'none'}"
    assert "dummy" not in str(request.headers)


@pytest.mark.slow
async def test_a_vendor_gets_its_own_key_and_never_that_of_base_url(server, models):
    with ModelServer(lambda request: say("Hi.")) as gateway:
        roles = {"review_model": NAMES["responses"], "fallback_model": "chat:small"}
        chosen = models(NAMES["anthropic"], base_url=gateway.url, api_key="the-gateways-key", **roles)
        for name in (None, *roles.values()):
            await Talk(chosen.get(name)).say()
    assert [r.headers["authorization"] for r in server.requests] == [f"Bearer {key}" for key in KEYS.values()]
    assert [r.model for r in gateway.requests] == ["small"]


@pytest.mark.parametrize(
    ("name", "written", "used"),
    [
        ("anthropic:x", "http://localhost:1/v1/", "http://localhost:1"),
        ("chat:x", "http://localhost:1", "http://localhost:1/v1"),
        ("chat:x", " http://localhost:1/api/v1/chat/completions", "http://localhost:1/api/v1"),
        ("ollama:x", None, "http://127.0.0.1:11434/v1"),
    ],
)
def test_an_address_may_be_written_in_any_usual_way(name, written, used):
    endpoints = Endpoints(written, None, {})
    endpoints.assign_base_url([name])
    assert endpoints.find(name).url == used


@pytest.mark.slow
async def test_a_server_on_loopback_is_not_asked_for_through_a_proxy(talk, server, monkeypatch):
    with ModelServer(lambda request: say("Proxied.")) as proxy:
        for name in ("http_proxy", "HTTP_PROXY"):
            monkeypatch.setenv(name, proxy.url)
            monkeypatch.delenv(name.replace("http", "no").replace("HTTP", "NO"), raising=False)
        assert (await talk.say()).text == "Done."


@pytest.mark.slow
async def test_a_proxy_variable_that_cannot_work_is_named(server, models, monkeypatch):
    monkeypatch.setenv("https_proxy", "gopher://127.0.0.1:1")
    chosen = models("chat:small", base_url=server.url.replace("http", "https"))
    chosen.warm()
    failure = await Talk(chosen.get()).say()
    assert failure.kind == "account" and "proxy" in failure.message


@pytest.mark.slow
def test_an_sdk_is_imported_only_by_warming_and_only_the_one_in_use():
    program = """
import sys, threading
from harness.models import ModelOptions, Models
def loaded(): print(*(name for name in ("genai_prices", "anthropic", "openai") if name in sys.modules))
loaded()
models = Models(ModelOptions(), token_cap=False)
loaded()
models.warm()
[thread.join() for thread in threading.enumerate()[1:]]
loaded()
"""
    shown = subprocess.check_output(
        [sys.executable, "-c", program], env={"OPENAI_API_KEY": "dummy"}, text=True
    )
    assert shown.splitlines() == ["", "genai_prices", "genai_prices openai"]
