"""The command that a scheduler runs, and the variables that go with it. No key is among them."""

import os
import re
import sys
from pathlib import Path
from typing import NoReturn

from overnight.schedule.entry import Entry
from overnight.settings import load_valid
from overnight.wiring import known_secrets
from repository.errors import BadInput

CARRIED = re.compile(
    r"HOME|LANG|XDG_(CONFIG|CACHE|STATE|DATA)_HOME|DOCKER_(HOST|CONTEXT)|OLLAMA_HOST|SSL_CERT_(FILE|DIR)"
    r"|(ANTHROPIC|OPENAI)_BASE_URL|(?i:(https?|no)_proxy|npm_config_registry)|(REQUESTS|CURL)_CA_BUNDLE"
    r"|NODE_EXTRA_CA_CERTS|GOPROXY|PIP_(CERT|(EXTRA_)?INDEX_URL)|UV_(DEFAULT_INDEX|INDEX_URL)"
    r"|(ANTHROPIC|OPENAI)_(CUSTOM_HEADERS|(WORKSPACE|ORG|PROJECT)_ID)|LD_LIBRARY_PATH"
    r"|(OVERNIGHT|TEMPORAL)_\w+",
    re.ASCII,
)
START = re.compile(r"(?:\s|</?string>)+".join(["-m", "overnight", "schedule", "start", "--at"]))
SECRET_NAME = re.compile(r"_KEY$|_TOKEN$|^OVERNIGHT_(NOTIFY|AFTER_RUN|MCP)|^TEMPORAL_(GRPC_META|.*_DATA$)")
WORKSPACE_HEADER = re.compile(r"(?i) *anthropic-workspace-id *: *[\w-]+ *")
"""Any other header may be a gateway's password."""
SECRET_ADDRESS = re.compile(r"://[^/\s]*@|://\S*\?|^[^/\s]+:[^/\s]*@")
"""An address with a password or a query, where tokens go."""


def command(entry: Entry, verb: str = "start") -> list[str]:
    # -P keeps whatever folder it starts in out of Python's imports.
    overnight = [sys.executable, "-P", "-m", "overnight"]
    return [*overnight, "schedule", verb, "--at", entry.at, "-C", entry.root, *entry.options]


def starts_overnight(text: str) -> bool:
    """Whether this entry, in any scheduler's format, holds the command that Overnight writes."""
    return bool(START.search(text))


def is_own_file(path: Path) -> bool:
    try:
        return starts_overnight(path.read_text(errors="replace"))
    except OSError:
        return False


def refuse_to_replace(path: Path) -> NoReturn:
    raise BadInput(
        f"{path} is in the way, and Overnight did not write it. Move it, and add the schedule again."
    )


def fits(word: str) -> bool:
    """Whether an entry can hold it: a line break would end one."""
    return not re.search("[\x00-\x1f\x7f\ud800-\udfff]", word)


def holds_secret(text: str) -> bool:
    return bool(SECRET_ADDRESS.search(text) or known_secrets(None, load_valid()).find("", text))


def keys_in_shell() -> list[str]:
    names = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "OPENAI_API_KEY", "OVERNIGHT_API_KEY")
    return [name for name in names if os.environ.get(name)]


def _may_be_secret(name: str, value: str) -> bool:
    if name.endswith("_HEADERS") and not WORKSPACE_HEADER.fullmatch(value):
        return True
    return bool(SECRET_NAME.search(name)) or holds_secret(value)


def variables() -> tuple[dict[str, str], list[str]]:
    """What makes a run in this shell what it is, and the names that are left out for their secrets."""
    folders = (folder for folder in os.get_exec_path() if os.path.isabs(folder) and os.path.isdir(folder))
    found = {name: value for name, value in sorted(os.environ.items()) if value and CARRIED.fullmatch(name)}
    secret = [name for name, value in found.items() if _may_be_secret(name, value)]
    carried = {name: value for name, value in found.items() if name not in secret}
    return {"PATH": os.pathsep.join(dict.fromkeys(folders)), **carried}, secret
