"""Which values count as the user's own secrets, and in which forms they are found."""

import base64
import json
import os

import pytest

from overnight.settings import Settings
from overnight.wiring import known_secrets
from repository.env_files import secret_parts
from repository.secrets import Secrets

RANDOM = "q7Lm2Xv9Tb4Rk8Zc1Wn6Hd3Fj5Gs0Pa7Ye2Uo9Ki"


@pytest.mark.parametrize(
    ("name", "value", "secret"),
    [
        ("PIP_INDEX_URL", "https://ci:swordfish@127.0.0.1:8080/simple", "swordfish"),
        ("PIP_EXTRA_INDEX_URL", "https://a.test/simple https://ci:p%40ss-w0rd@b.test", "p@ss-w0rd"),
        ("UV_INDEX", "corp=https://ci:hunter2@b.test", "ci:hunter2"),
        ("REGISTRY", f"https://{RANDOM}@b.test/", RANDOM),
        ("FEED", "https://b.test/feed?token=plum-tree-42&page=2", "plum-tree-42"),
        ("DATABASE", "Server=db;Password=plum-tree-42;", "plum-tree-42"),
        ("SDK_LICENCE", "ABCD-1234-EFGH", "ABCD-1234-EFGH"),
        ("Authorization", f"Bearer {RANDOM}", RANDOM),
        ("AWS_SECRET_ACCESS_KEY", f"/{RANDOM}", f"/{RANDOM}"),
    ],
)
def test_the_secret_in_a_variable_is_found(name, value, secret):
    assert secret in secret_parts(name, value)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("AWS_REGION", "eu-central-1"),
        ("SSH_AUTH_SOCK", "/run/user/1000/keyring/ssh"),
        ("KEY_FILE", "~/keys/server.pem"),
        ("PIP_INDEX_URL", "https://deploybot@index.shop.test/simple"),
        ("DATABASE_URL", "postgresql://app:postgres@localhost/app"),
        ("GITHUB_SHA", "4b825dc642cb6eb9a060e54bf8d69288fbee4904"),
        ("AUTH_MODE", "disabled"),
    ],
)
def test_a_harmless_variable_is_no_secret(name, value):
    assert secret_parts(name, value) == []


def test_every_source_of_secrets_counts(monkeypatch):
    variables = {
        "OPENAI_API_KEY": "model-key-1",
        "GH_TOKEN": "forge-tok-1",
        "TEMPORAL_API_KEY": "temporal-77",
    }
    headers = "X-Team: not-needed\nX-Gateway-Key: gateway-77"
    others = {"ANTHROPIC_API_KEY": "not-needed", "ANTHROPIC_CUSTOM_HEADERS": headers}
    monkeypatch.setattr(os, "environ", variables | others)
    settings = Settings(
        api_key="from-my-file",
        notify=[f"tgram://12:{RANDOM}/34"],
        mcp={"docs": {"command": ["docs"], "env": {"DOCS_TOKEN": "docs-tok-1"}}},
    )
    values = [*variables.values(), "from-my-file", RANDOM, "docs-tok-1", "gateway-77"]
    masked = known_secrets(None, settings).redact_known(" ".join([*values, "not-needed"]))
    assert masked.split() == ["[redacted]"] * len(values) + ["not-needed"]


def test_a_known_value_is_found_encoded_wrapped_or_cut():
    phrase = 'plüm "tree" 42'
    secrets = Secrets([phrase, RANDOM])
    encoded = [base64.b64encode(f"{user}:{phrase}\n".encode()).decode() for user in ("a", "ab", "abc")]
    others = [
        "pl%c3%bcm+%22tree%22+42",
        json.dumps(phrase),
        phrase.replace(" ", "\n  "),
        RANDOM[:-3],
        RANDOM[3:],
    ]
    for text in (*encoded, *others):
        assert "[redacted]" in secrets.redact_known(text), text
