"""The docs against the product."""

import re
import runpy
import shlex
import tomllib
from pathlib import Path

import pytest
import typer

from overnight.cli import app
from overnight.settings import Settings
from repository.documents import validate

ROOT = Path(__file__).parents[3]
PAGES = [ROOT / "README.md", ROOT / "AGENTS.md", *sorted(ROOT.glob("docs/*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)


def commands(page):
    """The arguments of each `overnight` command in a shell block or an example, up to any pipe or comment."""
    rows = "\n".join(blocks(page, "sh")).replace("\\\n", " ").splitlines()
    rows += re.findall(r"Example: `(.*?)`", page.read_text("utf-8"))
    found = (re.match(r"overnight (.*?)( [|>&].*)?$", row) for row in rows)
    return [shlex.split(each[1], comments=True) for each in found if each]


def test_the_references_are_what_the_code_generates():
    for name, text in runpy.run_path(str(ROOT / "docs/generate.py"))["pages"]().items():
        assert (ROOT / "docs" / name).read_text("utf-8") == text, "Run docs/generate.py."


@each_page
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text("utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text("utf-8")
    assert [page.name for page in PAGES[2:] if f"(docs/{page.name})" not in readme] == []


def test_every_example_of_settings_is_valid():
    examples = [(page, tomllib.loads(text)) for page in PAGES for text in blocks(page, "toml")]
    # An evaluation task's file is the one other kind of TOML.
    settings = [validate(Settings, table, page.name) for page, table in examples if "test" not in table]
    assert len(settings) > 5


def test_every_example_of_a_command_parses():
    examples = [words for page in PAGES for words in commands(page) if not words[0].startswith("-")]
    assert len(examples) > 20
    for words in examples:
        command = typer.main.get_command(app)
        while hasattr(command, "commands"):
            command, words = command.commands[words[0]], words[1:]
        command.make_context("overnight", words)


def test_the_readme_s_three_steps_work(world):
    bootstrap, schedule = commands(ROOT / "README.md")
    world.write({"spec.md": "Keep numbers in files."})
    world.overnight(*bootstrap)
    assert "06:30" in world.overnight(*schedule, "--print", "--scheduler", "cron").out
    world.overnight("run")
    assert "F001: Number 1" in world.git("log")
    assert "1 of 1" in world.overnight("status").out
