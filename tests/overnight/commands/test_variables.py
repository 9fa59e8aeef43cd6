"""A variable is read as JSON only if its setting is a list or a table."""

import json
import os

from overnight.settings import load, load_valid


def test_a_command_that_starts_with_a_bracket_runs(world):
    env = {"OVERNIGHT_AFTER_RUN": "[ -d . ] && echo hi there"}
    assert "hi there" in world.init().run(env=env).out
    assert "hi there" in world.run(env=env | {"OVERNIGHT_JOBS": "many"}, status=None).out


def test_the_setting_s_type_decides(monkeypatch, tmp_path):
    variables = {
        "SUBJECT": "[{id}] {name}",
        "CHECKS__SUITE": "{ make test; }",
        "PASS_ENV": ' ["A"]',
        "BUDGET": '{"attempts": 2}',
        "MCP__DOCS__COMMAND": '["docs"]',
        "MCP__DOCS__ENV__FILTER": '{"a": 1}',
        "PRICES__SMALL": json.dumps({"input": 1, "output": 2}),
        "CHECKS__LINT": "[ -f README.md ]",
    }
    environment = {f"OVERNIGHT_{name}": text for name, text in variables.items()}
    monkeypatch.setattr(os, "environ", environment | {"XDG_CONFIG_HOME": str(tmp_path)})
    settings = load(None, {})
    assert (settings.subject, settings.checks.suite) == ("[{id}] {name}", "{ make test; }")
    assert (settings.pass_env, settings.budget.attempts, settings.prices["small"].output) == (("A",), 2, 2)
    assert settings.mcp["docs"].env["filter"].get_secret_value() == '{"a": 1}'
    assert settings.checks.lint == ["[ -f README.md ]"]
    os.environ.update(OVERNIGHT_JOBS="many", OVERNIGHT_NOTIFY="[broken")
    assert load_valid() == settings
