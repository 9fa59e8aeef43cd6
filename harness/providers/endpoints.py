"""Which provider serves each model, at which address and with which key.

A key belongs to an endpoint and not to a model's name. A cloned repository may choose the model, but it
can't send a key anywhere else by doing so.
"""

import os
import pkgutil
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any
from urllib.parse import urlsplit

from pydantic import SecretStr

from harness.providers.base import Endpoint, Provider, origin_of
from repository.errors import BadInput

# One line for each provider, with the prefix of its models' names. With no model named, the first provider
# whose key is set is used.
PROVIDERS: dict[str, type[Provider[Any]]] = {
    "anthropic": pkgutil.resolve_name("harness.providers.anthropic:AnthropicProvider"),
    "openai": pkgutil.resolve_name("harness.providers.openai:OpenAIProvider"),
    "ollama": pkgutil.resolve_name("harness.providers.ollama:OllamaProvider"),
    "chat": pkgutil.resolve_name("harness.providers.chat:ChatProvider"),
}
BASE_KEY_SOURCE = "OVERNIGHT_API_KEY, or api_key in your own settings file (base_url gets no other key)"


class MissingKey(BadInput):
    """No key was found for a model that needs one."""


def key_variables() -> list[str]:
    """Every environment variable that may hold a model's key."""
    names = [name for provider in PROVIDERS.values() for name in provider.key_variables]
    return list(dict.fromkeys([*names, "OVERNIGHT_API_KEY"]))


def key_settings() -> list[str]:
    """Every setting that may hold a model's key."""
    names = [provider.key_setting for provider in PROVIDERS.values() if provider.key_setting]
    return list(dict.fromkeys([*names, "api_key"]))


def header_variables() -> list[str]:
    """Every environment variable that holds extra headers for a provider, as `Name: value` lines."""
    names = [provider.headers_variable for provider in PROVIDERS.values() if provider.headers_variable]
    return list(dict.fromkeys(names))


def connection_variables() -> list[str]:
    """Every environment variable, apart from the keys, that says where and as whom a request is sent."""
    names = [name for each in PROVIDERS.values() for name in (each.url_variable, *each.account_variables)]
    return list(dict.fromkeys([*names, *header_variables()]))


def model_name_forms() -> list[str]:
    """How each provider's models are named, such as `anthropic:ID`."""
    return [f"{prefix}:ID" for prefix in PROVIDERS]


def full_name(text: str) -> str:
    """A model's name as `provider:id`."""
    text = text.strip()
    for prefix, provider in PROVIDERS.items():
        if provider.bare_ids and re.fullmatch(provider.bare_ids, text.lower()):
            return f"{prefix}:{text.lower()}"
    prefix, _, id = (part.strip() for part in text.partition(":"))
    *forms, last = (
        f"{name}:ID with --base-url" if provider.needs_url else f"{name}:ID"
        for name, provider in PROVIDERS.items()
    )
    advice = f"Write {', '.join(forms)}, or {last}."
    if not (prefix and re.fullmatch(r"\S+", id) and id.isprintable()):
        raise BadInput(f"{text!r} is not a model's name. {advice}")
    if prefix.lower() not in PROVIDERS:
        raise BadInput(f"Unknown provider {prefix!r} in the model {text!r}. {advice}")
    return f"{prefix.lower()}:{id}"


class Endpoints:
    def __init__(self, base_url: str | None, base_key: SecretStr | None, settings: Mapping[str, Any]) -> None:
        """`settings` is where each provider's `key_setting` is looked up."""
        self._base_url = _checked_url(base_url, "base_url") if base_url else None
        self._base_provider = ""
        self._base_key = _checked_key(base_key, "api_key")
        self._keys = {prefix: _find_key(provider, settings) for prefix, provider in PROVIDERS.items()}

    def secrets(self) -> list[str]:
        """Placeholders such as `none` or `ollama` are left out, because hiding them would garble text."""
        password = urlsplit(self._base_url or "").password or ""
        keys = dict.fromkeys([*self._keys.values(), self._base_key, password])
        return [key for key in keys if len(key) > 6]

    def default_model(self) -> str:
        vendors = {prefix: provider for prefix, provider in PROVIDERS.items() if provider.default_model}
        for prefix, provider in vendors.items():
            if self._keys[prefix]:
                return f"{prefix}:{provider.default_model}"
        if self._base_url:
            raise BadInput(f"Name the model that {origin_of(self._base_url)} serves: --model chat:ID.")
        variables = " or ".join(provider.key_variables[0] for provider in vendors.values())
        raise MissingKey(
            f"No model key was found. Set {variables}, or use a local model with "
            "--model ollama:ID, or --model chat:ID --base-url URL. `overnight demo` needs no key."
        )

    def assign_base_url(self, names: list[str]) -> None:
        """Give `base_url` to the provider that needs an address, or else to the first model's provider."""
        prefixes = [name.partition(":")[0] for name in names]
        self._base_provider = next((each for each in prefixes if PROVIDERS[each].needs_url), prefixes[0])

    def find(self, name: str) -> Endpoint:
        prefix = name.partition(":")[0]
        provider = PROVIDERS[prefix]
        if self._base_url and (provider.needs_url or prefix == self._base_provider):
            endpoint = self._at_base_url(prefix, self._base_url)
        elif provider.needs_url and not os.environ.get(provider.url_variable):
            raise BadInput(f"{name} needs its server's address, such as --base-url http://localhost:8080/v1.")
        else:
            endpoint = self._at_default_url(prefix)
            if not provider.key_variables:
                return endpoint
        key_is_optional = endpoint.local and (provider.needs_url or not endpoint.is_vendor)
        if not (endpoint.key or key_is_optional):
            raise MissingKey(f"{name} needs a key for {endpoint.origin}. Set {endpoint.key_source}.")
        return endpoint

    def _at_default_url(self, prefix: str) -> Endpoint:
        provider = PROVIDERS[prefix]
        value = os.environ.get(provider.url_variable, "").strip() or provider.default_url
        url = _api_url(provider, _checked_url(provider.expand_url(value), provider.url_variable))
        if not provider.key_variables:
            return Endpoint(prefix, url, "", "base_url and api_key")
        source = provider.key_variables[0]
        if provider.key_setting:
            source += f", or {provider.key_setting} in your own settings file"
        return Endpoint(prefix, url, self._keys[prefix], source, is_vendor=True)

    def _at_base_url(self, prefix: str, base_url: str) -> Endpoint:
        url = _api_url(PROVIDERS[prefix], base_url)
        if self._keys[prefix] and not self._base_key:
            default = self._at_default_url(prefix)
            if default.origin == origin_of(url):
                return replace(default, url=url)
        return Endpoint(prefix, url, self._base_key, BASE_KEY_SOURCE)


def _find_key(provider: type[Provider[Any]], settings: Mapping[str, Any]) -> str:
    for variable in provider.key_variables:
        if key := _checked_key(SecretStr(os.environ.get(variable, "")), variable):
            return key
    setting = provider.key_setting
    return _checked_key(settings.get(setting), setting) if setting else ""


def _checked_key(secret: SecretStr | None, source: str) -> str:
    key = secret.get_secret_value().strip() if secret else ""
    if not (key.isascii() and key.isprintable()):
        raise BadInput(f"{source} holds a character that no key has. Copy the key again.")
    return key


def _checked_url(url: str, source: str) -> str:
    url = url.strip()
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid or " " in url or not url.isprintable():
        raise BadInput(f"{source} must be an http or https address, such as http://localhost:8080/v1.")
    return url


def _api_url(provider: type[Provider[Any]], url: str) -> str:
    """People write an address with or without /v1 and the request's own path. Any of these will do."""
    parts = urlsplit(url)
    path = re.sub(r"/(chat/completions|responses|messages)$", "", parts.path.rstrip("/"))
    return parts._replace(path=provider.api_path(path)).geturl()
