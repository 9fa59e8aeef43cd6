"""A secret in a diff, a plan, a summary or a lesson never reaches a commit."""

import hashlib

from tests.model_server import call, say
from tests.toy import bash, write

KEY = "sk-ant-api03-" + "".join(hashlib.sha256(bytes([n])).hexdigest().upper()[:31] for n in range(3)) + "AA"


def everything(world):
    return world.git("log", "--all", "-p")


def test_a_secret_in_a_diff_is_refused_without_being_repeated(world):
    world.init().model.on("Execute", write("app/f001", "1\n") + write("app/config", f'\nkey = "{KEY}"\n'))
    world.model.on("Verify", bash("rm app/config"))
    world.run()
    [told] = world.prompts("Verify F001")
    assert "app/config:2 holds a secret" in told
    assert KEY not in told + everything(world)


def test_a_secret_in_the_agent_s_words_is_struck_out(world):
    world.init().model.on("Plan", [write(*world.model.toy.check("F001")), say(f"Use {KEY} for it.")])
    world.model.on("Execute", [write("app/f001", "1\n"), say(f"Used {KEY}.")])
    world.model.on("Review", call("verdict", approve=True, reasons=f"Tried {KEY}."))
    world.run()
    assert "Use [redacted] for it." in world.read("ai/.plan/F001.md")
    assert KEY not in everything(world)


def test_a_failed_attempt_keeps_no_secret_in_its_lesson_or_its_work(world):
    password = "correct-Horse-7-battery"
    world.init().write({".env": f"DB_PASSWORD={password}\n", ".git/info/exclude": ".env\n"})
    give_up = call("give_up", reason=f"{KEY} is refused.", question=f"Is it {password}?")
    world.model.on("Execute", write("notes", f"{KEY}\n{password}\n") + give_up)
    done = world.run(status=3)
    assert "+++ b/notes" in everything(world)
    for secret in (KEY, password):
        assert secret not in everything(world) + done.text
