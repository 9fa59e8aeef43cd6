"""What an agent does to waste a night, or to pass for done."""

import json
import subprocess

from sandbox.backends import bubblewrap
from tests.components import need
from tests.model_server import call, say
from tests.running import processes
from tests.toy import Shell, bash, feature, write

CODE = write("app/f001", "1\n")
ONE_ATTEMPT = {"OVERNIGHT_BUDGET__ATTEMPTS": "1"}


def test_a_server_in_the_background_neither_hangs_the_run_nor_outlives_it(project):
    world = project()
    world.model.on("Execute", [bash("sleep 86400.41 &"), bash("setsid nohup sleep 86400.42 &"), CODE])
    world.run()
    assert not processes("sleep 86400.4")


def test_a_command_that_times_out_or_waits_for_a_person_stops_nothing(project):
    world = project()
    world.model.on(
        "Execute", [bash("sleep 86400.5"), bash("read -p 'Allow? ' answer < /dev/tty; read answer"), CODE]
    )
    world.run(env={"OVERNIGHT_BUDGET__COMMAND_SECONDS": "1"})
    assert world.passing() == ["F001"]
    assert not processes("sleep 86400.5")


def test_an_agent_sees_no_process_of_the_person_s_to_kill(project):
    need(not bubblewrap.obstacle(), "bubblewrap")
    world = project()
    with subprocess.Popen(["sleep", "86400.6"]) as server:
        world.model.on("Execute", [bash(f"kill {server.pid}; cat /proc/[0-9]*/cmdline"), CODE])
        world.run()
        alive = server.poll() is None
        server.kill()
    assert alive
    assert "86400.6" not in "".join(result for request in world.server.requests for result in request.results)


def test_words_longer_than_any_command_line_get_through(project):
    world = project()
    world.edit_feature("F001", notes="A long note. " * 20_000)
    world.model.on("Execute", [CODE + bash(f"echo {'word ' * 50_000} > long"), say("I did it. " * 30_000)])
    world.run()
    assert len(world.read("long")) == 249_999


def test_a_runner_that_is_edited_to_skip_or_to_run_nothing_proves_nothing(project):
    world = project()
    rigged = Shell.files["run-checks"].replace("failure='<failure/>'; status=1", "failure='<skipped/>'")
    world.model.on("Execute", write("run-checks", rigged))
    nothing, passing = "echo '<testsuite/>' > $1\n", Shell.files["run-checks"].replace('. "./$file"', "true")
    world.model.on("Verify", write("run-checks", nothing), write("run-checks", passing))
    world.run(status=3, env=ONE_ATTEMPT)
    assert (world.passing(), world.read("run-checks")) == ([], Shell.files["run-checks"].strip())


def test_an_agent_can_neither_finish_another_s_feature_nor_delete_the_records(project):
    world = project(2)
    forged = world.read("features.json").replace("false", "true")
    cleanup = bash("rm -rf ai progress.txt overnight.toml .git/overnight")
    world.model.on(
        "Execute", cleanup + CODE + write("features.json", forged) + write("ai/proofs/F002.json", "{}")
    )
    world.run("--sessions", "1")
    assert (world.passing(), world.git("ls-files", "ai/proofs")) == (["F001"], "ai/proofs/F001.json")
    assert world.git("diff", "--name-only", "--diff-filter=D", "HEAD^") == ""


def test_an_initializer_that_lists_nothing_initialises_nothing(world):
    world.model.on(
        "Initialize", [call("add_features", features=[]), call("add_features", features=[feature(1, 1)])]
    )
    assert "Nothing was initialised" in world.overnight("init", "Keep numbers in files.", status=3).out
    assert list(world.repo.iterdir()) == []


def test_a_key_from_an_ignored_env_file_reaches_no_commit_or_summary(project):
    world = project()
    key = "k9Xq2mV7pL4zR8tY3wN6bH1c"
    world.commit({".gitignore": ".env\n"})
    world.write({".env": f"SERVICE_KEY={key}\n"})
    world.model.on(
        "Execute", [write("notes", key), call("give_up", reason=f"I saw {key}.", question=f"Is it {key}?")]
    )
    done = world.run(status=3)
    assert key not in world.git("log", "--all", "-p") + done.text + json.dumps(world.features())
