"""Chooses the environment variables that a scheduled run gets. No secret is written into an entry."""

import os
import re

from harness.providers.endpoints import connection_variables, key_variables
from overnight.settings import load_valid
from overnight.wiring import known_secrets

COPIED_NAME = re.compile(
    r"HOME|LANG|XDG_(CONFIG|CACHE|STATE|DATA)_HOME|DOCKER_(HOST|CONTEXT)|SSL_CERT_(FILE|DIR)"
    r"|(?i:(https?|no)_proxy|npm_config_registry)|(REQUESTS|CURL)_CA_BUNDLE|LD_LIBRARY_PATH"
    r"|NODE_EXTRA_CA_CERTS|GOPROXY|PIP_(CERT|(EXTRA_)?INDEX_URL)|UV_(DEFAULT_INDEX|INDEX_URL)"
    r"|(OVERNIGHT|TEMPORAL)_\w+",
    re.ASCII,
)
SECRET_NAME = re.compile(r"_KEY$|_TOKEN$|^OVERNIGHT_(NOTIFY|AFTER_RUN|MCP)|^TEMPORAL_(GRPC_META|.*_DATA$)")
WORKSPACE_HEADER = re.compile(r"(?i) *anthropic-workspace-id *: *[\w-]+ *")
"""The only header that is copied. Any other may be a gateway's password."""
SECRET_ADDRESS = re.compile(r"://[^/\s]*@|://\S*\?|^[^/\s]+:[^/\s]*@")
"""An address with a password, or with a query, which may hold a token."""


def scheduled_environment() -> tuple[dict[str, str], list[str]]:
    """Return the variables to copy from this shell, and the names of those left out as possible secrets."""
    folders = (folder for folder in os.get_exec_path() if os.path.isabs(folder) and os.path.isdir(folder))
    copied = {"PATH": os.pathsep.join(dict.fromkeys(folders))}
    left_out = []
    for name, value in sorted(os.environ.items()):
        if value and (COPIED_NAME.fullmatch(name) or name in connection_variables()):
            if _may_be_secret(name, value):
                left_out.append(name)
            else:
                copied[name] = value
    return copied, left_out


def keys_in_shell() -> list[str]:
    return [name for name in key_variables() if os.environ.get(name)]


def holds_secret(text: str) -> bool:
    return bool(SECRET_ADDRESS.search(text) or known_secrets(None, load_valid()).find("", text))


def _may_be_secret(name: str, value: str) -> bool:
    if name.endswith("_HEADERS") and not WORKSPACE_HEADER.fullmatch(value):
        return True
    return bool(SECRET_NAME.search(name)) or holds_secret(value)
