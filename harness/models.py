"""The models that the settings name, checked before anything is spent."""

import threading
from contextlib import suppress
from typing import Any

from pydantic import Field, FilePath, SecretStr

from harness.agent import LoopBackend
from harness.backend import AgentBackend
from harness.messages import Model
from harness.prices import Price, Pricing, find_listed, nearest_listed
from harness.providers.base import Provider
from harness.providers.endpoints import PROVIDERS, Endpoints, full_name
from harness.providers.provider_model import ProviderModel
from harness.replay import ReplayModel
from harness.retry import ProviderError
from repository.errors import BadInput
from sandbox.options import TRUSTED, Options

LOCAL_WINDOW = 32_768
HOSTED_WINDOW = 128_000


class ModelOptions(Options):
    model: str | None = Field(
        default=None,
        description="`anthropic:ID`, `openai:ID`, `chat:ID` with `base_url`, or `ollama:ID`. "
        "By default, a model of the provider whose key is set.",
    )
    fallback_model: str | None = Field(
        default=None, description="Takes over when a model stays unavailable, or refuses."
    )
    review_model: str | None = Field(default=None, description="Reviews, instead of `model`.")
    explore_model: str | None = Field(default=None, description="Answers `explore`, instead of `model`.")
    escalate_model: str | None = Field(
        default=None, description="Makes a feature's last attempt, instead of `model`."
    )
    base_url: str | None = Field(
        default=None,
        description="The endpoint of the `chat:` models or, if there is none, of `model`'s provider.",
        json_schema_extra=TRUSTED,
    )
    api_key: SecretStr | None = Field(
        default=None,
        description="The key for `base_url`, which never gets another endpoint's key.",
        json_schema_extra=TRUSTED,
    )
    anthropic_api_key: SecretStr | None = Field(
        default=None, description="Used if `ANTHROPIC_API_KEY` is not set.", json_schema_extra=TRUSTED
    )
    openai_api_key: SecretStr | None = Field(
        default=None, description="Used if `OPENAI_API_KEY` is not set.", json_schema_extra=TRUSTED
    )
    prices: dict[str, Price] = Field(
        default={}, description="Prices by model name, where the bundled ones are missing or wrong."
    )
    context_window: int | None = Field(
        default=None,
        ge=1000,
        description="The most input tokens that `model` takes, and any other model whose limit is unknown.",
    )
    flex: bool = Field(
        default=False,
        description="Use OpenAI's flex tier, which is slower and half the price, on models that have it.",
    )
    replay: FilePath | None = Field(
        default=None,
        description="Recorded replies to give instead of any model's, as `overnight demo` does.",
        json_schema_extra=TRUSTED,
    )


class Models:
    """Raises BadInput unless every model that the settings name has an endpoint, a key and a limit."""

    def __init__(self, options: ModelOptions, *, token_cap: bool) -> None:
        self._options = options
        self._token_cap = token_cap
        self._models: dict[str, ProviderModel] = {}
        self._endpoints = Endpoints(options.base_url, options.api_key, dict(options))
        self._replay = ReplayModel(options.replay) if options.replay else None
        if self._replay:
            self.default = self._replay.name
            return
        self.default = full_name(options.model or self._endpoints.default_model())
        self._fallback = full_name(options.fallback_model) if options.fallback_model else None
        roles = [self._fallback, options.review_model, options.explore_model, options.escalate_model]
        names = [self.default, *map(full_name, filter(None, roles))]
        self._endpoints.assign_base_url(names)
        for name in names:
            self.get(name)

    def backend(self, name: str | None = None) -> AgentBackend:
        """The backend that holds conversations with this model, or with the default one."""
        return LoopBackend(self.get(name))

    def get(self, name: str | None = None) -> Model:
        """Each name has one model, so that jobs share its connections and its view of the rate limit."""
        if self._replay:
            return self._replay
        name = full_name(name or self.default)
        if name not in self._models:
            endpoint = self._endpoints.find(name)
            provider = PROVIDERS[endpoint.provider](endpoint)
            pricing = self._pricing(name, provider)
            override = self._options.context_window
            window = pricing.window or override
            if override and name == self.default:
                window = override
            self._models[name] = ProviderModel(
                name,
                provider,
                pricing,
                window=window or (LOCAL_WINDOW if endpoint.local else HOSTED_WINDOW),
                flex=self._options.flex,
                fallback=self.get(self._fallback) if self._fallback not in (None, name) else None,
            )
        return self._models[name]

    def secrets(self) -> list[str]:
        """Every key that is set, for callers to keep out of traces and commits."""
        return self._endpoints.secrets()

    def warm(self) -> None:
        """Start to import the default model's SDK in the background, because that takes about a second."""

        def load() -> None:
            with suppress(ProviderError):  # The first request meets the same failure, and reports it.
                self._models[self.default].provider.load_client()

        if not self._replay:
            threading.Thread(target=load, daemon=True).start()

    async def close(self) -> None:
        for model in self._models.values():
            await model.provider.close()

    def _pricing(self, name: str, provider: Provider[Any]) -> Pricing:
        id, endpoint, prices = name.partition(":")[2], provider.endpoint, self._options.prices
        listed = find_listed(id, provider.price_lists(id), endpoint.url if provider.needs_url else None)
        pricing = Pricing(listed, prices.get(name) or prices.get(id))
        is_free = endpoint.local and not provider.price_list
        if pricing.known or self._token_cap or is_free:
            return pricing
        problem = f"No price is known for {name}, so no budget in dollars could limit it."
        if provider.price_list:
            lists = {each.price_list: prefix for prefix, each in PROVIDERS.items() if each.price_list}
            guess = nearest_listed(id, lists)
            problem = f"Unknown model {name}." + (f" Did you mean {guess}?" if guess else "")
        raise BadInput(
            f"{problem} To use it, set budget.session_tokens, or give its price in USD per million tokens "
            f'in overnight.toml: prices."{name}" = {{ input = 2, output = 10 }}'
        )
