"""Finds secrets in text, offline: the user's own values, and whatever Kingfisher's rules recognise."""

import base64
import json
import os
import re
import sys
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import quote, quote_plus

from repository.env_files import SHORTEST, looks_generated
from repository.env_files import known_values as known_values
from repository.errors import BadInput
from repository.layout import is_lock_file
from repository.text import few

if TYPE_CHECKING:
    from kingfisher_sdk import Finding, Scanner

MASK = b"[redacted]"
KNOWN = "one of the user's own secrets"

# Kingfisher misses these keys, or reports one only if the second key of its pair stands near it.
OWN_RULES = {
    "anthropic-key": re.compile(rb"sk-ant-[a-z]{3,8}\d\d-[\w-]{80,}"),
    "openai-key": re.compile(rb"sk-(?:proj|svcacct|admin)-[\w-]{80,}"),
    "aws-access-key": re.compile(rb"A(?<![A-Za-z0-9]A)[KS]IA[A-Z2-7]{16}\b"),
    "aws-secret-key": re.compile(
        rb"(?:secret_access_key|SECRET_ACCESS_KEY|ecretAccessKey)\W{1,6}([\w/+]{40})"
    ),
    "stripe-key": re.compile(rb"sk_test_51[A-Za-z0-9]{80,}"),
    "private-key": re.compile(rb"PRIVATE KEY-----(?:(?:\s|\\[nr]){1,40}+[A-Za-z0-9+/=]{40,}+)++"),
}
# Most rules expect a space or a quote after a key, but in prose a key is often followed by punctuation.
PUNCTUATION = b",()<>[]{}&*|!?" + bytes(range(128, 256))
WITHOUT_PUNCTUATION = bytes.maketrans(PUNCTUATION, b" " * len(PUNCTUATION))
FULL_STOP = re.compile(rb"[.:](?![\w/=])")

NOT_SECRET = re.compile(r"client-id|pub(lic)?-|^jwt|^mongodb-connection|^kubernetes-secret")
ANY_PASSWORD = re.compile(r"^curl-|^generic-|-password$")
EXAMPLE = re.compile(r"(?i)example|placeholder|dummy|abcdef|123456|x{6}|0{8}")
# A host is local if its name has no dot, as in a compose file, or is reserved for tests and examples.
LOCAL_HOST = re.compile(r"(?i)[^.]*|127\..*|.*\.(localhost|test|example|invalid)|(.*\.)?example\.\w+")
UUID = re.compile(r"(?i)[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
HASH = re.compile(r"[0-9a-f]+|[\w+/]+=+")
LONG_WORD = re.compile(r"[\w+/=-]{16,}", re.ASCII)
KEY_LIKE = re.compile(r"\d|[a-z][A-Z]|[A-Z]{16}")


class SecretSpan(NamedTuple):
    start: int
    end: int
    kind: str


class Secrets:
    def __init__(self, known: Iterable[str]) -> None:
        """`known` are exact values, such as the API keys in use. A short one is taken for a dummy."""
        values = {value.strip() for value in known}
        self._known = {form for value in values if len(value) >= SHORTEST for form in _encodings(value)}

    def find(self, path: str, text: str) -> list[tuple[int, str]]:
        """Return the line, counted from 1, and the kind of each secret. No comment switches this off."""
        content = _encode(text)
        found, line, at = [], 1, 0
        for span in self._spans(path, content):
            line, at = line + content.count(b"\n", at, span.start), span.start
            found.append((line, span.kind))
        return list(dict.fromkeys(found))

    def refuse(self, name: str, text: str) -> None:
        """Raise BadInput if a person's text holds a secret. The message gives its line, and not its value."""
        if found := self.find("", text):
            places = few([f"line {number} ({kind})" for number, kind in found])
            raise BadInput(
                f"{name} holds a secret: {places}. It would be committed and sent to the model. "
                "Remove it, and name the environment variable that holds it instead."
            )

    def redact(self, text: str) -> str:
        """Mask the known values and whatever a rule finds."""
        content = _encode(text)
        return _masked(content, self._spans("", content))

    def redact_known(self, text: str) -> str:
        """Mask the known values only. It needs no scan, and leaves a project's own test keys readable."""
        content = _encode(text)
        return _masked(content, _merge_overlaps(self._known_spans(content)))

    def redact_quickly(self, text: str) -> str:
        """Like `redact`, for every step of an agent: the rules run only if a word looks like a key."""
        suspect = any(KEY_LIKE.search(word[0]) for word in LONG_WORD.finditer(text))
        return self.redact(text) if suspect else self.redact_known(text)

    def _spans(self, path: str, content: bytes) -> list[SecretSpan]:
        return _merge_overlaps([*_rule_spans(path, content), *self._known_spans(content)]) if content else []

    def _known_spans(self, content: bytes) -> Iterator[SecretSpan]:
        for words in map(bytes.split, self._known):
            # A passphrase may have been wrapped over lines.
            if words and words[0] in content:
                pattern = rb"\s+".join(map(re.escape, words))
                yield from (SecretSpan(*found.span(), KNOWN) for found in re.finditer(pattern, content))


def _encodings(value: str) -> set[bytes]:
    """Return the value as it is, and as it appears in an address, in JSON and in Base64."""
    raw = _encode(value)
    quoted = {quote(raw), quote(raw, safe=""), quote_plus(raw)}
    quoted |= {re.sub(r"%\w\w", lambda escape: escape[0].lower(), text) for text in quoted}
    forms = {
        raw,
        *map(_encode, [*quoted, json.dumps(value)[1:-1], json.dumps(value, ensure_ascii=False)[1:-1]]),
    }
    # Shortening a text can cut through a key, so half of a generated one counts too.
    if re.fullmatch(r"[\w+/=.-]+", value):
        middle = len(value) // 2
        forms |= {_encode(half) for half in (value[:middle], value[middle:]) if looks_generated(half)}
    # Base64 depends on how many bytes come before. The characters that mix in a neighbour are left out.
    for before in range(3):
        encoded = base64.b64encode(bytes(before) + raw)
        forms.add(encoded[(before * 8 + 5) // 6 : (before + len(raw)) * 8 // 6])
    return forms


def _merge_overlaps(spans: Iterable[SecretSpan]) -> list[SecretSpan]:
    """Return the spans in order, with those that overlap merged."""
    merged: list[SecretSpan] = []
    for span in sorted(spans):
        if merged and span.start < merged[-1].end:
            merged[-1] = merged[-1]._replace(end=max(span.end, merged[-1].end))
        else:
            merged.append(span)
    return merged


def _masked(content: bytes, spans: list[SecretSpan]) -> str:
    kept, at = [], 0
    for span in spans:
        kept.append(content[at : span.start])
        at = span.end
    return MASK.join([*kept, content[at:]]).decode(errors="surrogatepass")


def _encode(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


def _rule_spans(path: str, content: bytes) -> Iterator[SecretSpan]:
    for kind, rule in OWN_RULES.items():
        for found in rule.finditer(content):
            value = found[rule.groups].decode()
            if kind == "private-key" or (len(set(value)) > 8 and not EXAMPLE.search(value)):
                yield SecretSpan(*found.span(rule.groups), kind)
    # Kingfisher would take a BOM or NULs for an encoding, and its offsets would then be off.
    plain = content.replace(b"\0", b" ").replace(b"\xef\xbb\xbf", b"   ")
    for variant in {plain, FULL_STOP.sub(b" ", plain.translate(WITHOUT_PUNCTUATION))}:
        for finding in _scanner().scan(variant):
            kind = re.sub(r"^betterleaks\.|^veles\.secrets/|\.\d+$", "", finding.rule_id)
            span = SecretSpan(finding.location["start_offset"], finding.location["end_offset"], kind)
            if _is_secret(finding, kind, path, after=content[span.end : span.end + 300]):
                yield span


def _is_secret(finding: "Finding", kind: str, path: str, after: bytes) -> bool:
    """Kingfisher also reports doubtful findings. Here a finding stops the work, so those are dropped."""
    value = finding.secret
    if not finding.visible or NOT_SECRET.search(kind):
        return False
    if kind == "private-key":
        return re.search(r"[A-Za-z0-9+/]{40}", value) is not None
    if EXAMPLE.search(value) or UUID.fullmatch(value) or (is_lock_file(path) and HASH.fullmatch(value)):
        return False
    if ANY_PASSWORD.search(kind):
        host = re.match(r"@([\w.-]+)", after.decode(errors="replace"))
        return looks_generated(value) and not (host and LOCAL_HOST.fullmatch(host[1]))
    return True


@cache
def _scanner() -> "Scanner":
    from kingfisher_sdk import Rules, Scanner

    # Compiling the rules takes seconds. Like bytecode, they are kept with the installation if possible.
    ours = sys.prefix != sys.base_prefix and os.access(sys.prefix, os.W_OK)
    return Scanner(Rules(cache_dir=Path(sys.prefix, "secret-rules") if ours else None))
