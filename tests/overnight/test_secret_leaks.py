"""A known secret is refused in what a person gives, and masked in all that an agent or a command produces."""

import base64
import json
from urllib.parse import quote

import pytest
from PIL import Image, PngImagePlugin

from tests.model_server import KEYS, call, say
from tests.toy import bash, feature, write

TOKEN = "ghp_" + "wR7kLq2Zp9XvB4nT6yHd" + "C1sFj8GmU3aE5oVi"
PASSWORD = "plum/tree 42!"
INDEX = {
    "OVERNIGHT_PASS_ENV": '["INDEX_URL", "REGION"]',
    "INDEX_URL": f"https://ci:{quote(PASSWORD, safe='')}@index.shop.test/simple",
    "REGION": "eu-central-1",
}
BASIC = base64.b64encode(f"ci:{PASSWORD}".encode()).decode()
FORMS = (PASSWORD, quote(PASSWORD, safe=""), BASIC)


def stored(world):
    """All commits on any ref, and Overnight's traces and summaries."""
    state = world.repo / ".git/overnight"
    files = [*state.glob("traces/*"), *state.glob("runs/*")]
    return world.git("log", "--all", "-p") + "".join(path.read_text("latin-1") for path in files)


def sent(world):
    return json.dumps([request.body for request in world.server.requests])


@pytest.mark.parametrize("secret", [KEYS["ANTHROPIC_API_KEY"], TOKEN, PASSWORD])
def test_a_secret_in_the_spec_is_refused_by_its_line(world, secret):
    spec = world.folder / "spec.md"
    spec.write_bytes(f"\ufeff\r\n\r\n# Shop\r\nLog in with {secret}.\r\n".encode())
    done = world.overnight("init", spec, status=2, env=INDEX)
    assert "spec.md holds a secret: line 4" in done.err and secret not in done.text
    assert not world.server.requests and not list(world.repo.iterdir())


def test_a_secret_in_a_sentence_a_list_or_new_settings_is_refused(world):
    assert "line 1" in world.overnight("init", f"Log in with {TOKEN}", status=2).err
    listed = world.folder / "list.json"
    listed.write_text(json.dumps([{"description": "Log in", "notes": f"Use {TOKEN}"}], indent=1))
    assert "list.json holds a secret: line 4" in world.overnight("init", "--from", listed, status=2).err
    world.write({"overnight.toml": f'jobs = 1\n[checks]\nlint = ["lint --token {TOKEN}"]\n'})
    assert "overnight.toml holds a secret: line 3" in world.overnight("init", "A shop", status=2).err
    assert not world.server.requests


def test_steering_refuses_a_secret_before_git_has_it(world):
    world.init()
    before, key = world.git("count-objects"), KEYS["OPENAI_API_KEY"]
    (world.folder / "spec.md").write_text(f"Keep numbers in files.\n\nUse {key}.\n")
    assert "line 3" in world.overnight("replan", "--yes", status=2).err
    assert "holds a secret" in world.overnight("add", f"Use {key}", status=2).err
    assert "holds a secret" in world.overnight("answer", "F001", f"It is {key}", status=2).err
    assert world.git("count-objects") == before
    (world.folder / "spec.md").unlink()
    world.commit({"ai/spec.md": f"Keep numbers.\nUse {key}.\n"})
    assert "line 2" in world.overnight("replan", "--yes", status=2).err
    assert not world.server.requests


def test_a_passed_password_reaches_no_commit_trace_terminal_or_model(world):
    world.init(lint=["! cat app/config"])
    show = f"echo $INDEX_URL $REGION; echo 'Basic {BASIC[:5]}''{BASIC[5:]}'"
    world.model.on(
        "Execute", [bash(f"{show}; mkdir -p app; echo 1 > app/f001; echo $INDEX_URL > app/config")]
    )
    world.model.on("Verify", bash("echo $REGION > app/region; rm app/config"))
    done = world.run(env=INDEX)
    assert "app/config:1 holds a secret" in world.prompts("Verify F001")[0]
    assert world.passing() == ["F001"] and world.read("app/region") == "eu-central-1"
    assert "ci:[redacted]@index.shop.test/simple eu-central-1" in sent(world)
    assert not [form for form in FORMS if form in stored(world) + done.text + sent(world)]


def test_the_gate_s_output_and_the_agent_s_words_are_masked_everywhere(world):
    world.init(lint=['[ ! -e app/f001 ] || { echo "no access to $INDEX_URL"; false; }'])
    world.model.on("Execute", [write("app/f001", "1\n") + bash(f"echo {TOKEN}"), say(f"I used {PASSWORD}")])
    world.model.on("Verify", call("give_up", reason=f"{BASIC} fails", question=f"Is it {PASSWORD}"))
    done = world.run(status=3, env=INDEX | {"OVERNIGHT_AFTER_RUN": "cat"})
    assert "no access to https://ci:[redacted]@" in world.prompts("Verify F001")[0]
    assert not [form for form in (*FORMS, TOKEN) if form in stored(world) + done.text]


def test_what_the_initializer_declares_is_masked(world):
    world.env |= INDEX
    world.init(feature(1, notes=f"Use {PASSWORD}"), lint=[f": {INDEX['INDEX_URL']}"])
    assert "ci:[redacted]@" in world.read("overnight.toml")
    assert not [form for form in FORMS if form in stored(world)]


def test_a_failed_init_does_not_print_a_secret(world):
    world.model.files = {"init.sh": 'echo "no access to $INDEX_URL"; false\n'}
    done = world.overnight("init", "A shop", status=3, env=INDEX)
    assert "no access to https://ci:[redacted]@" in done.text
    assert not [form for form in FORMS if form in done.text + sent(world)]


def test_a_picture_in_the_trace_has_lost_its_metadata(world):
    world.init()
    (notes := PngImagePlugin.PngInfo()).add_text("url", PASSWORD)
    Image.new("RGB", (4, 4)).save(world.repo / "shot.png", pnginfo=notes)
    world.git("add", "shot.png")
    world.git("commit", "-qm", "A picture")
    world.model.on("Execute", call("read", path="shot.png") + write("app/f001", "1\n"))
    world.run(env=INDEX)
    [kept] = world.repo.glob(".git/overnight/traces/*.png")
    assert PASSWORD.encode() not in kept.read_bytes()


def test_verify_does_not_print_a_secret(world):
    world.init().run()
    world.commit({"checks/f001.sh": 'echo "no access to $INDEX_URL"; false\n'})
    done = world.overnight("verify", status=1, env=INDEX)
    assert "no access to https://ci:[redacted]@" in done.text
