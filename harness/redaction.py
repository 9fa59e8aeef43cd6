"""Masking secrets in what an agent records. The caller says what a secret is."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from pydantic import BaseModel

Redact = Callable[[str], str]
Value = TypeVar("Value")


class Redaction(NamedTuple):
    known: Redact = str
    """Masks the user's own secrets. It is for what a model reads, which may rightly hold a test key."""
    suspected: Redact = str
    """Also masks whatever looks like a secret. It is for what people read."""


NO_SECRETS = Redaction()


def redacted(value: Value, redact: Redact) -> Value:
    """A copy with every string in it masked, through lists, tables and models."""
    masked: Any = value
    if isinstance(value, str):
        masked = redact(value)
    elif isinstance(value, list):
        masked = [redacted(item, redact) for item in value]
    elif isinstance(value, dict):
        masked = {redacted(key, redact): redacted(item, redact) for key, item in value.items()}
    elif isinstance(value, BaseModel):
        changed = {name: new for name, old in value if (new := redacted(old, redact)) != old}
        masked = value.model_copy(update=changed)
    return masked  # type: ignore[no-any-return]
