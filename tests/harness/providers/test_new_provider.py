"""A provider with a protocol of its own takes one class and one line in PROVIDERS."""

import pytest

from harness.messages import Reply, Usage
from harness.providers import endpoints
from harness.providers.base import ModelProfile, Provider
from harness.providers.endpoints import PROVIDERS
from harness.retry import ProviderError
from repository.errors import BadInput
from tests.harness.providers.talk import Talk

PRICES = {"echo-1": {"input": 1, "output": 2}}


class EchoClient:
    requests = 0

    async def close(self):
        pass


class EchoProvider(Provider):
    """It fails once, and then repeats the prompt. It sends nothing anywhere."""

    default_url = "https://echo.example"
    url_variable = "ECHO_BASE_URL"
    key_variables = ("ECHO_API_KEY",)
    default_model = "echo-1"
    bare_ids = r"echo-\d"

    def profile(self, model_id, window):
        return ModelProfile.unknown(window)

    def create_client(self):
        return EchoClient()

    async def request(self, request, progress):
        client = await self.client()
        client.requests += 1
        if client.requests == 1:
            raise ProviderError("transient", f"Try again, {self.endpoint.key}.")
        progress.usage, progress.finished = Usage(input=1_000_000, output=1_000_000), True
        return Reply(model=request.model_id, stop="end", text=request.conversation.entries[-1].blocks[0])

    async def list_models(self):
        pass


async def test_a_new_provider_gets_names_keys_retries_and_prices(models, monkeypatch, clock):
    monkeypatch.setitem(PROVIDERS, "echo", EchoProvider)
    with pytest.raises(BadInput, match="Set ECHO_API_KEY"):
        models("echo-1", prices=PRICES)

    monkeypatch.setenv("ECHO_API_KEY", "dummy-echo-key")
    chosen = models(prices=PRICES)
    talk = Talk(chosen.get())
    reply = await talk.say("Hello.")
    assert (reply.model, reply.text, reply.cost_usd) == ("echo:echo-1", "Hello.", 3)
    assert [why for why, _ in talk.waits] == ["echo:echo-1 at https://echo.example: Try again, [key]."]
    assert chosen.secrets() == ["dummy-echo-key"]


def test_the_registry_lists_a_new_providers_variables_and_prefix(monkeypatch):
    monkeypatch.setitem(PROVIDERS, "echo", EchoProvider)
    assert endpoints.key_variables() == [
        *("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "OPENAI_API_KEY", "ECHO_API_KEY", "OVERNIGHT_API_KEY")
    ]
    assert endpoints.key_settings() == ["anthropic_api_key", "openai_api_key", "api_key"]
    assert endpoints.header_variables() == ["ANTHROPIC_CUSTOM_HEADERS", "OPENAI_CUSTOM_HEADERS"]
    assert {"ECHO_BASE_URL", "OLLAMA_HOST", "OPENAI_ORG_ID"} <= set(endpoints.connection_variables())
    assert endpoints.model_name_forms()[-1] == "echo:ID"
