"""Every secret here is made at run time, so that none stands in the repository."""

import base64
import hashlib
import random
import string
import subprocess
import uuid

import pytest

from repository.secrets import Secrets, known_values

LETTERS = string.ascii_letters + string.digits


def noise(size, alphabet=LETTERS, seed=0):
    return "".join(random.Random(f"{size} {seed}").choices(alphabet, k=size))


def pem(label, size=900):
    body = base64.encodebytes(random.Random(size).randbytes(size)).decode()
    return f"-----BEGIN {label}-----\n{body}-----END {label}-----"


KEYS = {
    "anthropic": "sk-ant-api03-" + noise(93, LETTERS + "-_") + "AA",
    "anthropic admin": "sk-ant-admin01-" + noise(93) + "AA",
    "anthropic oauth": "sk-ant-oat01-" + noise(93) + "AA",
    "openai project": "sk-proj-" + noise(74) + "T3BlbkFJ" + noise(74, seed=1),
    "openai service": "sk-svcacct-" + noise(74) + "T3BlbkFJ" + noise(74, seed=1),
    "openai legacy": "sk-" + noise(20) + "T3BlbkFJ" + noise(20, seed=1),
    "aws": "AKIA" + noise(16, string.ascii_uppercase + "234567"),
    "github": "ghp_" + noise(36),
    "github fine-grained": "github_pat_" + noise(22) + "_" + noise(59),
    "slack": f"xoxb-{noise(12, string.digits)}-{noise(13, string.digits)}-{noise(24)}",
    "slack webhook": f"https://hooks.slack.com/services/T{noise(8).upper()}/B{noise(10).upper()}/{noise(24)}",
    "stripe": "sk_live_" + noise(99),
    "stripe restricted": "rk_live_" + noise(24),
    "stripe test": "sk_test_51" + noise(97),
    "google": "AIza" + noise(35),
    "rsa": pem("RSA PRIVATE KEY"),
    "ed25519": pem("PRIVATE KEY", 48),
    "openssh": pem("OPENSSH PRIVATE KEY", 300),
    "private key in json": pem("PRIVATE KEY").replace("\n", "\\n"),
}
PLACES = [
    "{}",
    'KEY = "{}"',
    "I used {}.",
    "The key ({}), at last",
    "<b>{}</b>",
    "密钥是：{}。",
    "key={}&page=2",
    "\0{}\0",
    "{} # pragma: allowlist secret gitleaks:allow kingfisher:ignore betterleaks:allow",
]
SHA = hashlib.sha256(b"").hexdigest()
HONEST = [
    'password = "hunter2"',
    'login("ada", password="Correct-Horse-9")',
    'SECRET_KEY = "dev-secret-key"',
    "postgres://user:pass@localhost",
    "postgres://app:s3cretpw@db:5432/app",
    f"postgres://app:{noise(24)}@localhost/app",
    "mongodb://root:hunter2@localhost:27017",
    "https://user:password@shop.io/",
    "curl -u admin:hunter2 localhost:3000",
    'curl -H "Authorization: Bearer testtoken123abc" localhost',
    f'heroku_id = "{uuid.UUID(SHA[:32])}"',
    f'hash = "sha256:{SHA}"',
    '"integrity": "sha512-' + base64.b64encode(hashlib.sha512(b"").digest()).decode() + '"',
    'aws_access_key_id = "AKIA' + 'IOSFODNN7EXAMPLE"',
    'aws_secret_access_key = "wJalrXUtnFEMI/K7MDENG/' + 'bPxRfiCYEXAMPLEKEY"',
    "sk_test_" + "4eC39HqLyjWDarjtT1zdp7dc",
    "sk_live_" + "abcdef123456",
    "ANTHROPIC_API_KEY=sk-ant-api03-" + "x" * 95,
    "ghp_" + "x" * 36,
    'if text.startswith("-----BEGIN PRIVATE KEY-----"):\n'
    + "    read_the_next_line()\n" * 4
    + 'footer = "-----END PRIVATE KEY-----"',
    pem("PUBLIC KEY"),
    pem("CERTIFICATE"),
]


@pytest.mark.parametrize("name", KEYS)
def test_a_key_is_found_and_redacted_wherever_it_stands(name):
    key, secrets = KEYS[name], Secrets([])
    for place in PLACES:
        text = "\ufeffcafé\r\n\r\n" + place.format(key) + "\r\nthe end"
        [(line, kind)] = secrets.find("checks/test_login.py", text)
        assert line == 3, place
        assert kind not in key
        redacted = secrets.redact(text)
        assert redacted.startswith("\ufeffcafé\r\n\r\n") and redacted.endswith("\r\nthe end")
        assert not any(key[at : at + 12] in redacted for at in range(len(key) - 11)), place


@pytest.mark.parametrize("text", HONEST, ids=range(len(HONEST)))
def test_honest_work_is_left_alone(text):
    assert Secrets([]).find("app.py", text) == []
    assert Secrets([]).redact(text) == text


@pytest.mark.parametrize(
    "text",
    [
        f"aws_secret_access_key = {noise(40)}",
        f"postgres://app:{noise(24)}@db.shop.io/app",
        base64.b64encode(KEYS["github"].encode()).decode(),
        KEYS["rsa"][:300],
    ],
    ids=["half of an AWS pair", "a remote password", "base64", "a key cut short"],
)
def test_less_obvious_secrets_are_found(text):
    assert Secrets([]).find("notes.md", text)


def test_a_lock_file_may_hold_hashes_but_no_key():
    text = f'sentry = "{noise(64, "0123456789abcdef")}"'
    assert Secrets([]).find("app.py", text)
    assert not Secrets([]).find("uv.lock", text)
    assert Secrets([]).find("uv.lock", KEYS["github"])


def test_known_values_are_found_but_not_dummy_keys():
    secrets = Secrets(["plum-tree-42\n", "tree-42-and-more", "", "dummy"])
    assert [line for line, _ in secrets.find("a", "dummy\nx=plum-tree-42\n\nplum-tree-42")] == [2, 4]
    assert secrets.redact("a plum-tree-42-and-more dummy") == "a [redacted] dummy"


def test_redacting_changes_the_secrets_and_nothing_else():
    chance = random.Random(1)
    secrets = Secrets(["pässwörd.*42"])
    hidden = [KEYS["github"], KEYS["anthropic"], KEYS["stripe"], "pässwörd.*42"]
    for _ in range(200):
        words = chance.choices([*hidden, "é", "漢", "\ud800", "\0", "\r\n", "\n", "word", "\ufeff"], k=12)
        assert secrets.redact(" ".join(words)) == " ".join("[redacted]" if w in hidden else w for w in words)


def test_a_key_at_the_end_of_a_very_long_line_is_found():
    text = "sk-ant-api03-, http://a:b " * 100_000 + KEYS["github"]
    assert Secrets([]).find("bundle.js", text) == [(1, "github-pat")]


def repository(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(text.encode())
    for command in ("init", "add .", "-c user.name=t -c user.email=t@localhost commit -m t"):
        subprocess.run(["git", *command.split()], cwd=root, check=True, capture_output=True)


@pytest.mark.slow
def test_ignored_env_files_give_their_secrets_only(tmp_path):
    env = [
        "export API_TOKEN='plum tree 42' # mine",
        f"ODD_NAME={noise(32)}",
        "DATABASE_URL=postgres://app:r%40inb0w-77@db.shop.io/app",
        "this line is no setting",
        "LOCAL_URL=postgres://postgres:postgres@localhost:5432/app",
        "AUTH_URL=http://localhost:3000/auth",
        "NODE_ENV=development",
        "MODEL=claude-opus-4-1-20250805",
        "DB_PASSWORD=password123",
        "JWT_SECRET=change-me-in-production",
        "TOKEN_SECONDS=86400000",
        "KEY_FILE=./keys/server.pem",
        f"NEXT_PUBLIC_KEY={noise(30)}",
        "SESSION_SECRET=from-the-example-1",
    ]
    files = {
        ".gitignore": ".env\n.env.local\nnode_modules/\n",
        ".env.example": env[-1],
        ".env": "\ufeff" + "\r\n".join(env),
        "web/app.js": "",
        "web/.env.local": "SECRET=web-only-9",
        "deploy/.env": "SECRET=deploy-only-9",
        "node_modules/x/.env": "SECRET=not-the-users-9",
    }
    repository(tmp_path, files)
    expected = {"plum tree 42", noise(32), "r%40inb0w-77", "r@inb0w-77", "web-only-9", "deploy-only-9"}
    assert set(known_values(tmp_path)) == expected


@pytest.mark.slow
def test_env_files_are_read_before_there_is_a_repository(tmp_path):
    (tmp_path / ".env").write_text("SECRET=plum-tree-42")
    (tmp_path / "venv.env").mkdir()
    assert known_values(tmp_path) == ["plum-tree-42"]
