"""The package indexes and certificates that the user's own pip, uv and npm are set to use.

They enter a sandbox as variables, without any password. No config file does.
"""

import configparser
import os
import re
import shutil
import subprocess
import sys
import tomllib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from urllib.parse import unquote, urlsplit

CERTIFICATES = (
    *("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS", "GIT_SSL_CAINFO"),
    *("CARGO_HTTP_CAINFO", "PIP_CERT", "npm_config_cafile"),
)
PIP = ("index-url", "extra-index-url", "find-links", "no-index", "trusted-host", "cert")
UV = ("UV_DEFAULT_INDEX", "UV_INDEX", "UV_INDEX_URL", "UV_EXTRA_INDEX_URL", "UV_INSECURE_HOST")
PIP_DEFAULTS = (
    "from pip._internal.models.index import PyPI as p; print(p.url, 'https://' + p.file_storage_domain)"
)


class PackageIndexes:
    def __init__(self, mounts: Sequence[str], path: str) -> None:
        self._path = path
        found = {name: os.environ.get(name, "") for name in CERTIFICATES} | _pip() | _uv() | _npm()
        for name in ("PIP_EXTRA_INDEX_URL", "PIP_FIND_LINKS"):
            found[name] = " ".join(
                word for word in found.get(name, "").split() if _is_reachable(word, mounts)
            )
        self.certificates = {
            name: os.path.realpath(file)
            for name in CERTIFICATES
            if os.path.isfile(file := os.path.expanduser(found.pop(name)))
        }
        """Maps the name of a variable to the certificate file on the host that it names."""
        self.variables = {name: re.sub(r"://[^/\s]*@", "://", text) for name, text in found.items() if text}
        self.hosts = _hosts(" ".join(self.variables.values()))

    @cached_property
    def defaults(self) -> set[tuple[str, int]]:
        """The hosts that pip and npm use by default. Asking them is slow, and seldom needed."""
        commands = [["npm", "config", "get", "registry"]]
        commands += [
            [python, "-Ic", PIP_DEFAULTS] for python in ("python3", os.path.realpath(sys.executable))
        ]
        env = {"PATH": self._path, "HOME": str(Path.home())}
        output = ""
        for command in commands:
            with suppress(OSError, subprocess.TimeoutExpired):
                done = subprocess.run(command, cwd="/", env=env, input=b"", capture_output=True, timeout=20)
                output += done.stdout.decode(errors="replace")
        return _hosts(output)


def _hosts(text: str) -> set[tuple[str, int]]:
    hosts = set()
    for word in re.findall(r"https?://[^/\s]+", text):
        with suppress(ValueError):
            url = urlsplit(word)
            hosts.add((url.hostname or "", url.port or (443 if url.scheme == "https" else 80)))
    return hosts


def _is_reachable(location: str, mounts: Sequence[str]) -> bool:
    folder = Path(unquote(location.removeprefix("file://")))
    return location.startswith("http") or any(folder.is_relative_to(mount) for mount in mounts)


def _read_existing(*paths: str | Path | None) -> Iterator[str]:
    for path in filter(None, paths):
        with suppress(OSError):
            yield Path(path).read_text("utf-8-sig", "replace")


def _config_files(name: str) -> list[Path]:
    """Return the usual paths of a config file. Later ones override earlier ones."""
    shared = (os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(os.pathsep)
    own = os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config"
    return [Path(folder, name) for folder in ("/etc", *shared, own)]


def _pip() -> dict[str, str]:
    parser = configparser.RawConfigParser(strict=False)
    _, *shared, own = _config_files("pip/pip.conf")
    homes = (Path.home() / folder / "pip.conf" for folder in (".pip", "Library/Application Support/pip"))
    chosen = os.environ.get("PIP_CONFIG_FILE")
    paths = [] if chosen == os.devnull else [*shared, "/etc/pip.conf", *homes, own, chosen]
    for text in _read_existing(*paths):
        with suppress(configparser.Error):
            parser.read_string(text)
    sections = (parser[name] for name in ("global", "install") if name in parser)
    settings = {key.replace("_", "-"): text for section in sections for key, text in section.items()}
    names = {"PIP_" + key.upper().replace("-", "_"): key for key in PIP}
    return {
        name: " ".join(os.environ.get(name, settings.get(key, "")).split("\n")) for name, key in names.items()
    }


def _uv() -> dict[str, str]:
    found: dict[str, str] = {}
    for text in _read_existing(*_config_files("uv/uv.toml"), os.environ.get("UV_CONFIG_FILE")):
        with suppress(tomllib.TOMLDecodeError, KeyError, TypeError, AttributeError):
            settings = tomllib.loads(text)
            listed = [index for index in settings.get("index", []) if not index.get("explicit")]
            default = [index["url"] for index in listed if index.get("default")]
            others = [index["url"] for index in listed if not index.get("default")]
            read = {
                "UV_DEFAULT_INDEX": default[0] if default else settings.get("index-url", ""),
                "UV_INDEX": " ".join(others + settings.get("extra-index-url", [])),
            }
            found |= {name: value for name, value in read.items() if value}
    return found | {name: os.environ[name] for name in UV if name in os.environ}


def _npm() -> dict[str, str]:
    given = {
        name[11:].lower(): text for name, text in os.environ.items() if name[:11].lower() == "npm_config_"
    }
    node = shutil.which("node")
    beside_node = Path(node).resolve().parent.parent / "etc/npmrc" if node else None
    shared = given.get("globalconfig") or beside_node
    settings: dict[str, str] = {}
    for text in _read_existing(shared, given.get("userconfig") or Path.home() / ".npmrc"):
        settings |= re.findall(r"""(?m)^\s*([^\s=;#]+)[ \t]*=[ \t]*["']?(.*?)["']?[ \t]*$""", text)
    wanted = re.compile(r"cafile|(@[\w.-]+:)?registry")
    return {f"npm_config_{key}": text for key, text in (settings | given).items() if wanted.fullmatch(key)}
