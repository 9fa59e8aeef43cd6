"""The models that the settings name, checked before anything is spent."""

from typing import TYPE_CHECKING

from pydantic import Field, FilePath, SecretStr

from harness.model import Model
from harness.prices import Price, Tariff, nearest
from harness.providers.endpoints import Endpoint, Endpoints, full_name
from harness.replay import Replay
from sandbox.errors import BadInput
from sandbox.options import TRUSTED, Options

if TYPE_CHECKING:
    from harness.providers.served import ServedModel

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
        self._models: dict[str, ServedModel] = {}
        self._endpoints = Endpoints(
            options.base_url,
            base_key=options.api_key,
            anthropic=options.anthropic_api_key,
            openai=options.openai_api_key,
        )
        self._replay = Replay(options.replay) if options.replay else None
        if self._replay:
            self.default = self._replay.name
            return
        self.default = full_name(options.model or self._endpoints.default_model())
        self._fallback = full_name(options.fallback_model) if options.fallback_model else None
        roles = [self._fallback, options.review_model, options.explore_model, options.escalate_model]
        names = [self.default, *map(full_name, filter(None, roles))]
        self._endpoints.assign(names)
        for name in names:
            self.get(name)

    def get(self, name: str | None = None) -> Model:
        """There is one for each name, so that jobs share its connections and its view of the rate limit."""
        if self._replay:
            return self._replay
        from harness.providers.served import ServedModel

        name = full_name(name or self.default)
        if name not in self._models:
            endpoint = self._endpoints.find(name)
            tariff = self._tariff(name, endpoint)
            override = self._options.context_window
            window = (override if name == self.default else None) or tariff.window or override
            self._models[name] = ServedModel(
                name,
                endpoint,
                tariff,
                window=window or (LOCAL_WINDOW if endpoint.local else HOSTED_WINDOW),
                flex=self._options.flex and endpoint.provider == "openai" and tariff.has_flex,
                fallback=self.get(self._fallback) if self._fallback not in (None, name) else None,
            )
        return self._models[name]

    def secrets(self) -> list[str]:
        """Every key that is set, for callers to keep out of traces and commits."""
        return self._endpoints.secrets()

    def warm(self) -> None:
        """Start to import the SDK, which takes about a second."""
        if not self._replay:
            self._models[self.default].client.warm()

    async def close(self) -> None:
        for model in self._models.values():
            await model.client.close()

    def _tariff(self, name: str, endpoint: Endpoint) -> Tariff:
        provider, _, id = name.partition(":")
        prices = self._options.prices
        tariff = Tariff(provider, id, endpoint.url, prices.get(name) or prices.get(id))
        if tariff.known or self._token_cap or (provider in ("chat", "ollama") and endpoint.local):
            return tariff
        problem = f"No price is known for {name}, so no budget could hold it."
        if provider in ("anthropic", "openai"):
            guess = nearest(id)
            problem = f"Unknown model {name}." + (f" Did you mean {guess}?" if guess else "")
        raise BadInput(
            f"{problem} To use it, set budget.session_tokens, or give its price in USD per million tokens "
            f'in overnight.toml: prices."{name}" = {{ input = 2, output = 10 }}'
        )
