"""One worker's try at an order: the same session that a local run has, between a Grant and a Result."""

import asyncio
import secrets
import socket
from contextlib import suppress
from dataclasses import replace

from temporalio.service import RPCError

from coding_agent.job import Job, Outcome, OutcomeKind, Work
from coding_agent.session import run_session
from gate.gate import Gate
from harness.agent_factory import AgentFactory
from overnight.remote import checkpoints
from overnight.remote.event_uploader import Courier
from overnight.remote.git_transfer import wrap
from overnight.remote.messages import Grant, Hello, Mailbox, Order, Result
from overnight.remote.validate import nothing, tame_outcome
from overnight.remote.worker_cache import Premises
from overnight.settings import Settings
from repository.disk import save
from repository.errors import BadInput, InfrastructureError
from repository.threads import blocking, finish

ANSWER_SECONDS = 120
"""How long a job may hold a place here while its run is silent."""
LAST_WORDS_SECONDS = 10
SECRET_IN_WORK = "The work was dropped, as a file in it held a secret. Read secrets from the environment."
NEWEST = "refs/heads/newest"


class Serving:
    def __init__(self, premises: Premises, mailbox: Mailbox, order: Order) -> None:
        self.premises = premises
        self.mailbox = mailbox
        self.order = order
        self.job = order.job
        self.sender = secrets.token_hex(8)
        self.route = premises.route(order)

    async def run(self) -> Outcome:
        try:
            if not (grant := await self._arrive()):
                outcome = nothing(self.job, "paused", "The run did not answer the worker.")
            else:
                async with self.premises.workshop(self.order) as (gate, agents, settings):
                    return await self._serve(gate, agents, settings, grant)
        except (InfrastructureError, OSError, BadInput) as error:
            kind: OutcomeKind = "fatal" if isinstance(error, BadInput) else "fault"
            why = f"On the worker {socket.gethostname()}: {error}"
            outcome = tame_outcome(nothing(self.job, kind, why), self.premises.secrets.redact)
        await self.mailbox.send(Result(sender=self.sender, outcome=outcome))
        return outcome

    async def _arrive(self) -> Grant | None:
        git = self.route.git
        # One at a time, so that no two jobs ask for the same commits.
        async with self.premises.alone(self.order.repository):
            await self.mailbox.send(
                Hello(sender=self.sender, worker=socket.gethostname(), has=git.resolve(NEWEST))
            )
            if not (answer := await self._answer()):
                return None
            grant, pack = answer
            if grant.shallow:
                cut = dict.fromkeys([*git.shallow, *grant.shallow])
                save(git.common / "shallow", "".join(f"{commit}\n" for commit in cut))
            await blocking(self.route.receive, grant.parcel, pack)
            git("update-ref", NEWEST, self.job.base)
        return grant

    async def _answer(self) -> tuple[Grant, bytes] | None:
        with suppress(TimeoutError):
            async with asyncio.timeout(ANSWER_SECONDS):
                async for letter, pack in self.mailbox.read():
                    if isinstance(letter, Grant) and letter.sender == self.sender:
                        return letter, pack
        return None

    async def _serve(self, gate: Gate, agents: AgentFactory, settings: Settings, grant: Grant) -> Outcome:
        job, courier = self.job, Courier(self.mailbox, self.route, gate, self.job, grant)
        carrying = asyncio.create_task(courier.carry())
        began = False
        try:
            if grant.checkpoint:
                await checkpoints.unpack(gate, job, grant.checkpoint)
            began = True
            agents = replace(agents, run_budget=courier.share, listener=courier.listen)
            outcome = await run_session(job, gate, agents, settings)
            if outcome.resumable:
                await self._keep(gate, courier)
            courier.close()
            await asyncio.shield(carrying)
            await self._report(gate, courier, outcome)
            return outcome
        except BaseException:
            await finish(self._last_words(gate, courier, carrying, keep=began))
            raise
        finally:
            carrying.cancel()
            checkpoints.forget(gate, job.session)
            traces = gate.git.traces
            for path in [*traces.glob(f"{job.session}.jsonl"), *traces.glob(f"{job.session}-*")]:
                path.unlink()

    async def _keep(self, gate: Gate, courier: Courier) -> None:
        with suppress(InfrastructureError):
            if tree := await checkpoints.files(gate, self.job):
                courier.keep(tree)

    async def _last_words(
        self, gate: Gate, courier: Courier, carrying: asyncio.Task[None], *, keep: bool
    ) -> None:
        """It was recalled, or this worker is stopping. Whoever is next goes on from this very step."""
        with suppress(TimeoutError, RPCError, OSError):
            async with asyncio.timeout(LAST_WORDS_SECONDS):
                if keep:
                    await self._keep(gate, courier)
                courier.close()
                await carrying

    async def _report(self, gate: Gate, courier: Courier, outcome: Outcome) -> None:
        result, pack = (
            Result(sender=self.sender, outcome=tame_outcome(outcome, gate.secrets.redact)),
            b"",
        )
        if not outcome.resumable:
            commit = await blocking(wrap, gate.git, [], [outcome.work])
            if await courier.holds_secret(commit):
                result.outcome = _without_work(self.job, result.outcome)
                commit = await blocking(wrap, gate.git, [], [result.outcome.work])
            push = courier.grant.parcel.pushed
            result.parcel, pack = await blocking(self.route.send, commit, has=self.job.base, push=push)
        await courier.send(result, pack)


def _without_work(job: Job, outcome: Outcome) -> Outcome:
    """An outcome that stood on its work becomes a failure."""
    work = Work(feature=job.feature, base=job.base, candidate=job.base, figures=outcome.work.figures)
    kind = "failed" if outcome.kind in ("candidate", "planned") else outcome.kind
    reason = f"{outcome.reason}\n\n{SECRET_IN_WORK}".strip()
    return outcome.model_copy(update={"kind": kind, "work": work, "reason": reason})
