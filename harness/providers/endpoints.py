"""Where each model's requests go, and with which key.

A key belongs to an endpoint and not to a model's name. So no choice of model, which a cloned repository
may make, can send a key anywhere else.
"""

import ipaddress
import os
import re
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from pydantic import SecretStr

from sandbox.errors import BadInput

PROVIDERS = ("anthropic", "openai", "chat", "ollama")
DEFAULT_MODELS = {"anthropic": "anthropic:claude-opus-5-6", "openai": "openai:gpt-6.2-sol"}
VENDOR_URLS = {"anthropic": "https://api.anthropic.com", "openai": "https://api.openai.com/v1"}
VENDORS = tuple(VENDOR_URLS)
OLLAMA_PORT = 11434
FORMS = "Write anthropic:ID, openai:ID, ollama:ID, or chat:ID with --base-url."


def full_name(text: str) -> str:
    """A model's name as `provider:id`."""
    text = text.strip()
    if bare := re.fullmatch(r"(claude-)[^\s:]+|gpt-\d[^\s:]*", text.lower()):
        return f"{'anthropic' if bare[1] else 'openai'}:{bare[0]}"
    provider, _, id = (part.strip() for part in text.partition(":"))
    if not (provider and re.fullmatch(r"\S+", id) and id.isprintable()):
        raise BadInput(f"{text!r} is not a model's name. {FORMS}")
    if provider.lower() not in PROVIDERS:
        raise BadInput(f"Unknown provider {provider!r} in the model {text!r}. {FORMS}")
    return f"{provider.lower()}:{id}"


@dataclass(frozen=True)
class Endpoint:
    provider: str
    url: str
    key: str = field(repr=False)
    key_source: str
    """Where the user sets the key."""
    vendors: bool = False
    """Whether it is the endpoint that the SDK's own variables are meant for."""

    @property
    def origin(self) -> str:
        return _origin(self.url)

    @property
    def plain_loopback(self) -> bool:
        return bool(re.fullmatch(r"http://(localhost|127[.\d]+|\[::1])(:\d+)?", self.origin))

    @property
    def local(self) -> bool:
        host = urlsplit(self.url).hostname or ""
        try:
            return not ipaddress.ip_address(host).is_global
        except ValueError:
            return "." not in host or host.endswith((".localhost", ".local", ".lan", ".internal"))


class MissingKey(BadInput):
    """No key was found for a model that needs one."""


class Endpoints:
    def __init__(self, base_url: str | None, base_key: SecretStr | None, **own: SecretStr | None) -> None:
        self._base_url = _checked(base_url, "base_url") if base_url else None
        self._base_provider = ""
        self._base_key = _key("api_key", base_key)
        self._keys = {vendor: _key(f"{vendor.upper()}_API_KEY") for vendor in own}
        self._keys["anthropic"] = self._keys["anthropic"] or _key("ANTHROPIC_AUTH_TOKEN")
        for vendor, secret in own.items():
            self._keys[vendor] = self._keys[vendor] or _key(f"{vendor}_api_key", secret)

    def secrets(self) -> list[str]:
        """Stand-ins such as `none` or `ollama` are left out: hiding them would garble ordinary text."""
        password = urlsplit(self._base_url or "").password or ""
        return [
            key for key in dict.fromkeys([*self._keys.values(), self._base_key, password]) if len(key) > 6
        ]

    def default_model(self) -> str:
        for vendor, name in DEFAULT_MODELS.items():
            if self._keys[vendor]:
                return name
        if self._base_url:
            raise BadInput(f"Name the model that {_origin(self._base_url)} serves: --model chat:ID.")
        raise MissingKey(
            "No model key was found. Set ANTHROPIC_API_KEY or OPENAI_API_KEY, or use a local model with "
            "--model ollama:ID, or --model chat:ID --base-url URL. `overnight demo` needs no key."
        )

    def assign(self, names: list[str]) -> None:
        """Give `base_url` to the `chat:` models or, if there is none, to the first model's provider."""
        providers = [name.partition(":")[0] for name in names]
        self._base_provider = "chat" if "chat" in providers else providers[0]

    def find(self, name: str) -> Endpoint:
        provider = name.partition(":")[0]
        if self._base_url and provider in ("chat", self._base_provider):
            endpoint = self._at_base_url(provider, self._base_url)
        elif provider == "ollama":
            return Endpoint(provider, _api_root(provider, _ollama_url()), "", "base_url and api_key")
        elif provider == "chat" and not os.environ.get("OPENAI_BASE_URL"):
            raise BadInput(f"{name} needs its server's address, such as --base-url http://localhost:8080/v1.")
        else:
            endpoint = self._at_vendor(provider)
        keyless = endpoint.local and (provider == "chat" or not endpoint.vendors)
        if not (endpoint.key or keyless):
            raise MissingKey(f"{name} needs a key for {endpoint.origin}. Set {endpoint.key_source}.")
        return endpoint

    def _at_vendor(self, provider: str, url: str | None = None) -> Endpoint:
        vendor = "anthropic" if provider == "anthropic" else "openai"
        variable = f"{vendor.upper()}_BASE_URL"
        url = url or _checked(os.environ.get(variable) or VENDOR_URLS[vendor], variable)
        source = f"{vendor.upper()}_API_KEY, or {vendor}_api_key in your own settings file"
        return Endpoint(provider, _api_root(provider, url), self._keys[vendor], source, vendors=True)

    def _at_base_url(self, provider: str, url: str) -> Endpoint:
        vendors = self._at_vendor(provider)
        if not self._base_key and vendors.key and vendors.origin == _origin(url):
            return self._at_vendor(provider, url)
        source = "OVERNIGHT_API_KEY, or api_key in your own settings file (base_url gets no other key)"
        return Endpoint(provider, _api_root(provider, url), self._base_key, source)


def _key(name: str, secret: SecretStr | None = None) -> str:
    """A variable's value if the name is in upper case, or else the setting's."""
    key = (
        os.environ.get(name, "") if name.isupper() else secret.get_secret_value() if secret else ""
    ).strip()
    if not (key.isascii() and key.isprintable()):
        raise BadInput(f"{name} holds a character that no key has. Copy the key again.")
    return key


def _checked(url: str, name: str) -> str:
    try:
        parts = urlsplit(url := url.strip())
        sound = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        sound = False
    if not sound or " " in url or not url.isprintable():
        raise BadInput(f"{name} must be an http or https address, such as http://localhost:8080/v1.")
    return url


def _origin(url: str) -> str:
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2].lower()}"


def _api_root(provider: str, url: str) -> str:
    """Anthropic's SDK adds /v1 to an address and OpenAI's doesn't. Either way of writing it will do."""
    parts = urlsplit(url)
    path = re.sub(r"/(chat/completions|responses|messages)$", "", parts.path.rstrip("/"))
    return parts._replace(
        path=path.removesuffix("/v1") if provider == "anthropic" else path or "/v1"
    ).geturl()


def _ollama_url() -> str:
    host = os.environ.get("OLLAMA_HOST", "").strip() or "127.0.0.1"
    if "://" not in host:
        host = f"http://{host}" if re.search(r":\d+$", host) else f"http://{host}:{OLLAMA_PORT}"
    return _checked(host, "OLLAMA_HOST")
