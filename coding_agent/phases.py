"""What the harness does between the agent's turns."""

import time
from collections.abc import Mapping, Sequence

from coding_agent.candidate import adopt, filter_question, ignored_files, keep, take_candidate
from coding_agent.desk import Desk, Step
from coding_agent.job import Outcome, Work
from gate import withdrawal
from gate.checks import checks_of
from gate.judge import DidNotFail, Violation
from gate.source import asserts_nothing
from gate.testing import TestRun
from harness.condense import condense_output
from repository.errors import InfrastructureError
from repository.text import clip, few, line
from sandbox.protocol import Sandbox

FAULTS_SHOWN = 8
CAUSES_SHOWN = 3
OUTPUT_CHARACTERS = 6000
WORDS_CHARACTERS = 8000
MOVE_IT = "If there is any, move it out and break nothing."
ASK_WHERE = (
    "Where else may it go? If it has to stay, give the checks another folder: `files` in overnight.toml."
)


async def begin(desk: Desk, box: Sandbox) -> Step | Outcome:
    """Make the sandbox ready, and find the step to start or to go on with."""
    step = desk.state.next or await _first_step(desk, box)
    ready = await box.setup()
    if not ready.ok:
        await desk.shop.gate.require_setup(desk.base)
    if not ready.ok and not desk.state.next and isinstance(step, Step) and step.phase == "Plan":
        output = condense_output(ready.output, 1500)
        raise InfrastructureError(f"{desk.base.layout.setup} fails on the branch as it stands:\n{output}")
    if not (served := await box.serve(checks_of(desk.base).services)).ok:
        desk.unserved = condense_output(served.output, 800)
    return step


async def _first_step(desk: Desk, box: Sandbox) -> Step:
    work, feature = desk.work, desk.job.feature
    conflicts = await adopt(desk, box) if desk.job.work else []
    founded = any(
        s.must_fail or (s.before and s.before.seen_to_fail)
        for s in desk.case.affected_checks
        if s.feature == feature.id
    )
    if not (founded or (feature.kind == "chore" and work.plan)):
        old = [path for path in desk.case.own if path not in desk.base.owners]
        return desk.step("Plan", "plan", runners=checks_of(desk.base).runners, old=old)
    if conflicts:
        return desk.step("Verify", "conflict", conflicts=conflicts, work=work)
    if work.plan and not work.summary:
        return desk.step("Execute", "execute", work=work, broke=False, approved=True, dropped=[], why=[])
    return Step(phase="Gate")


async def planned(desk: Desk, box: Sandbox, words: str) -> Step | Outcome:
    """Freeze the check, once it has been seen to fail."""
    work, broke = desk.work, bool(desk.state.intact)
    why: list[str] = []
    # A later round's words are about the check, so they add to the plan and don't replace it.
    work.plan = clip(f"{work.plan}\n\n{words}".strip(), WORDS_CHARACTERS)
    work.planned = []
    dropped = await take_candidate(desk, box)
    if desk.objection and box.excluded:
        return _again(desk, "Plan", [desk.objection], dropped)
    if desk.job.feature.kind != "chore":
        case = desk.case
        work.planned = [path for path in case.own if path in case.changes] or case.own or _named(desk)
        if not work.planned:
            globs = " or ".join(runner.pattern for runner in checks_of(desk.base).runners)
            text = (
                f"There is no check. Write a new test file that matches {globs} and that git doesn't ignore."
            )
            return _again(desk, "Plan", [Violation(text=text)], dropped)
        if hollow := [path for path in work.planned if asserts_nothing(path, case.text(path))]:
            return _again(
                desk, "Plan", [Violation(text=f"{few(hollow)} can't fail: it asserts nothing.")], dropped
            )
        began = time.time()
        _, unseen = await desk.shop.gate.fail_first.observe_failures(desk.case)
        unseen = {path: fault for path, fault in unseen.items() if path in work.planned}
        _trace(desk, "Plan", began, list(unseen.values()), "The check was seen to fail.")
        if unseen:
            return _again(desk, "Plan", list(unseen.values()), dropped, unseen)
        work.frozen = {path: entry for path in work.planned if (entry := case.entry(path))}
        runs = await desk.shop.gate.fail_first.runs(desk.case)
        why = _causes([run for path, (_, run) in runs.items() if path in work.planned])
    if desk.job.plan_only:
        return desk.outcome("planned")
    return desk.step("Execute", "execute", work=work, broke=broke, approved=False, dropped=dropped, why=why)


def _causes(runs: Sequence[TestRun]) -> list[str]:
    """Why checks failed, in a few lines: enough to see that one failed for a slip of its own."""
    firsts = (line(text.partition("\n")[0], 160) for run in runs for text in run.messages.values())
    return list(dict.fromkeys(filter(None, firsts)))[:CAUSES_SHOWN]


def _named(desk: Desk) -> list[str]:
    """Test files that were there already, bear the feature's id and are nobody's: a person wrote them."""
    base, id = desk.base, desk.job.feature.id.lower()
    named = (path for path in base.files if id in path.lower() and path not in base.owners)
    return [path for path in named if checks_of(base).runner_for(path) and desk.case.entry(path)]


async def built(desk: Desk, box: Sandbox, words: str) -> Step | Outcome:
    work, words = desk.work, clip(words.strip(), WORDS_CHARACTERS) or "The agent gave no summary."
    if not work.summary:
        work.summary = words
    elif not desk.state.intact:
        work.repairs.append(words)
    work.approval = None
    return await gate(desk, box)


async def gate(desk: Desk, box: Sandbox) -> Step | Outcome:
    work, began, previous = desk.work, time.time(), desk.work.candidate
    dropped = await take_candidate(desk, box)
    ruling = await desk.shop.gate.examine(desk.base, [work], work.candidate)
    faults = [*filter(None, [desk.objection]), *ruling.faults, *ruling.unseen.values()]
    _trace(desk, "Gate", began, faults, "The gate is green.")
    work.figures.seconds += round(time.time() - began, 1)
    work.figures.flakes += [test for test in ruling.flakes if test not in work.figures.flakes]
    if ruling.base_broken:
        return desk.outcome("returned", f"The branch was broken before this work: {faults[0].text}")
    told = work.withdraws
    work.withdraws = (
        await desk.shop.gate.fail_first.withdrawn(desk.case, faults, ruling.unseen) if faults else []
    )
    if work.withdraws:
        if work.withdraws == told and _keeps_withdrawing(desk, previous, work.candidate):
            return desk.outcome("question", "", withdrawal.question(desk.case, work.withdraws))
        faults.insert(0, Violation(text=withdrawal.advice(desk.case, work.withdraws)))
    if faults:
        work.approval = None
        work.figures.red_gates += bool(desk.state.turns)
        work.figures.regressions += any(fault.feature not in (None, work.feature.id) for fault in faults)
        if misplaced := await _misplaced(desk, ruling.unseen):
            cause = (
                f"The check passes on the base, given {few(misplaced)}. All in tests/ or the checks' folder "
                "counts as a fixture, so product code there can never be proved."
            )
            # No further attempt could do better, if that is where the spec wants the product.
            if desk.state.misplaced or not desk.rounds_left("Verify"):
                return desk.outcome("question", _evidence(faults), f"{cause} {ASK_WHERE}")
            desk.state.misplaced = misplaced
            faults.append(Violation(text=f"{cause} {MOVE_IT}"))
        faults[1:1] = await ignored_files(box)
        return _again(desk, "Verify", faults, dropped, ruling.unseen)
    # With no change at all, a feature that has lost its flag has simply been proved again.
    if work.approval is not None or not desk.shop.options.review or not (work.plan or desk.case.changes):
        return desk.outcome("candidate")
    return Step(phase="Review")


def _keeps_withdrawing(desk: Desk, earlier: str, later: str) -> bool:
    """Whether the checks of the withdrawn features are the same in both commits."""
    owners = map(desk.base.owners.get, desk.git.changes(earlier, later))
    return not set(desk.work.withdraws).intersection(owners)


async def _misplaced(desk: Desk, unseen: Mapping[str, DidNotFail]) -> list[str]:
    """The fixtures that the agent wrote, if a frozen check that had failed on the base now passes there."""
    case = desk.case
    frozen = [path for path in unseen if desk.work.frozen.get(path) == case.entry(path)]
    written = [path for path in case.fixtures if case.entry(path)]
    runs = await desk.shop.gate.fail_first.runs(case) if frozen and written else {}
    passes = any(path in frozen and foil == "the base" and run.green for path, (foil, run) in runs.items())
    return written if passes else []


async def finish(desk: Desk, box: Sandbox, outcome: Outcome) -> Outcome:
    """Keep the work of a session that failed, for the next attempt and for a person to look at."""
    if outcome.kind in ("failed", "question"):
        kept = await keep(desk, box)
        # An agent that gives up or runs out of rounds can do no better in a further attempt.
        if desk.work.withdraws and _keeps_withdrawing(desk, desk.work.candidate, kept):
            outcome.kind, outcome.reason = "question", ""
            outcome.question = withdrawal.question(desk.case, desk.work.withdraws)
        else:
            outcome.work.withdraws = []
        if question := await filter_question(desk, box):
            outcome.kind, outcome.question = "question", question
        outcome.work.candidate = kept
    return outcome


def _again(
    desk: Desk,
    phase: str,
    faults: Sequence[Violation],
    dropped: list[str],
    unseen: Mapping[str, DidNotFail] = {},
) -> Step | Outcome:
    """Say what is wrong and how to mend it or, with no round left, fail."""
    evidence = _evidence(faults)
    if not desk.rounds_left(phase):
        if not any(fault.costs_attempt for fault in faults):
            if phase == "Plan":  # There is nothing to go on with.
                desk.state.work = Work(
                    feature=desk.job.feature,
                    base=desk.job.base,
                    candidate=desk.job.base,
                    figures=desk.work.figures,
                )
            return desk.outcome("postponed", clip(evidence, 1800))
        what = "No check was seen to fail" if phase == "Plan" else "The gate stayed red"
        last = ["", "The agent's last words:", clip(desk.work.repairs[-1], 600)] if desk.work.repairs else []
        return desk.outcome("failed", "\n".join([f"{what}.", clip(evidence, 1800), *last]))
    state = desk.state
    state.breaking = [path for path, fault in unseen.items() if fault.breakable]
    state.intact = desk.work.candidate if state.breaking else None
    return desk.step(
        "Plan" if phase == "Plan" else "Verify",
        "mend",
        evidence=evidence,
        dropped=dropped,
        breaking=state.breaking,
        earlier=any(fault.feature not in (None, desk.job.feature.id) for fault in faults),
        work=None if state.turns else desk.work,
    )


def _evidence(faults: Sequence[Violation]) -> str:
    lines = [f"- {fault.text}" for fault in faults[:FAULTS_SHOWN]]
    if len(faults) > FAULTS_SHOWN:
        lines.append(f"- And {len(faults) - FAULTS_SHOWN} more.")
    outputs = list(dict.fromkeys(fault.output.strip() for fault in faults if fault.output.strip()))[:3]
    return "\n".join(
        [
            *lines,
            *(f"\n```\n{condense_output(text, OUTPUT_CHARACTERS // len(outputs))}\n```" for text in outputs),
        ]
    )


def _trace(desk: Desk, phase: str, began: float, faults: Sequence[Violation], otherwise: str) -> None:
    text = faults[0].text if faults else otherwise
    seconds = time.time() - began
    desk.trace.add(
        "gate", phase=phase, seconds=seconds, failed=bool(faults), text=text, result=_evidence(faults)
    )
