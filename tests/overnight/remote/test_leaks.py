"""A worker's secrets stay on the worker."""

import subprocess

from tests.model_server import call
from tests.toy import bash, feature

PASSWORD = "plum-tree-42"


def test_no_checkpoint_trace_or_kept_attempt_carries_a_passed_password(world, cluster):
    exchange = world.folder / "exchange.git"
    subprocess.run(["git", "init", "-q", "--bare", exchange], check=True)
    passed = {"OVERNIGHT_PASS_ENV": '["INDEX_URL"]', "INDEX_URL": f"https://ci:{PASSWORD}@index.shop.test"}
    cluster.worker("--remote", exchange, env=passed)
    world.init(feature(1), feature(2))
    leak = f"mkdir -p app; echo 1 > app/f001; echo $INDEX_URL | tee app/config # {PASSWORD}"
    world.model.on("Execute", bash(leak))
    world.model.on("Verify F001", bash("rm app/config"))
    world.model.on("Verify F002", call("give_up", reason="No.", question="Why?"))
    text = cluster.run(status=3, env={"OVERNIGHT_TEMPORAL_REMOTE": str(exchange)})
    assert world.passing() == ["F001"]
    traces = "".join(path.read_text() for path in world.repo.glob(".git/overnight/traces/*.jsonl"))
    assert "ci:[redacted]@" in traces and PASSWORD not in traces + text
    for repository in (exchange, world.repo):
        command = ["git", "-C", repository, "cat-file", "--batch-all-objects", "--batch"]
        objects = subprocess.check_output(command)
        assert b"ci:[redacted]@" in objects and PASSWORD.encode() not in objects
    assert not any(PASSWORD.encode() in history for history in cluster.histories())
