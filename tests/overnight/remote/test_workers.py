"""Runs and workers through the command line, on a real Temporal server."""

import os
import random
import signal
import threading

import pytest
from PIL import Image

from harness.trace import read_trace
from tests.model_server import KEYS, call, say, tokens
from tests.overnight.remote.cluster import NO_KEYS
from tests.toy import Shell, bash, feature, write
from tests.world import wait_for

SOON = {"OVERNIGHT_TEMPORAL_HEARTBEAT_SECONDS": "4"}
UNREVIEWED = {"OVERNIGHT_REVIEW": "false"}


class Hold:
    """A turn whose reply at this step waits for the test."""

    def __init__(self, turn=None, step=0):
        self.turn, self.step = turn, step
        self.arrivals = []
        self.go = threading.Event()

    def __call__(self, request):
        if request.step == self.step:
            self.arrivals.append(request.feature)
            self.go.wait(90)
        return self.turn


def events(world):
    paths = (world.repo / ".git/overnight/traces").glob("*.jsonl")
    return [event for path in paths for event in read_trace(path) if event and event.feature]


def asked(world, heading):
    return [request.step for request in world.server.requests if request.heading == heading]


def test_each_feature_lands_once_though_a_worker_and_then_the_run_are_killed(world, cluster):
    first = cluster.worker(jobs=2)
    world.init(feature(1), feature(2), feature(3, 1))
    world.model.on("Execute", hold := Hold())
    run = cluster.start_run(env=SOON)
    wait_for(lambda: len(hold.arrivals) == 2)
    second = cluster.worker(jobs=2)
    records = (world.repo / ".git/overnight/sessions").glob
    wait_for(lambda: sum('"checkpoint":"' in path.read_text() for path in records("*/remote.json")) == 2)
    assert {event.phase for event in events(world)} >= {"Plan", "Execute"}
    status = world.overnight("status", env=NO_KEYS).out
    assert "F001" in status and "Execute" in status

    first.end(signal.SIGKILL)
    wait_for(lambda: len(hold.arrivals) == 4)
    run.until("lost its worker").end(signal.SIGKILL)
    hold.go.set()
    wait_for(lambda: second.text.count(": candidate") == 2)
    world.model.on("Plan F003", hold := Hold())
    run = cluster.start_run(env=SOON)
    wait_for(lambda: hold.arrivals)
    watch = cluster.start(["watch"], world.env, world.repo).until("Watching")
    hold.go.set()
    assert run.end() == 0, run.text

    assert sorted(world.trailers("Feature")) == ["F001", "F002", "F003"]
    assert not world.trailers("Attempted")
    assert not world.blocking_git_calls()
    world.overnight("verify", env=NO_KEYS)
    # Neither kill made any finished phase run again, and the trace has each reply once.
    assert asked(world, "Plan F001") == [0, 1] and asked(world, "Review F001") == [0]
    replies = [event for event in events(world) if event.kind == "reply"]
    assert len(replies) == len(world.server.requests) - 2
    paid = sum(map(float, world.trailers("Cost-USD")[-3:]))
    assert paid == pytest.approx(sum(event.cost_usd for event in replies), abs=2e-4)
    watch.until("F003 Review")
    world.overnight("report", "--out", report := world.folder / "report.html", env=NO_KEYS)
    assert "The words of Plan F002" in report.read_text()


def test_ctrl_c_and_a_stopping_worker_lose_no_step(world, cluster):
    first = cluster.worker()
    world.init()
    steps = [write("app/draft", "1\n"), bash("mv app/draft app/nearly"), bash("mv app/nearly app/f001")]
    holds = Hold(steps, step=1), Hold(steps, step=2)
    world.model.on("Execute", lambda request: holds[request.step > 1](request))
    run = cluster.start_run(env=UNREVIEWED)
    wait_for(lambda: holds[0].arrivals)
    second = cluster.worker().until("Serving")
    first.end(signal.SIGTERM)
    holds[0].go.set()
    wait_for(lambda: holds[1].arrivals)
    third = cluster.worker()
    assert run.end(signal.SIGINT) == 130
    second.until("Gave back F001").end(signal.SIGKILL)
    holds[1].go.set()

    cluster.run(env=UNREVIEWED)
    assert world.passing() == ["F001"] and "candidate" in third.text
    assert asked(world, "Execute F001") == [0, 1, 1, 2, 2, 3]


def test_a_session_goes_on_with_a_new_share_and_the_budget_holds(world, cluster):
    cluster.worker(), cluster.worker()
    world.init(feature(1), feature(2, 1), feature(3, 1))
    dollar = tokens(output=1000)
    honest = world.model
    world.server.script = lambda request: honest(request) + dollar
    price = {"OVERNIGHT_PRICES": '{"claude-opus-5-6": {"input": 0, "output": 1000}}', **UNREVIEWED}
    text = cluster.run("--budget", "6", "--jobs", "2", env=price)
    # A share is $3 at most, and a feature takes four replies.
    assert world.passing() == ["F001"] and world.trailers("Cost-USD")[-1] == "4.0000"
    assert asked(world, "Plan F001") == asked(world, "Execute F001") == [0, 1]
    assert len(world.server.requests) == 6
    assert "budget of $6.00 is spent" in text and "Spent $6.00" in text


def test_the_run_says_that_no_worker_polls_and_its_settings_apply_there(world, cluster):
    world.init()
    rules = 'rules = [{action = "deny", match = "touch *", reason = "Not ours."}]\n'
    rules += 'review_model = "openai:gpt-6.2-sol"\n'
    world.commit({"overnight.toml": rules + world.read("overnight.toml")})
    world.model.on("Execute", [bash("touch x") + bash("ls"), write(*Shell.code("F001"))])
    key = KEYS["ANTHROPIC_API_KEY"]
    cluster.env |= {"TEMPORAL_API_KEY": "dummy-temporal-key", "TEMPORAL_TLS": "false"}
    run = cluster.start_run().until("No worker is polling")
    world.model.on("Review", call("verdict", approve=True, reasons=f"It says {key}.") + say(key))
    cluster.worker(settings='rules = [{action = "deny", match = "ls", reason = "Not here."}]')
    assert run.end() == 0, run.text
    results = " ".join(event.result for event in events(world))
    assert "Not ours." in results and "Not here." in results
    assert world.server.requests[-1].model == "gpt-6.2-sol"
    keys = [*KEYS.values(), "dummy-temporal-key"]
    assert not any(key.encode() in history for history in cluster.histories() for key in keys)
    assert key not in world.git("log", "-p")


def test_work_that_is_sent_back_travels_with_its_broken_tree(world, cluster):
    cluster.worker(), cluster.worker()
    world.init(feature(1), feature(2), files={"app/f002": "2\n"})
    both = threading.Barrier(2)
    world.model.on("Plan F002", None, write("app/f002", "broken\n"))

    def execute(request):
        if not request.step:
            both.wait(60)
        return write(*Shell.code(request.feature)) + write("shared", f"{request.feature}\n")

    world.model.on("Execute", execute)
    world.model.on("Verify", write("shared", "both\n"))
    assert "goes back to Verify" in cluster.run(env=UNREVIEWED)
    assert world.passing() == ["F001", "F002"] and world.read("shared") == "both"
    assert "broken on purpose" in world.read("ai/proofs/F002.json")


def test_a_worker_serves_two_repositories_best_of_two_and_images(world, cluster):
    worker = cluster.worker(jobs=3)
    world.init()
    Image.new("RGB", (8, 8)).save(world.repo / "shot.png")
    world.git("add", "shot.png")
    world.git("commit", "-qm", "Add a picture")
    world.git("clone", "-q", ".", str(other := world.folder / "other"))
    world.model.on("Execute", call("read", path="shot.png") + write(*Shell.code("F001")))
    beside = cluster.start_run(cwd=other, env=UNREVIEWED)
    cluster.run("--best-of", "2", env=UNREVIEWED)
    assert beside.end() == 0 and world.passing() == ["F001"]
    assert len(worker.until("Ended").text.split("Began")) == 4
    assert len(list(worker.home.glob(".cache/overnight/workers/0/*/"))) == 2
    pictures = [name for event in events(world) for name in event.images]
    assert [Image.open(world.repo / ".git/overnight/traces" / name).size for name in pictures] == [(8, 8)] * 2


def test_a_restarted_run_recalls_what_is_no_longer_wanted_or_affordable(world, cluster):
    worker = cluster.worker(jobs=2)
    world.init(feature(1), feature(2))
    world.model.on("Execute", hold := Hold())
    run = cluster.start_run(env=UNREVIEWED)
    wait_for(lambda: len(hold.arrivals) == 2)
    run.end(signal.SIGKILL)
    world.overnight("drop", "F002")
    run = cluster.start_run("--budget", "1", env=UNREVIEWED)
    worker.until("Gave back F001").until("Gave back F002")
    hold.go.set()
    assert run.end() == 0 and world.trailers("Feature") == ["F001"]


def noise(world, megabytes):
    (world.repo / "noise.bin").write_bytes(random.Random(0).randbytes(megabytes * 10**6))
    world.git("add", "noise.bin")
    world.git("commit", "-qm", "Add noise")


def test_a_shallow_clone_travels_in_pieces_and_only_once(world, cluster):
    cluster.worker()
    world.init(feature(1), feature(2, 1))
    noise(world, 3)
    world.git("clone", "-q", "--depth", "1", world.repo.as_uri(), str(world.folder / "clone"))
    world.repo = world.folder / "clone"
    cluster.run(env=UNREVIEWED)
    assert world.passing() == ["F001", "F002"]
    later, first = wait_for(lambda: len(sizes := sorted(map(len, cluster.histories()))) == 2 and sizes)
    assert first > 3_000_000 and later < 200_000


def test_a_large_repository_needs_a_remote_and_leaves_no_bundle_on_it(world, cluster):
    remote, other = world.folder / "remote.git", world.folder / "other.git"
    for path in (remote, other):
        world.git("init", "-q", "--bare", str(path))
    cluster.worker("--remote", other, "--remote", remote)
    world.init()
    noise(world, 13)
    assert "Set a git remote" in cluster.run(status=2)
    world.git("remote", "add", "origin", str(remote))
    cluster.run(env={"OVERNIGHT_TEMPORAL_REMOTE": "origin", **UNREVIEWED})
    assert world.passing() == ["F001"]
    [history] = cluster.histories()
    assert len(history) < 200_000 and os.fsencode(remote) not in history
    assert [ref.rpartition("/")[2] for ref in world.git("ls-remote", "origin").splitlines()] == ["base"]
    assert "parcels" not in world.git("for-each-ref")


def test_what_is_missing_is_named(world, cluster):
    world.init()
    assert "Name the server" in world.overnight("worker", status=2).err
    assert (
        "No model key" in world.overnight("worker", "--temporal", cluster.address, status=2, env=NO_KEYS).err
    )
    assert "HOST:PORT" in world.run("--temporal", f"http://{cluster.address}", status=2).text
    assert "nowhere" in cluster.run(status=3, env={"TEMPORAL_NAMESPACE": "nowhere"})
    cluster.worker(env={"OPENAI_API_KEY": ""})
    assert "OPENAI_API_KEY" in cluster.run("--model", "openai:gpt-6.2-sol", status=3)
    assert not world.trailers("Attempted")
