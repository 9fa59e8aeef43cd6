import io
import json
import random
import re
from typing import Literal

import PIL.Image
import pytest
from pydantic import BaseModel, Field

from harness.options import SessionLimits
from harness.tools.standard import standard_tools
from harness.tools.tool import schema_of
from repository.git import decode
from tests.components import need


@pytest.fixture
def use(sandbox):
    tools = {tool.name: tool for tool in standard_tools(sandbox, SessionLimits(command_seconds=20))}
    return lambda name, **arguments: tools[name].call(arguments)


@pytest.mark.slow
async def test_bash_says_how_a_command_ended(use):
    assert (await use("bash", command="true")).text == "[Exit status 0, no output]"
    late = await use("bash", command="echo begun; sleep 500", timeout=4)
    assert late.error
    assert re.match(r"begun\n.*Timed out.*up to 100", late.text, re.DOTALL)


@pytest.mark.slow
async def test_a_shortened_log_can_be_searched(use):
    short = await use("bash", command="seq -f 'tests/t.py::test_%g PASSED [ 50%%]' 1200; echo 1200 passed")
    assert len(short.text) < 300
    [log] = re.findall(r"1200 passed\n.*whole output is in (\S+)]", short.text)
    assert (await use("bash", command=f"grep test_7 {log}")).text.count("PASSED") == 111


@pytest.mark.slow
async def test_read_gives_numbered_windows(use):
    await use("bash", command=r"(printf '\xef\xbb\xbf'; seq -f $'line %g\r' 1500) > 'é x.txt'; : > empty")
    assert (await use("read", path="é x.txt", limit=2)).text == (
        "1\tline 1\n2\tline 2\n[The file has 1500 lines. Go on with offset 3.]"
    )
    assert (await use("read", path="é x.txt")).text.endswith("offset 1001.]")
    assert (await use("read", path="é x.txt", offset=1500)).text == "1500\tline 1500"
    assert (await use("read", path="empty")).text == "[The file is empty.]"


@pytest.mark.slow
async def test_what_cannot_be_read_or_written_says_why(use, sandbox):
    await sandbox.write("data/blob", b"\0\1")
    await sandbox.write("torn.png", b"\x89PNG\r\n\x1a\n...")
    for path, why in {
        "gone": "no file",
        "data": "folder",
        "data/blob": "binary",
        "torn.png": "damaged",
    }.items():
        output = await use("read", path=path)
        assert (output.error, why in output.text) == (True, True), output
    assert (await use("write", path="data/blob/child", content="")).error
    assert "only 1 lines" in (await use("read", path="README.md", offset=5)).text


@pytest.mark.slow
async def test_a_noisy_image_is_bounded_in_bytes_too(use, sandbox):
    noise = PIL.Image.frombytes("RGB", (1500, 1500), random.Random(1).randbytes(3 * 1500 * 1500))
    noise.save(file := io.BytesIO(), "PNG", compress_level=0)
    await sandbox.write("shot", file.getvalue())
    assert len((await use("read", path="shot")).image.base64) < 1_200_000


@pytest.mark.slow
async def test_edit_refuses_a_file_that_changed_since_it_was_read(use, sandbox):
    await sandbox.write("a.txt", b"caf\xe9\r\none\r\n")
    assert not (await use("edit", path="a.txt", old="one", new="two")).error
    await use("read", path=f"{sandbox.root}/a.txt")
    assert not (await use("edit", path="a.txt", old="two", new="three")).error
    assert not (await use("edit", path="./a.txt", old="three", new="four\nfive")).error
    await use("bash", command="echo more >> a.txt")
    assert "changed since you read it" in (await use("edit", path="a.txt", old="four", new="six")).text
    assert await sandbox.read("a.txt") == b"caf\xe9\r\nfour\r\nfive\r\nmore\n"


@pytest.mark.parametrize(
    ("path", "good", "bad"),
    [
        ("a.py", "\ufeffx = '\\d'\r\n", "def f(:\n"),
        ("a.json", '\ufeff{"a": 1}', '{"a": 1,}'),
        ("a.toml", "a = 1\r\n", "a = \n"),
        ("it's.sh", "touch ran; echo @(a|b)\n", "if true; then\n"),
        ("a.mjs", "import fs from 'fs'; fs.writeFileSync('ran', '');\n", "export const a = (;\n"),
        ("a.js", "import a from 'a';\nexport default a;\n", "function f( {\n"),
    ],
)
@pytest.mark.slow
async def test_a_syntax_error_is_reported_by_the_call_that_made_it(use, sandbox, path, good, bad):
    if path.endswith("js"):
        need((await sandbox.run("node --version", 20)).ok, "node")
    assert "syntax" not in (await use("write", path=path, content=good)).text
    assert "syntax error" in (await use("edit", path=path, old=good, new=bad)).text
    assert "syntax error" in (await use("write", path=path, content=bad)).text
    assert decode(await sandbox.read(path)) == bad
    assert not (await sandbox.run("test -e ran", 5)).ok


@pytest.mark.slow
async def test_dialects_are_not_called_errors(use):
    for path, content in {"tsconfig.json": "{ // why\n}", "App.js": "const a = <b>x</b>;"}.items():
        assert "syntax" not in (await use("write", path=path, content=content)).text


@pytest.mark.slow
async def test_setup_runs_the_edited_init_script(use):
    await use("write", path="init.sh", content="echo no such package; exit 4\n")
    output = await use("setup")
    assert (output.error, output.text) == (True, "no such package\n[Exit status 4]")


@pytest.mark.slow
async def test_the_standard_tools_take_few_tokens(sandbox):
    specs = [tool.spec.model_dump() for tool in standard_tools(sandbox, SessionLimits())]
    assert len(json.dumps(specs, separators=(",", ":"))) <= 2400


def test_schemas_are_small_and_portable():
    class Item(BaseModel):
        """Not for the model."""

        title: str = Field(min_length=1, description="Shown.")
        kind: Literal["chore"] | None = None

    class Batch(BaseModel):
        items: list[Item]

    fields = {
        "title": {"type": "string", "description": "Shown."},
        "kind": {"type": "string", "enum": ["chore"]},
    }
    item = {"type": "object", "required": ["title"], "properties": fields}
    assert schema_of(Batch) == {
        "type": "object",
        "required": ["items"],
        "properties": {"items": {"type": "array", "items": item}},
    }
