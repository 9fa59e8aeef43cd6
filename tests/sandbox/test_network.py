"""The proxy. Refusals are tried on the tests' own loopback servers, or as decisions without a connection."""

import hashlib
import io
import json
import os
import random
import shutil
import tarfile
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from sandbox import network
from sandbox.indexes import PackageIndexes
from sandbox.network import ConnectionDenied, NetworkPolicy, is_own, is_public, parse_request
from sandbox.options import SandboxOptions
from tests.components import need
from tests.sandbox.project import fails, out

CLIENT = """
import hashlib, http.client, os, sys
connection = http.client.HTTPConnection(os.environ["http_proxy"].removeprefix("http://"))
how, place, size = sys.argv[1:]
if how == "tunnel":
    connection.set_tunnel(place)
connection.request("POST", "/" if how == "tunnel" else f"http://{place}/", body := os.urandom(int(size)))
response = connection.getresponse()
print(response.status, response.read() == body or response.reason)
"""


@pytest.fixture
def server(monkeypatch):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.reply(self.rfile.read(int(self.headers["Content-Length"])), "application/octet-stream")

        def do_GET(self):
            self.reply(*server.pages[self.path]) if self.path in server.pages else self.send_error(404)

        def reply(self, body, kind):
            server.seen.append((self.path, self.headers["Proxy-Authorization"]))
            self.send_response(200)
            self.send_header("Content-Type", kind)
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    for name in [name for name in os.environ if name.lower().endswith("_proxy") or name.startswith("PIP_")]:
        monkeypatch.delenv(name)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.seen, server.pages, server.place = [], {}, f"127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.mark.slow
async def test_the_hosts_loopback_is_refused(confined, server):
    async with confined.open(confined.commit({"client.py": CLIENT}), network=True) as sandbox:
        for host in ("127.0.0.1", "localhost", "127.1", "[::ffff:127.0.0.1]"):
            said = await out(sandbox, f"python3 client.py plain {host}:{server.server_port} 1")
            assert said.startswith("403") and "allow_hosts" in said
        assert "403" in (await sandbox.run(f"python3 client.py tunnel {server.place} 1", 20)).output
    assert server.seen == []


@pytest.mark.slow
async def test_only_setup_reaches_an_allowed_host(confined, server):
    confined.settings["allow_hosts"] = [server.place]
    script = "echo $http_proxy >proxy\n"
    script += f"for how in plain tunnel; do python3 client.py $how {server.place} 9000000 | sort & done; wait"
    async with confined.open(confined.commit({"client.py": CLIENT, "init.sh": script})) as sandbox:
        for _ in range(2):
            assert sorted((await sandbox.setup()).output.split()) == ["200", "200", "True", "True"]
            assert await fails(sandbox, f"http_proxy=$(cat proxy) python3 client.py plain {server.place} 1")
    assert len(server.seen) == 4


@pytest.mark.slow
async def test_the_users_own_proxy_is_used_and_its_password_stays_outside(on_bubblewrap, server, monkeypatch):
    monkeypatch.setenv("http_proxy", f"http://me:secret@{server.place}")
    on_bubblewrap.settings["allow_hosts"] = ["localhost:1"]
    async with on_bubblewrap.open(on_bubblewrap.commit({"client.py": CLIENT}), network=True) as sandbox:
        assert await out(sandbox, "env | grep secret; python3 client.py plain localhost:1 5") == "200 True"
    assert server.seen == [("http://localhost:1/", "Basic bWU6c2VjcmV0")]


@pytest.mark.slow
async def test_pip_installs_from_the_users_index_once(on_docker, server):
    with zipfile.ZipFile(wheel := io.BytesIO(), "w") as archive:
        archive.writestr("dep.py", "print('dep')")
        archive.writestr("dep-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: dep\nVersion: 1\n")
        archive.writestr("dep-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        archive.writestr("dep-1.dist-info/RECORD", "")
    server.pages["/simple/dep/"] = b'<a href="/dep-1-py3-none-any.whl">dep</a>', "text/html"
    server.pages["/dep-1-py3-none-any.whl"] = wheel.getvalue(), "application/zip"
    (Path.home() / ".pip").mkdir()
    (Path.home() / ".pip/pip.conf").write_text(
        f"[global]\nindex-url = http://me:secret@{server.place}/simple"
    )
    script = "[ -d .venv ] || python3 -m venv .venv\n.venv/bin/pip install -qr requirements.txt"
    landed = on_docker.commit({"init.sh": script, "requirements.txt": "dep"})
    async with on_docker.open(landed=landed) as sandbox:
        assert (await sandbox.setup()).ok
        assert await out(sandbox, "env | grep secret; python -m dep") == "dep"
    assert len(server.seen) == 2


@pytest.mark.slow
async def test_npm_installs_from_the_users_registry(on_bubblewrap, server):
    need(shutil.which("npm"), "npm")
    about = {"name": "dep", "version": "1.0.0"}
    with tarfile.open(fileobj=(package := io.BytesIO()), mode="w:gz") as archive:
        entry = tarfile.TarInfo("package/package.json")
        entry.size = len(text := json.dumps(about).encode())
        archive.addfile(entry, io.BytesIO(text))
    dist = {
        "tarball": f"http://{server.place}/dep.tgz",
        "shasum": hashlib.sha1(package.getvalue()).hexdigest(),
    }
    listing = {"name": "dep", "versions": {"1.0.0": about | {"dist": dist}}}
    server.pages = {"/dep": (json.dumps(listing).encode(), "application/json")}
    server.pages["/dep.tgz"] = package.getvalue(), "application/gzip"
    (Path.home() / ".npmrc").write_text(
        f"registry = http://{server.place}/\r\n//{server.place}/:_authToken=secret"
    )
    manifest = '{"dependencies": {"dep": "1.0.0"}}'
    landed = on_bubblewrap.commit({"init.sh": "npm install --no-package-lock", "package.json": manifest})
    async with on_bubblewrap.open(landed=landed) as sandbox:
        assert await out(sandbox, "env | grep secret; node -p 'require(\"dep/package\").version'") == "1.0.0"


@pytest.mark.slow
def test_indexes_and_certificates_come_from_uv_and_the_environment(project, server, tmp_path, monkeypatch):
    (config := Path.home() / ".config/uv").mkdir(parents=True)
    (config / "uv.toml").write_text('[[index]]\nurl = "https://a:b@one.test/simple"\ndefault = true\n')
    (tmp_path / "ca.pem").touch()
    monkeypatch.setenv("PIP_EXTRA_INDEX_URL", "https://two.test:8443/x file:///not/mounted")
    monkeypatch.setenv("NPM_CONFIG_CAFILE", str(tmp_path / "ca.pem"))
    indexes = PackageIndexes([], os.defpath)
    assert indexes.hosts >= {("one.test", 443), ("two.test", 8443)}
    assert indexes.variables["UV_DEFAULT_INDEX"] == "https://one.test/simple"
    assert indexes.variables["PIP_EXTRA_INDEX_URL"] == "https://two.test:8443/x"
    assert indexes.certificates["npm_config_cafile"] == str(tmp_path / "ca.pem")


def test_which_addresses_are_public():
    private = (
        "0.0.0.0 10.1.2.3 100.64.0.1 127.0.0.2 169.254.1.1 172.16.0.1 192.168.1.1 224.0.0.1 ::1 :: fe80::1"
    )
    private += " fd00::1 fec0::1 ff02::1 ::ffff:10.0.0.1 64:ff9b::a00:1 2002:a00:1:: ::10.0.0.1 168.63.129.16"
    assert [address for address in private.split() if is_public(address)] == []
    assert all(map(is_public, ["93.184.216.34", "2606:2800::1", "::ffff:93.184.216.34"]))
    assert is_own("127.0.0.1")


@pytest.mark.parametrize(
    "settings, reached",
    [
        ({}, "public both index default"),
        ({"allow_hosts": ["*.LAN"]}, "public both index default db.lan"),
        ({"network": "indexes"}, "index default"),
        ({"network": "none", "allow_hosts": ["public:443", "both:22"]}, "public"),
    ],
)
@pytest.mark.slow
async def test_the_user_can_widen_and_narrow_it(project, monkeypatch, settings, reached):
    names = {"public": ["93.184.216.34"], "both": ["10.0.0.1", "93.184.216.34"]}

    async def resolve(host):
        return names.get(host, ["10.0.0.2"])

    monkeypatch.setattr(network, "_resolve", resolve)
    indexes = PackageIndexes([], os.defpath)
    indexes.hosts, indexes.defaults = {("index", 443)}, {("default", 443)}
    allowed = {}
    for host in ("public", "both", "index", "default", "db.lan"):
        try:
            allowed[host] = await NetworkPolicy(SandboxOptions(**settings), indexes).addresses(host, 443)
        except ConnectionDenied:
            continue
    assert list(allowed) == reached.split() and "10.0.0.1" not in allowed.get("both", [])


def test_a_damaged_request_is_rejected_or_sent_on_as_one_for_the_checked_host():
    rng = random.Random(0)
    for _ in range(3000):
        head = bytearray(
            rng.choice([b"GET http://a.test:81/p?q", b"CONNECT [::1]:443"]) + b" HTTP/1.1\r\nHost: b"
        )
        head.insert(rng.randrange(len(head) - 10), rng.choice(b"@:/[]# \r\n\0\xff\\9"))
        try:
            request = parse_request(bytes(head))
        except ValueError:
            continue
        [host] = [line for line in request.head(None).split(b"\r\n") if line.startswith(b"Host: ")]
        assert request.host.encode() in host
