"""The review: a fresh context judges a green candidate, on a checkout that is then thrown away."""

import re

from coding_agent.briefing import project_overview, spec_part
from coding_agent.desk import Desk, Step, prompt
from coding_agent.job import Outcome, new_session
from coding_agent.tools import VERDICT, Verdict
from repository.errors import InfrastructureError
from repository.text import clip, few, line

DIFF_CHARACTERS = 40_000
GENERATED = (":!*.lock", ":!*-lock.json", ":!*-lock.yaml", ":!go.sum", ":!*.min.js")
SETTINGS = re.compile(
    r"(^|/)(pyproject\.toml|setup\.cfg|tox\.ini|package\.json|Makefile|\.git\w+|[\w.]+\.config\.\w+|\.\w+rc\S*)$"
)


async def review(desk: Desk) -> Step | Outcome:
    work, shop = desk.work, desk.shop
    task = await _task(desk)
    async with shop.gate.bench(desk.base, work.candidate) as bench:
        if (output := await bench.prepare()) is not None:
            raise InfrastructureError(f"The reviewer's sandbox could not be set up:\n{clip(output, 1500)}")
        async with desk.agents.agent(
            bench.box,
            model=shop.options.review_model or desk.job.model,
            system=prompt("reviewer"),
            briefing=[await project_overview(shop, desk.base, bench.box, author=False)],
            tools=[VERDICT],
            journal=desk.review_journal,
            author=False,
        ) as reviewer:
            ending = await reviewer.turn(0, task, phase="Review", effort=desk.job.effort.verify)
    if ending.call and ending.call.name == VERDICT.name:
        verdict = Verdict.model_validate(ending.call.arguments)
    elif ending.resumable or max(desk.agents.budget.shares(steps=0).values()) >= 1:
        return desk.stopped(ending)
    else:
        # The next go has a fresh reviewer. Under its new name, this one's journal still counts as spent.
        desk.review_journal.rename(desk.folder / f"review-{new_session()}.jsonl")
        return desk.outcome("fault", f"The reviewer gave no verdict. {line(ending.text, 400)}")
    reasons = clip(verdict.text.strip(), 4000)
    if verdict.approve:
        work.approval = reasons
        return desk.outcome("candidate")
    work.rejections.append(reasons)
    work.figures.rejections += 1
    if not desk.rounds_left("Verify"):
        return desk.outcome("failed", f"The reviewer rejected it.\n{reasons}")
    return desk.step("Verify", "rejected", reasons=reasons, work=None if desk.state.turns else work)


async def _task(desk: Desk) -> str:
    work, git, base, case = desk.work, desk.git, desk.base, desk.case
    rest = (other for other in base.features.values() if not other.passes and other.id != case.id)
    later = [
        line(other.name, 60) for other in sorted(rest, key=lambda other: other.spec != work.feature.spec)
    ]
    amendments = [
        {
            "path": path,
            "reason": reason,
            "features": [
                base.features[id]
                for id in dict.fromkeys(map(base.owners.get, [path, *work.affected.get(path, ())]))
                if id
            ],
            "diff": clip(git("diff", "--no-ext-diff", "--no-textconv", "--no-color", old.id, new.id), 6000)
            if (old := work.frozen.get(path) or base.files.get(path)) and (new := case.entry(path))
            else "",
        }
        for path, reason in work.amendments.items()
    ]
    settings = (path for path in case.changes if path == base.layout.setup or SETTINGS.search(path))
    return prompt(
        "review",
        feature=work.feature,
        work=work,
        spec=spec_part(base, work.feature),
        reopened=case.id in base.stored_proofs and case.id not in base.proofs,
        others=few(later, 12),
        runs=await desk.shop.gate.fail_first.runs(case),
        breaks=[clip(git.diff(f"{commit}^", commit), 3000) for commit in dict.fromkeys(work.broken.values())],
        amendments=amendments,
        rigging=[*case.test_files, *settings][:50],
        files=[f"{path}{'' if entry else ' (deleted)'}" for path, entry in case.changes.items()][:200],
        diff=clip(git.diff(work.base, work.candidate, "--", ".", *GENERATED), DIFF_CHARACTERS),
    )
