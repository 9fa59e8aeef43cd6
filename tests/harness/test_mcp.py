import asyncio
import os
import re
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from repository.errors import InfrastructureError
from tests.harness.rig import turn
from tests.model_server import call, say

pytestmark = pytest.mark.slow

SERVER = [sys.executable, str(Path(__file__).with_name("mcp_server.py"))]


async def test_a_real_servers_tools_are_called_and_their_results_bounded(rig):
    shop = {"command": SERVER, "env": {"TOKEN": "a-long-token"}, "tools": ["add", "dump"]}
    calls = call("shop__add", a=2, b=40) + call("shop__add", a="x") + call("shop__dump")
    await turn(await rig.agent(calls, say("Done."), extensions={"mcp": {"shop": shop}}))

    assert [name for name in rig.requests[0].tools if "__" in name] == ["shop__add", "shop__dump"]
    added, refused, dump = rig.events("tool")
    assert (added.result, added.failed, refused.failed) == ("42", False, True)
    pid, token, key = dump.result.split()[:3]
    assert (token, key) == ("[secret]", "None")
    assert len(dump.result) < 16_200
    assert (await rig.sandbox.read(re.findall(r"is in (\S+)]", dump.result)[0])).count(b"row") == 50_000
    await rig.stack.aclose()
    with pytest.raises(ProcessLookupError):
        os.kill(int(pid), 0)


async def test_a_server_that_dies_gives_errors_and_the_agent_goes_on(rig):
    script = [call("shop__crash"), call("shop__add", a=1, b=1), say("Done.")]
    turn_result = await turn(await rig.agent(*script, extensions={"mcp": {"shop": {"command": SERVER}}}))
    assert turn_result.kind == "done"
    assert [result.startswith("The server shop failed") for result in rig.results] == [True, True]


@pytest.mark.parametrize(
    ("command", "why"),
    [(["no-such-program"], "No such file"), (["sh", "-c", "echo bad token >&2"], "bad token")],
)
async def test_a_server_that_does_not_start_is_the_machines_fault(rig, command, why):
    with pytest.raises(InfrastructureError, match=f"(?s)shop did not start.*{why}"):
        await rig.agent(say("Done."), extensions={"mcp": {"shop": {"command": command}}})


async def test_a_server_over_http_gets_its_headers(rig):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with subprocess.Popen([*SERVER, str(port)], stderr=subprocess.PIPE, text=True) as process:
        try:
            assert await asyncio.to_thread(any, ("running on" in line for line in process.stderr))
            shop = {
                "url": f"http://127.0.0.1:{port}/mcp",
                "headers": {"Authorization": "Bearer a-long-token"},
            }
            await turn(
                await rig.agent(call("shop__caller"), say("Done."), extensions={"mcp": {"shop": shop}})
            )
            await rig.stack.aclose()
        finally:
            process.kill()
    assert rig.results == ["Bearer [secret]"]
