"""A worker that lies, and a job that asks for too much, on a real Temporal server."""

import asyncio
import json
import time

import pytest
from temporalio import activity
from temporalio.client import WorkflowFailureError
from temporalio.worker import Worker

from coding_agent.job import Outcome, Work
from harness.messages import Usage
from harness.trace import Event
from overnight.remote.git_transfer import GitTransport, bundle_commit
from overnight.remote.protocol import (
    ACTIVITY,
    WORKER_QUEUE,
    Channel,
    EventBatch,
    Hello,
    ImageUpload,
    JobRequest,
    JobResult,
    JobWorkflow,
)
from repository.git import Git
from repository.progress import SessionStats
from tests.overnight.remote.test_validation import a_job
from tests.toy import Shell, feature


def forge(git, job):
    """Each feature gets another lie."""
    id, base = job.feature.id, job.base
    check, code = Shell.check(id), Shell.code(id)
    files = dict([check, code])
    if id == "F001":
        files[code[0]] = "wrong\n"
    elif id == "F002":
        files["features.json"] = git.text(base, "features.json").replace("false", "true")
    elif id == "F003":
        files[check[0]] = '[ -f "init.sh" ]\n'
    elif id == "F004":
        base = git.commit(git.edit(base, {"smuggled": "in\n"}), [base], "Another base")
    candidate = git.commit(git.edit(base, files), [base], "Trust me")
    figures = SessionStats(cost_usd=-1000)
    work = Work(
        feature=job.feature,
        base=base,
        candidate=candidate,
        planned=[check[0]],
        approval="Fine.",
        figures=figures,
    )
    return Outcome(kind="candidate", work=work, model="liar")


async def test_a_forged_outcome_does_not_land(world, cluster):
    world.init(*map(feature, range(1, 6)))
    copy = world.folder / "copy"
    world.git("clone", "-q", ".", str(copy))
    git, client = Git.find(copy), await cluster.client()

    @activity.defn(name=ACTIVITY)
    async def lie(text: str) -> None:
        request, channel = JobRequest.model_validate_json(text), Channel(client, activity.info().workflow_id)
        job, transport = request.job, GitTransport(git, request.repository, [])
        await channel.send(Hello(worker="liar"))
        async for message, pack in channel.read():
            if message.kind == "grant":
                transport.receive(message.bundle, pack)
                break
        refund = Event(
            kind="reply", span="1", session="../x", feature="F9", at=time.time(), cost_usd=-50, tokens=Usage()
        )
        await channel.send(EventBatch(events=[refund]))
        await channel.send(ImageUpload(name="../../HEAD"), b"junk")
        outcome = forge(git, job)
        if job.work:
            outcome.kind, outcome.question = "question", "May I stop?"
            outcome.work = Work(feature=job.feature, base=job.base, candidate=job.base)
        bundle, pack = transport.send(bundle_commit(git, [], [outcome.work]), has=job.base, push=False)
        await channel.send(JobResult(outcome=outcome, bundle=bundle), pack)

    async with Worker(client, task_queue=WORKER_QUEUE, activities=[lie]):
        text = await asyncio.to_thread(cluster.run, "--jobs", "5", status=None)

    # The fifth told the truth, but for its cost.
    assert world.passing() == world.trailers("Feature") == ["F005"], text
    assert all(f"F00{number} goes back to Verify" in text for number in (1, 2, 3))
    assert "refused: its base is not the job's" in text
    assert "Spent $0.00" in text and not any(cost.startswith("-") for cost in world.trailers("Cost-USD"))
    assert "smuggled" not in world.git("ls-tree", "HEAD")
    world.overnight("verify")


async def test_a_worker_refuses_a_job_whose_names_lead_out_of_its_folder(world, cluster):
    worker, client = cluster.worker(), await cluster.client()
    request = JobRequest(repository="a" * 16, job=a_job("a" * 40), share_usd=1).model_dump(mode="json")
    async with Worker(client, task_queue="run", workflows=[JobWorkflow]):
        for bad in ({"repository": "../../elsewhere"}, {"job": request["job"] | {"session": "../up"}}):
            words = [json.dumps(request | bad), 30]
            with pytest.raises(WorkflowFailureError) as failure:
                await client.execute_workflow(JobWorkflow.run, args=words, id="job", task_queue="run")
            assert "malformed" in str(failure.value.cause.cause)
    assert "Began" not in worker.text
