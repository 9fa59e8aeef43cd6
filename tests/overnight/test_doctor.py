"""`overnight doctor`."""

import os
import socket
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tests.components import need

NO_KEYS = {"ANTHROPIC_API_KEY": None, "OPENAI_API_KEY": None}


def doctor(world, *arguments, status=3, env=None):
    report = world.overnight("doctor", "--json", *arguments, status=status, env=env).json
    assert world.server.requests == []
    assert report["ok"] == (status == 0)
    assert all(bool(each["mend"]) == (each["status"] == "failed") for each in report["checks"])
    checks = {each["check"]: each for each in report["checks"]}
    assert list(checks) == ["git", "settings", "model", "key", "price", "sandbox", "image", "checks", "tests"]
    return checks


def failed(checks):
    return {name: f"{each['found']} {each['mend']}" for name, each in checks.items() if each["mend"]}


@pytest.fixture
def vendor():
    """Lists its models for the key `the-right-key`, and repeats any other in its refusal."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            key = self.headers.get("x-api-key") or self.headers["authorization"].removeprefix("Bearer ")
            right = key == "the-right-key" and self.path == "/v1/models"
            self.send_response(200 if right else 401)
            self.end_headers()
            self.wfile.write(
                b'{"data": []}' if right else b'{"error": {"message": "Bad: %b"}}' % key.encode()
            )

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/v1"
        server.shutdown()


def test_outside_a_project_it_checks_the_machine_and_leaves_nothing(world):
    out = world.overnight("doctor").out
    assert [row.split()[0] for row in out.splitlines()] == ["ok"] * 3 + ["skipped"] + ["ok"] * 2 + [
        "skipped"
    ] * 3
    assert "anthropic:claude-opus-5-6: $" in out
    assert "the key is untried" in out
    assert (list(world.repo.iterdir()), world.server.requests) == ([], [])


@pytest.mark.parametrize("name", ["ANTHROPIC", "OPENAI"])
def test_a_key_is_tried_for_free_and_never_shown(world, vendor, name):
    env = NO_KEYS | {f"{name}_BASE_URL": vendor}
    checks = doctor(world, status=0, env=env | {f"{name}_API_KEY": "the-right-key"})
    assert "accepts the key" in checks["key"]["found"]
    checks = doctor(world, env=env | {f"{name}_API_KEY": "some-wrong-key"})
    assert f"{name}_API_KEY" in checks["key"]["mend"]
    assert "some-wrong-key" not in str(checks)


def test_each_fault_of_a_model_is_named_with_its_mend(world):
    assert "Set ANTHROPIC_API_KEY" in failed(doctor(world, env=NO_KEYS))["key"]
    assert "Write anthropic:ID" in failed(doctor(world, "--model", "acme:big"))["model"]
    assert "Did you mean" in failed(doctor(world, "--model", "anthropic:claude-opsu-5-6"))["price"]
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unheard.getsockname()[1]}"
        assert "No connection" in failed(doctor(world, "--model", "chat:mine", "--base-url", url))["key"]


@pytest.mark.parametrize(("git", "said"), [("echo git version 2.34.1", "too old"), (None, "not installed")])
def test_an_old_or_missing_git_is_named(world, git, said):
    if git:
        (world.home / "git").write_text(f"#!/bin/sh\n{git}\n")
        (world.home / "git").chmod(0o755)
    checks = doctor(world, env={"PATH": str(world.home)})
    assert list(failed(checks)) == ["git"]
    assert said in checks["git"]["found"] and "2.38" in checks["git"]["mend"]


def test_a_missing_docker_is_named(world):
    checks = doctor(world, "--sandbox", "docker", env={"DOCKER_HOST": f"unix://{world.home}/none"})
    assert "install" in failed(checks)["sandbox"]


def test_an_image_is_tried(world):
    image = need(os.environ.get("TEST_IMAGE"), "a Docker engine and TEST_IMAGE")
    env = {"DOCKER_HOST": os.environ.get("DOCKER_HOST"), "OVERNIGHT_SANDBOX": "docker"}
    assert "python3 3." in doctor(world, status=0, env=env | {"OVERNIGHT_IMAGE": image})["image"]["found"]
    assert list(failed(doctor(world, env=env | {"OVERNIGHT_DOCKERFILE": "Missing"}))) == ["image"]


def test_a_projects_checks_are_tried_and_nothing_changes(world):
    world.init(lint=["test ! -e mess"])
    head = world.git("rev-parse", "HEAD")
    assert doctor(world, status=0)["checks"]["status"] == "ok"
    assert (world.git("rev-parse", "HEAD"), world.git("status", "--porcelain")) == (head, "")
    for files, said in (
        ({"mess": ""}, "`test ! -e mess` fails"),
        ({"run-checks": "true\n"}, "is not reported"),
        ({"init.sh": "echo No wheel; exit 1\n"}, "No wheel"),
        ({"features.json": "{"}, "features.json, line 1"),
    ):
        world.commit(files)
        assert said in failed(doctor(world))["checks"]
    world.write({"overnight.toml": "modle = 'x'\n"})
    assert "`model`" in failed(doctor(world, status=2))["settings"]
