"""Keeping the branch true when people, or the world, change it under Overnight."""

import hashlib
from collections.abc import Callable
from contextlib import suppress

from gate.audit import Audit, audit, unfounded
from gate.gate import Gate
from gate.intake import take_in
from gate.land import Branch
from gate.progress import Note
from gate.project import Project
from gate.proofs import proof_path
from gate.records import Change, replacing
from gate.text import few
from harness.digest import digest
from sandbox.disk import save
from sandbox.errors import MachineFault


class Keeper:
    def __init__(self, gate: Gate, branch: Branch, base: str | None, tell: Callable[[str], None]) -> None:
        self.gate = gate
        self.branch = branch
        self.base = base
        self.tell = tell
        self._file = gate.git.state / "green"
        self._green = self._file.read_text() if self._file.exists() else ""

    def trust(self, project: Project) -> None:
        """Remember that every `passes` of this commit has just been proved."""
        self._green = _claims(project)
        # On a full disk, the next run merely proves them again.
        with suppress(OSError):
            save(self._file, self._green)

    async def settle(self, *, anew: bool = False, cold: bool = False) -> Project:
        """The tip, once each of its flags holds. Those that don't are taken away, to be repaired first."""
        while True:
            self.branch.catch_up()
            if self.base:
                take_in(self.branch, self.base)
            tip = new = self.branch.tip()
            if anew or cold or unfounded(tip) or _claims(tip) != self._green:
                if change := self._correction(tip, await audit(self.gate, tip, cold=cold)):
                    if not self.branch.advance(tip, new := self.branch.commit(tip, change)):
                        continue
                    self.tell(change.subject)
                self.trust(new)
            self.branch.deliver()
            return new

    async def restore(self) -> None:
        """After a repair, give back their flags to the other features that it has mended."""
        tip = await self.settle()
        lapsed = [id for id in tip.proofs if id not in tip.passing and not tip.edited(id)]
        found = await audit(self.gate, tip, also=lapsed) if lapsed else Audit()
        mended = [id for id in lapsed if id not in found.failing]
        if mended and mended != lapsed:
            found = await audit(self.gate, tip, also=mended)
        if mended and found.clean:
            features = [tip.features[id].but(passes=True, blocked=None) for id in mended]
            notes = [
                Note(feature=f.id, what="proved", title=f.name, text="Its checks pass again.")
                for f in features
            ]
            change = Change(f"Prove {few(mended)} again", notes=notes, features=replacing(tip, *features))
            if self.branch.advance(tip, new := self.branch.commit(tip, change)):
                self.trust(new)
                self.tell(change.subject)

    def _correction(self, tip: Project, found: Audit) -> Change | None:
        failing = dict(found.failing)
        if found.unready and self._untouched(tip):
            output = digest(found.general[0].output, 1500)
            raise MachineFault(
                f"{tip.layout.setup} or a service fails, though it worked as it stands:\n{output}"
            )
        if found.general and not failing and len(tip.passing) == len(tip.proofs):
            # The repair of any one feature has to make the whole gate green.
            failing[next(iter(tip.passing))] = found.general[0]
        reopened = [tip.features[id].but(passes=False, attempts=0) for id in failing]
        notes = [Note(feature=f.id, what="reopened", title=f.name, text=failing[f.id].text) for f in reopened]
        for id in found.edited:
            text = "A person edited its check. It passes, and was seen to fail without the feature."
            notes.append(Note(feature=id, what="proved", title=tip.features[id].name, text=text))
        if not notes:
            return None
        return Change(
            f"Reopen {few(list(failing))}" if failing else f"Prove {few(list(found.edited))} again",
            "\n".join(f"{note.feature}: {note.text}" for note in notes[:50]),
            notes=notes,
            features=replacing(tip, *reopened),
            files={proof_path(id): proof.text() for id, proof in found.edited.items()},
        )

    def _untouched(self, tip: Project) -> bool:
        """Whether the gate itself landed the last change to the code."""
        layout = tip.layout
        records = (f":!{path}" for path in ("ai", layout.features, layout.progress))
        return bool(tip.git("log", "-1", "--format=%(trailers:key=Feature)", tip.commit, "--", ".", *records))


def _claims(project: Project) -> str:
    proofs = [project.records[proof_path(id)].id for id in project.passing]
    return hashlib.sha256(" ".join([project.content, *proofs]).encode()).hexdigest()
