"""A real llama-server with a tiny model that never calls a tool: `from tests.llama import llama`."""

import os
import socket
import subprocess
import time
import urllib.request
from contextlib import suppress

import pytest

from tests.components import need

WINDOW = 16_384
# A request's own limit overrides the server's -n, so a grammar is what keeps replies short.
SHORT = "root ::= [A-Za-z] [A-Za-z ,.]{0,39}"


@pytest.fixture(scope="session")
def llama(tmp_path_factory):
    """Its address. It serves Messages, Responses and Chat Completions, under any model's name."""
    program = need(os.environ.get("LLAMA_SERVER"), "llama-server (.ci/components/llama.sh)")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    log = tmp_path_factory.mktemp("llama") / "log"
    options = f"--host 127.0.0.1 --port {port} -c {WINDOW} -np 1 -t 1 --temp 0 --jinja"
    command = [program, "-m", os.environ["LLAMA_MODEL"], "--no-warmup", "--grammar", SHORT, *options.split()]
    with log.open("w") as out, subprocess.Popen(command, env={}, stdout=out, stderr=out) as server:
        try:
            deadline = time.monotonic() + 120
            while not _healthy(url):
                assert server.poll() is None and time.monotonic() < deadline, log.read_text()
                time.sleep(0.1)
            yield url
        finally:
            server.kill()


def _healthy(url):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with suppress(OSError), direct.open(f"{url}/health", timeout=5):
        return True
    return False
