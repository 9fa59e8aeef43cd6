"""What crosses between machines, on real git and without a server."""

import asyncio
import math
import os
import random
import time

import pytest

from coding_agent.job import Job, Outcome, Work
from harness.budget import RunBudget
from harness.messages import ToolCall, Usage
from harness.options import Efforts, SessionLimits
from harness.trace import Event
from overnight.remote.git_transfer import Bundle, GitTransport, bundle_commit
from overnight.remote.protocol import Lease
from overnight.remote.remote_session import BudgetAllocator
from overnight.remote.validation import (
    InvalidMessage,
    check_job,
    check_outcome,
    sanitize_event,
    sanitize_outcome,
    settings_for_job,
    settings_to_send,
)
from overnight.remote.worker_session import MAX_UNREPORTED_SECONDS, LeasedBudget
from overnight.settings import Settings
from repository.errors import InfrastructureError
from repository.features import Feature
from repository.git import Git, TreeEntry
from repository.progress import SessionStats
from tests.toy import EMPTY_TREE

FEATURE = Feature(id="F001", name="One", test_case="It is one")


def a_job(base, **more):
    fields = {
        "session": "20270102-030405-abcdef",
        "model": None,
        "effort": Efforts(),
        "limits": SessionLimits(),
    }
    return Job(feature=FEATURE, base=base, **fields | more)


def repository(folder, *options):
    folder.mkdir()
    git = Git(folder, folder / ".git")
    git("init", "-q", *options)
    return git


@pytest.fixture
def git(tmp_path):
    return repository(tmp_path / "run")


def commit(git, *parents, **files):
    return git.commit(git.edit(parents[0] if parents else EMPTY_TREE, files), parents, "A commit")


@pytest.mark.slow
@pytest.mark.parametrize("ending", ["candidate", "returned", "postponed"])
def test_only_commits_that_descend_from_the_jobs_base_are_taken(git, ending):
    base = commit(git, commit(git, a="0"), a="1")
    good, stranger = commit(git, base, a="2"), commit(git, a="3")
    tag = git("mktag", input=f"object {good}\ntype commit\ntag t\ntagger A <a@b> 0 +0000\n".encode())

    def check(kind=ending, **changes):
        work = Work(**{"feature": FEATURE, "base": base, "candidate": good} | changes)
        check_outcome(git, a_job(base), Outcome(kind=kind, work=work, model="m"))

    check(broken={"c": commit(git, good, a="4")}, frozen={"c": git.store(b"c")})
    check(candidate=base)
    for changes in (
        {"base": stranger},
        {"kind": "planned"},
        *(
            {"candidate": each}
            for each in (stranger, tag, git.tree(good), "f" * 40, "HEAD", "--output=x", f"{good}\n")
        ),
        {"candidate": commit(git, good, a="5")},
        {"candidate": commit(git, base, stranger, a="6")},
        *({"broken": {"c": each}} for each in (stranger, base, "--all", "f" * 40)),
        *(
            {"frozen": {"c": TreeEntry(*each)}}
            for each in (("100644", "f" * 40), ("100644", good), ("160000", good))
        ),
        {"planned": ["a\nb"]},
        {"planned": ["a"] * 1001},
    ):
        with pytest.raises(InvalidMessage):
            check(**changes)


@pytest.mark.slow
def test_a_worker_cannot_skip_the_approval_of_a_plan(git):
    base = commit(git, **{"features.json": '{"features": []}'})
    outcome = Outcome(kind="candidate", work=Work(feature=FEATURE, base=base, candidate=base), model="m")
    with pytest.raises(InvalidMessage, match="approved"):
        check_outcome(git, a_job(base, plan_only=True), outcome)


@pytest.mark.slow
@pytest.mark.parametrize("pushed", [False, True])
def test_a_bundle_brings_all_of_a_work_but_no_ref_and_no_unsound_object(git, tmp_path, pushed):
    worker, remotes = repository(tmp_path / "worker"), [str(repository(tmp_path / "remote", "--bare").root)]
    there, here = GitTransport(worker, "a" * 16, remotes), GitTransport(git, "a" * 16, remotes)
    base = commit(worker, a="1")
    candidate, frozen = commit(worker, base, a="2"), worker.store(b"An older check")
    broken = commit(worker, commit(worker, base, a="3"), a="4")
    worker("tag", "theirs", candidate)
    work = Work(feature=FEATURE, base=base, candidate=candidate, broken={"c": broken}, frozen={"c": frozen})
    here.receive(*there.send(bundle_commit(worker, [], [work]), has=None, push=pushed))
    check_outcome(git, a_job(base), Outcome(kind="candidate", work=work, model="m"))
    assert not git("for-each-ref")

    inner = worker.edit(EMPTY_TREE, {"config": "[core]"})
    hostile = worker.commit(worker("mktree", input=f"040000 tree {inner}\t.git\n".encode()), [base], "No")
    with pytest.raises(InfrastructureError, match="hasDotgit"):
        here.receive(*there.send(hostile, has=base, push=pushed))
    assert not git.resolve(f"{hostile}^{{tree}}")


@pytest.mark.slow
def test_a_damaged_pack_is_refused(git, tmp_path):
    worker, chance = repository(tmp_path / "worker"), random.Random(1)
    bundle, pack = GitTransport(worker, "a" * 16, []).send(commit(worker, a="1" * 99), has=None, push=False)
    for _ in range(20):
        at = chance.randrange(len(pack))
        with pytest.raises(InvalidMessage):
            GitTransport(git, "a" * 16, []).receive(
                bundle, chance.choice([pack[:at], pack[:at] + bytes([pack[at] ^ 1]) + pack[at + 1 :]])
            )


@pytest.mark.parametrize("number", [-5, math.nan, math.inf, -math.inf, 1e300])
def test_texts_and_numbers_are_bounded(number):
    long, job = "x" * 10**6, a_job("a" * 40)
    figures = SessionStats(
        cost_usd=number, seconds=number, steps=-1, flakes=[long[:9999]] * 999, cost_by_phase={long: number}
    )
    work = Work(
        feature=FEATURE,
        base="",
        candidate="",
        plan=long,
        approval=long,
        repairs=[long],
        amendments={"a": long},
        figures=figures,
    )
    outcome = sanitize_outcome(
        Outcome(kind="failed", reason=long, question=long, work=work, model=f"a\nFeature: {long}"), str
    )
    assert len(outcome.model_dump_json()) < 150_000 and "\n" not in outcome.model
    assert 0 <= outcome.work.figures.seconds <= 1e10 and outcome.work.figures.steps == 0

    call = ToolCall(id=long, name=long, arguments={str(key): long for key in range(9)})
    fields = {
        "text": long,
        "phase": long,
        "images": ["../../config"],
        "tokens": Usage(output=-1),
        "call": call,
    }
    event = sanitize_event(
        Event(kind="reply", span=long, session="../x", feature="F9", at=number, cost_usd=number, **fields),
        job,
        str,
    )
    assert (event.session, event.feature, event.images, event.tokens) == (job.session, "F001", [], Usage())
    assert 0 <= event.cost_usd <= 100 and len(event.model_dump_json()) < 150_000
    assert sanitize_event(event, job, str) == event


def test_a_job_names_no_path_and_no_option():
    check_job(a_job("a" * 40, session="20270102-030405-abcdef.2"))
    option = Work(feature=FEATURE, base="a" * 40, candidate="--output=x")
    for job in (
        a_job("--all"),
        a_job("a" * 40, work=option),
        *(a_job("a" * 40, session=s) for s in ("..", "a/b", "", "*")),
    ):
        with pytest.raises(InvalidMessage):
            check_job(job)


def test_only_harmless_settings_travel_or_are_taken(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "environ", {"HOME": str(tmp_path)})
    harmless = {
        "review": False,
        "image": "ours",
        "review_model": "openai:gpt-6.2-sol",
        "hooks": [{"on": "stop", "command": "true"}],
        "budget": {"gate_seconds": 7},
    }
    widening = {
        "sandbox": "worktree",
        "base_url": "http://localhost:1",
        "anthropic_api_key": "a-key-of-the-run",
        "mounts": ["/"],
        "pass_env": ["HOME"],
        "mcp": {"a": {"command": ["true"]}},
        "temporal_remote": "origin",
    }
    assert settings_to_send(Settings(**harmless, **widening)) == harmless
    assert settings_to_send(settings_for_job(harmless, {})) == harmless | {"rules": []}
    for name, value in widening.items():
        with pytest.raises(InvalidMessage, match=name):
            settings_for_job({name: value}, {})


async def test_eight_jobs_get_shares_of_the_default_budget_until_most_of_it_is_spent():
    run_budget = RunBudget(25)
    allocator = BudgetAllocator(run_budget, 8)
    for _ in range(4):
        taken = [await asyncio.wait_for(allocator.allocate(str(job), 5), 60) for job in range(8)]
        assert sum(taken) == pytest.approx(25 - run_budget.spent) and min(taken) > 1
        for job in range(8):
            run_budget.charge(0.5)
            allocator.release(str(job))


@pytest.mark.parametrize("seed", range(20))
async def test_sessions_that_keep_to_their_shares_spend_the_budget_and_no_more(seed):
    chance, run_budget = random.Random(seed), RunBudget(25)
    allocator = BudgetAllocator(run_budget, jobs := chance.randint(1, 40))

    async def job(name):
        while share := await allocator.allocate(name, 5):
            assert share <= 5
            for _ in range(chance.randrange(5)):
                await asyncio.sleep(0)
            run_budget.charge(min(share, chance.uniform(0, 3)))
            allocator.release(name)

    await asyncio.gather(*(job(str(number)) for number in range(jobs)))
    assert run_budget.spent == pytest.approx(25)


def test_a_worker_that_cannot_report_stops_spending():
    share = LeasedBudget(Lease(usd=1, seconds=None, bundle=Bundle(commit="a" * 40)))
    share.unreported.append(time.monotonic())
    assert not share.exhausted()
    share.unreported.appendleft(time.monotonic() - MAX_UNREPORTED_SECONDS - 1)
    assert share.exhausted()
