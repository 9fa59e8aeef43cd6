"""A session: one attempt at one feature, with a fresh context in a fresh sandbox.

The agent plans and writes a check, which must fail. It then builds the feature. The gate tests the result,
and a reviewer reads it. A red gate or a rejection starts a Verify round. The session never moves the branch:
it hands back an `Outcome`, and the scheduler decides what follows.
"""

import posixpath
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Literal

from pydantic import Field

from coding_agent.briefing import feature_briefing, project_overview, prompt
from coding_agent.candidate import commit_candidate, commit_unfinished, rebase_work, without_forbidden_edits
from coding_agent.checkpoint import Checkpoint, SessionState, Step
from coding_agent.job import Job, Outcome, OutcomeKind, Work, session_stats
from coding_agent.options import SessionOptions
from coding_agent.review import VERDICT_TOOL, ReviewVerdict, review_prompt
from gate import withdrawal
from gate.checks import checks_of
from gate.evidence import DidNotFail, MissingEvidence, Violation
from gate.gate import Gate
from gate.hooks import PreCommitHook, find_hook
from gate.runners.registry import asserts_nothing, may_hold_inline_tests
from gate.submission import SubmissionDiff
from gate.testfiles import kind_of
from harness.agent_factory import AgentFactory
from harness.backend import Agent, TurnResult
from harness.condense import condense_output
from harness.tools.tool import Arguments, Tool, ToolError
from repository.errors import InfrastructureError
from repository.snapshot import Snapshot
from repository.text import clip, few, line
from repository.threads import in_thread
from sandbox.protocol import Sandbox

ROUNDS = 3
"""The most turns that the agent gets in Plan, and in Verify."""
VIOLATIONS_SHOWN = 8
EXCLUSIONS_SHOWN = 5
CAUSES_SHOWN = 3
OUTPUT_CHARACTERS = 6000
REPLY_CHARACTERS = 8000


class AmendCheck(Arguments):
    path: str
    reason: str = Field(pattern=r"\S")


async def run_session(job: Job, gate: Gate, agents: AgentFactory, options: SessionOptions) -> Outcome:
    """Run the job or, if it has a checkpoint that can be resumed, carry on from there."""
    checkpoint = Checkpoint(gate.git, gate.sandboxes, job.session)
    state, problem = await in_thread(checkpoint.load, job)
    if isinstance(state.next, Outcome):
        return state.next
    base = await Snapshot.load(gate.git, job.base)
    return await Session(job, base, checkpoint, state, gate=gate, agents=agents, options=options).run(problem)


class Session:
    sandbox: Sandbox
    """The coding agent's sandbox, which is open while `run` is."""

    def __init__(
        self,
        job: Job,
        base: Snapshot,
        checkpoint: Checkpoint,
        state: SessionState,
        *,
        gate: Gate,
        agents: AgentFactory,
        options: SessionOptions,
    ) -> None:
        self.job = job
        self.base = base
        self.check_settings = checks_of(base)
        self.checkpoint = checkpoint
        self.state = state
        self.gate = gate
        self.git = gate.git
        self.options = options
        self.model = agents.model_name(job.model)
        self.agents = agents.for_session(job.session, job.feature.id, job.limits)
        self.trace = self.agents.trace
        for journal in checkpoint.finished_reviews(state):
            self.agents.count_spending(journal)

    @property
    def work(self) -> Work:
        return self.state.work

    # The session from its start to its end

    async def run(self, why_afresh: str | None = None) -> Outcome:
        job = self.job
        self.trace.add("start", text=job.feature.name, model=self.model)
        if why_afresh:
            self.trace.add("note", text=f"The session starts afresh, because {why_afresh}.")
        try:
            async with self.gate.sandboxes.open(job.base, landed=job.base, keep=job.session) as self.sandbox:
                outcome = await self._run_in_sandbox()
        except MissingEvidence as error:
            outcome = self._outcome("fatal", self.gate.secrets.redact(str(error)))
        except (InfrastructureError, OSError) as error:
            outcome = self._outcome("fault", str(error))
        self.trace.add("end", result=outcome.kind, text=outcome.reason, failed=outcome.kind != "candidate")
        return outcome

    async def _run_in_sandbox(self) -> Outcome:
        await self._restore_files()
        try:
            outcome = await self._run_steps()
        except (InfrastructureError, OSError):
            await self._save_files()
            raise
        if outcome.resumable:
            await self._save()
            await self._save_files()
            return outcome
        if outcome.kind in ("failed", "question"):
            await self._keep_unfinished_work(outcome)
        if outcome.kind == "failed":
            await self._rule_out_outage()
        self.state.next = outcome
        await self._save()
        return outcome

    async def _run_steps(self) -> Outcome:
        step = self.state.next or await self._first_step()
        service_failure = await self._set_up(step)
        async with self.agents.agent(
            self.sandbox,
            model=self.job.model,
            system=prompt("coder", layout=self.base.layout),
            briefing=[
                await project_overview(self.gate.sandboxes, self.base, self.sandbox),
                await feature_briefing(self.gate.sandboxes, self.base, self.job.feature, service_failure),
            ],
            tools=[self._amend_check_tool()],
            journal=self.checkpoint.journal,
        ) as coder:
            while isinstance(step, Step):
                self.state.next = step
                await self._save()
                if step.phase == "Gate":
                    step = await self._run_gate()
                elif step.phase == "Review":
                    step = await self._review()
                else:
                    step = await self._take_turn(coder, step)
                self._require_checkout()
        return step

    async def _first_step(self) -> Step:
        """A new feature starts at Plan. Earlier work, and a repair, start where there is something to do."""
        work, feature = self.work, self.job.feature
        conflicts: list[str] = []
        if self.job.work:
            work.feature = feature
            tree, conflicts = await in_thread(rebase_work, self.base, work)
            await self.sandbox.restore(tree)
        diff = await self._diff()
        has_check = any(
            check.must_fail or (check.before and check.before.seen_to_fail)
            for check in diff.affected_checks
            if check.feature == feature.id
        )
        if not (has_check or (feature.kind == "chore" and work.plan)):
            unfrozen = [path for path in diff.own if path not in self.base.owners]
            return self._step("Plan", "plan", runners=self.check_settings.runners, old=unfrozen)
        if conflicts:
            return self._step("Verify", "conflict", conflicts=conflicts, work=work)
        if work.plan and not work.summary:
            return self._step("Execute", "execute", work=work, broke=False, approved=True, dropped=[], why=[])
        return Step(phase="Gate")

    async def _set_up(self, step: Step | Outcome) -> str:
        """Run `init.sh` and start the services. Returns why a service did not start, if one didn't."""
        setup = await self.sandbox.setup()
        if not setup.ok:
            await self.gate.require_setup(self.base)
            nothing_written = not self.state.next and isinstance(step, Step) and step.phase == "Plan"
            if nothing_written:
                output = condense_output(setup.output, 1500)
                raise InfrastructureError(
                    f"{self.base.layout.setup} fails on the branch as it stands:\n{output}"
                )
        services = await self.sandbox.serve(self.check_settings.services)
        return "" if services.ok else condense_output(services.output, 800)

    async def _take_turn(self, coder: Agent, step: Step) -> Step | Outcome:
        """Let the agent work on one phase, and then look at what it did."""
        effort = getattr(self.job.effort, step.phase.lower())
        result = await coder.turn(len(self.state.turns), step.prompt, phase=step.phase, effort=effort)
        self.model = coder.model_name
        self._require_checkout()
        if result.kind != "done":
            return self._outcome_of(result)
        if self.state.intact:
            await self._undo_break(self.state.intact)
        self.state.turns.append(step.phase)
        if step.phase == "Plan":
            return await self._freeze_check(result.text)
        summary = clip(result.text.strip(), REPLY_CHARACTERS) or "The agent gave no summary."
        if not self.work.summary:
            self.work.summary = summary
        elif not self.state.intact:
            self.work.repairs.append(summary)
        self.work.approval = None
        return await self._run_gate()

    # After Plan: the check must fail, and is then frozen

    async def _freeze_check(self, plan: str) -> Step | Outcome:
        work, broke_on_purpose = self.work, bool(self.state.intact)
        # A later round's reply is about the check, so it adds to the plan and does not replace it.
        work.plan = clip(f"{work.plan}\n\n{plan}".strip(), REPLY_CHARACTERS)
        work.planned = []
        dropped, objections = await self._commit_candidate()
        if self.sandbox.excluded:
            return self._another_round("Plan", objections, dropped)
        causes: list[str] = []
        if self.job.feature.kind != "chore":
            work.planned = self._find_checks(await self._diff())
            diff = await self._diff()
            if unusable := self._why_unusable(diff):
                return self._another_round("Plan", [unusable], dropped)
            started = time.time()
            _, did_not_fail = await self.gate.fail_first.observe_failures(diff)
            did_not_fail = {path: why for path, why in did_not_fail.items() if path in work.planned}
            self._trace_gate("Plan", started, list(did_not_fail.values()), "The check was seen to fail.")
            if did_not_fail:
                return self._another_round("Plan", list(did_not_fail.values()), dropped, did_not_fail)
            work.frozen = {path: entry for path in work.planned if (entry := diff.entry(path))}
            causes = await self._failure_causes(diff)
        if self.job.plan_only:
            return self._outcome("planned")
        return self._step(
            "Execute",
            "execute",
            work=work,
            broke=broke_on_purpose,
            approved=False,
            dropped=dropped,
            why=causes,
        )

    def _find_checks(self, diff: SubmissionDiff) -> list[str]:
        """The test files that the agent wrote, or else the feature's old ones, or else a person's for it."""
        written = [path for path in diff.own if path in diff.changes]
        if written or diff.own:
            return written or diff.own
        id = self.job.feature.id.lower()
        named = (path for path in self.base.files if id in path.lower() and path not in self.base.owners)
        return [path for path in named if self.check_settings.runner_for(path) and diff.entry(path)]

    def _why_unusable(self, diff: SubmissionDiff) -> Violation | None:
        if not self.work.planned:
            globs = " or ".join(runner.pattern for runner in self.check_settings.runners)
            text = (
                f"There is no check. Write a new test file that matches {globs} and that git doesn't ignore."
            )
            return Violation(text=text)
        if empty := [path for path in self.work.planned if asserts_nothing(path, diff.text(path))]:
            return Violation(text=f"{few(empty)} can't fail: it asserts nothing.")
        return None

    async def _failure_causes(self, diff: SubmissionDiff) -> list[str]:
        """The first lines of the failures, from which the agent can see if its check has a slip."""
        runs = await self.gate.fail_first.runs(diff)
        messages = [
            message
            for path, (_, run) in runs.items()
            if path in self.work.planned
            for message in run.messages.values()
        ]
        first_lines = (line(message.partition("\n")[0], 160) for message in messages)
        return list(dict.fromkeys(filter(None, first_lines)))[:CAUSES_SHOWN]

    # After Execute and each Verify: the gate

    async def _run_gate(self) -> Step | Outcome:
        work, started, previous = self.work, time.time(), self.work.candidate
        dropped, objections = await self._commit_candidate()
        result = await self.gate.examine(self.base, [work], work.candidate)
        violations = [*objections, *result.violations, *result.did_not_fail.values()]
        self._trace_gate("Gate", started, violations, "The gate is green.")
        work.figures.seconds += round(time.time() - started, 1)
        work.figures.flakes += [test for test in result.flakes if test not in work.figures.flakes]
        if result.base_broken:
            return self._outcome("returned", f"The branch was broken before this work: {violations[0].text}")
        if violations:
            return await self._handle_red_gate(violations, result.did_not_fail, dropped, previous)
        work.withdraws = []
        # A feature that lost its flag and passes with no change at all has nothing to review.
        has_news = work.plan or (await self._diff()).changes
        if self.options.review and work.approval is None and has_news:
            return Step(phase="Review")
        return self._outcome("candidate")

    async def _handle_red_gate(
        self,
        violations: list[Violation],
        did_not_fail: Mapping[str, DidNotFail],
        dropped: list[str],
        previous_candidate: str,
    ) -> Step | Outcome:
        """Start a Verify round, unless the cause is one that only a person can decide."""
        work, diff = self.work, await self._diff()
        already_told = work.withdraws
        work.withdraws = await self.gate.fail_first.withdrawn(diff, violations, did_not_fail)
        if work.withdraws:
            if work.withdraws == already_told and await self._still_withdraws(
                previous_candidate, work.candidate
            ):
                return self._outcome("question", question=withdrawal.question(diff, work.withdraws))
            violations.insert(0, Violation(text=withdrawal.advice(diff, work.withdraws)))
        work.approval = None
        if self.state.turns:
            work.figures.red_gates += 1
        if self._breaks_earlier_feature(violations):
            work.figures.regressions += 1
        if misplaced := await self._product_code_in_fixtures(diff, did_not_fail):
            cause = (
                f"The check passes on the base, given {few(misplaced)}. All in tests/ or the checks' folder "
                "counts as a fixture, so product code there can never be proved."
            )
            # If the spec wants the product there, no further attempt could do better.
            if self.state.misplaced or not self._has_round_left("Verify"):
                question = (
                    f"{cause} Where else may it go? If it has to stay, give the checks another folder: "
                    "`files` in overnight.toml."
                )
                return self._outcome("question", _describe(violations), question)
            self.state.misplaced = misplaced
            violations.append(Violation(text=f"{cause} If there is any, move it out and break nothing."))
        if ignored := await self.sandbox.ignored():
            text = (
                f"These files are ignored by git, so they are not in the clean checkout: {few(ignored)}. "
                "If one is source that you wrote, move it, or change .gitignore so that it is not ignored."
            )
            violations.insert(VIOLATIONS_SHOWN - 1, Violation(text=text))
        return self._another_round("Verify", violations, dropped, did_not_fail)

    async def _still_withdraws(self, earlier: str, later: str) -> bool:
        """Whether the agent has left the checks of the withdrawn features alone between these commits."""
        changed = await in_thread(self.git.changes, earlier, later)
        return not any(self.base.owners.get(path) in self.work.withdraws for path in changed)

    async def _product_code_in_fixtures(
        self, diff: SubmissionDiff, did_not_fail: Mapping[str, DidNotFail]
    ) -> list[str]:
        """The fixtures that the agent wrote, if they make a frozen check pass on the base."""
        frozen = [path for path in did_not_fail if self.work.frozen.get(path) == diff.entry(path)]
        written = [path for path in diff.fixtures if diff.entry(path)]
        if not (frozen and written):
            return []
        runs = await self.gate.fail_first.runs(diff)
        passing_on_base = [
            path for path, (control, run) in runs.items() if control == "the base" and run.green
        ]
        return written if set(frozen).intersection(passing_on_base) else []

    def _another_round(
        self,
        phase: Literal["Plan", "Verify"],
        violations: Sequence[Violation],
        dropped: list[str],
        did_not_fail: Mapping[str, DidNotFail] = {},
    ) -> Step | Outcome:
        """Tell the agent what is wrong and how to mend it or, if it has no round left, end the session."""
        state, description = self.state, _describe(violations)
        if self._has_round_left(phase):
            state.breaking = [path for path, why in did_not_fail.items() if why.breakable]
            state.intact = self.work.candidate if state.breaking else None
            return self._step(
                phase,
                "mend",
                evidence=description,
                dropped=dropped,
                breaking=state.breaking,
                earlier=self._breaks_earlier_feature(violations),
                work=None if state.turns else self.work,
            )
        if not any(violation.costs_attempt for violation in violations):
            if phase == "Plan":  # Without a frozen check there is nothing to carry on with.
                state.work = self.job.no_work().model_copy(update={"figures": self.work.figures})
            return self._outcome("postponed", clip(description, 1800))
        headline = "No check was seen to fail." if phase == "Plan" else "The gate stayed red."
        reason = f"{headline}\n{clip(description, 1800)}"
        if self.work.repairs:
            reason += f"\n\nThe agent's last words:\n{clip(self.work.repairs[-1], 600)}"
        return self._outcome("failed", reason)

    # After a green gate: the review, in a fresh context on a checkout that is then thrown away

    async def _review(self) -> Step | Outcome:
        work, diff = self.work, await self._diff()
        task = await in_thread(review_prompt, work, diff, await self.gate.fail_first.runs(diff))
        async with self.gate.open_sandbox(self.base, work.candidate) as checkout:
            if (output := await checkout.prepare()) is not None:
                raise InfrastructureError(
                    f"The reviewer's sandbox could not be set up:\n{clip(output, 1500)}"
                )
            async with self.agents.agent(
                checkout.box,
                model=self.options.review_model or self.job.model,
                system=prompt("reviewer"),
                briefing=[await project_overview(self.gate.sandboxes, self.base, checkout.box, author=False)],
                tools=[VERDICT_TOOL],
                journal=self.checkpoint.review_journal(self.state),
                author=False,
            ) as reviewer:
                result = await reviewer.turn(0, task, phase="Review", effort=self.job.effort.verify)
        if not (result.call and result.call.name == VERDICT_TOOL.name):
            at_limit = max(self.agents.budget.shares(steps=0).values()) >= 1
            if result.resumable or at_limit:
                return self._outcome_of(result)
            self.checkpoint.abandon_review(self.state)
            return self._outcome("fault", f"The reviewer gave no verdict. {line(result.text, 400)}")
        verdict = ReviewVerdict.model_validate(result.call.arguments)
        reasons = clip(verdict.text.strip(), 4000)
        if verdict.approve:
            work.approval = reasons
            return self._outcome("candidate")
        work.rejections.append(reasons)
        work.figures.rejections += 1
        if not self._has_round_left("Verify"):
            return self._outcome("failed", f"The reviewer rejected it.\n{reasons}")
        return self._step("Verify", "rejected", reasons=reasons, work=None if self.state.turns else work)

    # From the agent's files to a candidate commit

    async def _commit_candidate(self) -> tuple[list[str], list[Violation]]:
        """Format and commit the agent's files. Returns the dropped edits, and what keeps it from landing."""
        sandbox, work = self.sandbox, self.work
        objections: list[Violation] = []
        tree, dropped = await in_thread(without_forbidden_edits, self.base, work, await sandbox.snapshot())
        # Restoring a tree would delete the excluded files, about which the agent is yet to be told.
        if not sandbox.excluded:
            if dropped:
                await sandbox.restore(tree)
            tree, objections = await self._format(tree)
        if sandbox.excluded:
            reasons = (exclusion.reason for exclusion in sandbox.excluded[:EXCLUSIONS_SHOWN])
            objections = [Violation(text="\n- ".join(reasons))]
        await in_thread(commit_candidate, self.base, work, tree)
        self.state.intact, self.state.breaking = None, []
        await in_thread(self.checkpoint.protect, self.state.objects)
        return dropped, objections

    async def _format(self, tree: str) -> tuple[str, list[Violation]]:
        """Run the formatters and the pre-commit hook. Returns the new tree, and the hook's objection."""
        hook = await in_thread(find_hook, self.base)
        if not (self.check_settings.format or hook):
            return tree, []
        for command in self.check_settings.format:
            await self.sandbox.run(f"(\n{command}\n)", self.job.limits.command_seconds)
        objections = await self._run_hook(hook) if hook else []
        formatted = await self.sandbox.snapshot()
        if formatted == tree:
            return tree, objections
        # Restyling the feature's own frozen check is an amendment, so it has to be seen to fail again.
        for path in await in_thread(self.git.changes, tree, formatted):
            if path in self.work.frozen:
                self.work.amendments.setdefault(path, "The project's formatter changed it.")
        tree, dropped = await in_thread(without_forbidden_edits, self.base, self.work, formatted)
        if dropped:
            await self.sandbox.restore(tree)
        return tree, objections

    async def _run_hook(self, hook: PreCommitHook) -> list[Violation]:
        seconds, before = self.job.limits.command_seconds, await self.sandbox.snapshot()
        result = await hook.run(self.sandbox, seconds)
        # While only the check is written, a hook that runs tests or checks types is bound to fail.
        if result.ok or not self.work.summary:
            return []
        # A hook that fixes files usually fails as well, so that somebody looks at them.
        if await self.sandbox.snapshot() != before:
            result = await hook.run(self.sandbox, seconds)
            if result.ok:
                return []
        if violation := await hook.rejection(self.gate, self.base, result, seconds):
            return [violation]
        text = f"The hook {hook.name} fails in the sandbox even with no change, so it blocks nothing."
        self.trace.add("gate", phase="Gate", text=text, result=result.output[-2000:])
        return []

    async def _undo_break(self, intact: str) -> None:
        """Commit what the agent broke on purpose, and undo it in the sandbox. Edits to tests stay."""
        broken = await self.sandbox.snapshot()
        changes = await in_thread(self.git.changes, intact, broken)
        if changes.keys() & set(self.state.misplaced):
            self.state.intact = None  # The agent moved product code out of the fixtures, and broke nothing.
            return
        test_edits = {
            path: entry for path, entry in changes.items() if self.check_settings.is_test_side(path)
        }
        if len(test_edits) < len(changes):
            commit = await in_thread(self.git.commit, broken, [intact], "Broken on purpose")
            self.work.broken |= dict.fromkeys(self.state.breaking, commit)
            await self._save()
            await self.sandbox.restore(await in_thread(self.git.edit, intact, test_edits))

    def _amend_check_tool(self) -> Tool:
        async def amend_check(given: AmendCheck) -> str:
            base = self.base
            path = posixpath.normpath(given.path.removeprefix(f"{self.sandbox.root}/"))
            is_check = path in base.owners or path in self.work.frozen
            may_hold_tests = path in base.files and (self.check_settings.suite or may_hold_inline_tests(path))
            if base.layout.is_protected(path) or not (
                is_check or may_hold_tests or kind_of(self.check_settings, path)
            ):
                raise ToolError(f"{path} is no check, test, snapshot or fixture, so it needs no amendment.")
            self.work.amendments[path] = line(given.reason, 600)
            await self._save()
            owner = base.owners.get(path)
            if owner is None:
                return f"You may now edit {path}."
            return (
                f"You may now edit {path}; any edit has its tests' names learned anew. "
                f"It must still test {owner}: {base.features[owner].test_case}\n"
                f"If your feature withdraws {owner}, delete the check, and the user will be asked to "
                "retire it."
            )

        description = (
            "Unfreeze one check, or one existing test, snapshot or fixture, that has a mistake or pins what "
            "your feature rightly changes. Change as little as you can: a check must still fail without its "
            "feature. The reviewer and the user read reason."
        )
        return Tool("amend_check", description, AmendCheck, amend_check)

    # Ending without a candidate

    async def _keep_unfinished_work(self, outcome: Outcome) -> None:
        """Commit it for the next attempt, and make the failure a question if only a person can mend it."""
        work = self.work
        files = await self.sandbox.snapshot()
        kept = await in_thread(
            commit_unfinished, self.base, work, self.state.intact or files, self.gate.secrets
        )
        if work.withdraws and await self._still_withdraws(work.candidate, kept):
            outcome.kind, outcome.reason = "question", ""
            outcome.question = withdrawal.question(await self._diff(), work.withdraws)
        else:
            outcome.work.withdraws = []
        if question := await self._ask_for_filtered_files():
            outcome.kind, outcome.question = "question", question
        outcome.work.candidate = kept

    async def _ask_for_filtered_files(self) -> str:
        """If the work needs files that only the person's git can store, copy them out and ask for that."""
        excluded = self.sandbox.excluded
        filters = {path: each.filter for each in excluded if each.filter for path in each.paths}
        if not filters:
            return ""
        folder = self.git.state / "unfiltered" / self.job.session
        for path in filters:
            with suppress(OSError):  # It may be too large to read.
                content = await self.sandbox.read(path)
                (folder / path).parent.mkdir(parents=True, exist_ok=True)
                (folder / path).write_bytes(content)
        return (
            f"Can you commit {few(list(filters))} yourself? Git needs a filter for that "
            f"({few(sorted(set(filters.values())))}), and Overnight never runs one. The agent's version is "
            f"in the clone that ran it, in .git/{folder.relative_to(self.git.common)}. "
            f"Then run `overnight retry {self.job.feature.id}`."
        )

    async def _rule_out_outage(self) -> None:
        """An agent that failed while nothing could be installed has had no fair attempt."""
        if (await self.sandbox.setup()).ok:
            return
        try:
            await self.gate.require_setup(self.base)
        except MissingEvidence:
            # Its conversation has ended in failure, and would end so again if it were resumed.
            await in_thread(self.checkpoint.reset)
            raise

    # The checkpoint

    async def _save(self) -> None:
        await in_thread(self.checkpoint.save, self.state)

    async def _save_files(self) -> None:
        with suppress(InfrastructureError, OSError):  # On a full disk, the checkout still has them.
            tree = await self.sandbox.snapshot()
            self._require_checkout()
            await in_thread(self.checkpoint.save_files, tree)

    async def _restore_files(self) -> None:
        """Give a resumed session the files that its conversation expects."""
        if tree := await in_thread(self.checkpoint.saved_files, self.state):
            if await self.sandbox.snapshot() != tree:
                await self.sandbox.restore(tree)
            await in_thread(self.checkpoint.forget_files)

    def _require_checkout(self) -> None:
        if not self.checkpoint.has_checkout:
            raise InfrastructureError(
                "The session's checkout was deleted from the cache folder while it was in use."
            )

    # Small helpers

    async def _diff(self) -> SubmissionDiff:
        return await SubmissionDiff.load(self.git, self.work)

    def _step(self, phase: Literal["Plan", "Execute", "Verify"], template: str, **values: object) -> Step:
        return Step(phase=phase, prompt=prompt(template, phase=phase, feature=self.job.feature, **values))

    def _has_round_left(self, phase: str) -> bool:
        return self.state.turns.count(phase) < ROUNDS

    def _breaks_earlier_feature(self, violations: Sequence[Violation]) -> bool:
        return any(violation.feature not in (None, self.job.feature.id) for violation in violations)

    def _outcome(self, kind: OutcomeKind, reason: str = "", question: str = "") -> Outcome:
        stats = self.work.figures + session_stats(self.job.session, self.agents.budget.spend)
        work = self.work.model_copy(update={"figures": stats})
        return Outcome(kind=kind, reason=reason, question=question, work=work, model=self.model)

    def _outcome_of(self, result: TurnResult) -> Outcome:
        """The outcome of a turn that the model did not simply finish."""
        match result.kind:
            case "paused" | "fault" | "fatal":
                return self._outcome(result.kind, result.text)
        if not (result.call and isinstance(result.call.arguments, dict)):
            return self._outcome("failed", result.text)
        give_up = result.call.arguments
        if question := (give_up.get("question") or "").strip():
            return self._outcome("question", give_up["reason"], question)
        return self._outcome("failed", f"Gave up: {give_up['reason']}")

    def _trace_gate(self, phase: str, started: float, violations: Sequence[Violation], if_green: str) -> None:
        self.trace.add(
            "gate",
            phase=phase,
            seconds=time.time() - started,
            failed=bool(violations),
            text=violations[0].text if violations else if_green,
            result=_describe(violations),
        )


def _describe(violations: Sequence[Violation]) -> str:
    """A list of the violations for the agent, followed by the output that goes with them."""
    rows = [f"- {violation.text}" for violation in violations[:VIOLATIONS_SHOWN]]
    if len(violations) > VIOLATIONS_SHOWN:
        rows.append(f"- And {len(violations) - VIOLATIONS_SHOWN} more.")
    outputs = list(dict.fromkeys(filter(None, (violation.output.strip() for violation in violations))))[:3]
    rows += (
        f"\n```\n{condense_output(output, OUTPUT_CHARACTERS // len(outputs))}\n```" for output in outputs
    )
    return "\n".join(rows)
