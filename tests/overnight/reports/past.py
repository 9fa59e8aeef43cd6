"""A made-up project with many nights behind it, written straight into git. The benchmark uses it too."""

import random
import subprocess
from datetime import UTC, datetime, timedelta

from harness.messages import ToolCall, Usage
from harness.trace import Event
from overnight.scheduler.commits import trailers
from repository.change import Change
from repository.features import Feature, FeatureList
from repository.progress import ProgressEntry, SessionStats
from repository.proofs import Amendment, Check, ObservedFailure, Proof
from repository.snapshot import blob_id

VERBS = ["List", "Add", "Edit", "Search", "Export", "Archive", "Share", "Import", "Filter", "Print"]
NOUNS = ["recipes", "shopping lists", "meal plans", "pantry items", "ratings", "photos", "tags"]
SHARES = {"Plan": 0.35, "Execute": 0.4, "Verify": 0.1, "Review": 0.15}
SETTINGS = '[[checks.runners]]\npreset = "pytest"\n'
MAP = (
    "# Larder\n\n## Run it\n\n```sh\npython -m larder --port 8000\n```\n\n## Layout\n\nCode is in larder/.\n"
)


class Past:
    """The list and the progress file are written only in the last commit, or the repository would be huge."""

    def __init__(self, folder, features, *, landed, failures, a_night=18):
        self.folder, self.random, self.a_night = folder, random.Random(1), a_night
        self.stream, self.notes, self.sessions = [], [], []
        self.features = [self.feature(number) for number in range(1, features + 1)]
        nights = (landed + failures - 1) // a_night + 1
        self.first = datetime.now(UTC).replace(microsecond=0) - timedelta(days=nights - 1, hours=9)
        self.commit(self.first, Change("Plan"), {"overnight.toml": SETTINGS, "AGENTS.md": MAP, "init.sh": ""})
        failing = self.random.choices(range(landed), k=failures) if landed else []
        for index in sorted([*range(landed), *failing]):
            if index in failing:
                failing.remove(index)
                self.session(
                    index, "failed", "The gate stayed red.\n- test_totals: expected 12.50, got 12.49"
                )
            else:
                self.land(index)
        if 0 < landed < features - 1:
            self.block(landed, "asked", "Should a shared list be editable by guests, or only readable?")
            self.block(landed + 1, "failed", "The reviewer rejected it.\nAn empty file crashes the import.")
        records = {
            "features.json": FeatureList(project="Larder", features=self.features).text(),
            "progress.txt": "".join(note.render() for note in self.notes),
        }
        self.commit(self.notes[-1].at if self.notes else self.first, Change("Keep the records"), records)
        self.git("init", "-q", "-b", "main")
        self.git("fast-import", "--quiet", input=b"".join(self.stream))
        self.git("checkout", "-q", "-f", "main")
        self.write_traces()

    def git(self, *arguments, input=b""):
        subprocess.run(["git", *arguments], cwd=self.folder, input=input, check=True)

    def feature(self, number):
        name = f"{VERBS[(number - 1) % 10]} {NOUNS[(number - 1) // 3 % 7]}"
        earlier = self.random.choices(range(1, number), k=self.random.choice([1, 1, 2])) if number > 2 else []
        return Feature(
            id=f"F{number:03}",
            name=name,
            test_case=f"With three entries stored, `{name.lower()}` shows all three, newest first.",
            depends_on=[f"F{other:03}" for other in sorted(set(earlier))],
        )

    def commit(self, at, change, files):
        def data(text):
            return b"data %d\n%b\n" % (len(text.encode()), text.encode())

        who = b"committer Overnight <overnight@localhost> %d +0000\n" % at.timestamp()
        self.stream += [b"commit refs/heads/main\n", who, data(change.message())]
        self.stream += [b"M 100644 inline %b\n%b" % (path.encode(), data(t)) for path, t in files.items()]

    def session(self, index, what, text, files=None):
        feature, count = self.features[index], len(self.sessions)
        night, place = divmod(count, self.a_night)
        size = self.random.lognormvariate(0, 0.4)
        start = self.first + timedelta(days=night, minutes=place * 4 + self.random.random())
        figures = SessionStats(
            sessions=[f"{start:%Y%m%d-%H%M%S}-{count:06x}"],
            cost_by_phase={phase: round(0.6 * size * share, 3) for phase, share in SHARES.items()},
            seconds=round(500 * size),
            steps=round(22 * size),
            prompt_tokens=400_000,
            cached_tokens=364_000,
            red_gates=count % 5 == 0,
            regressions=count % 10 == 0,
            rejections=count % 7 == 3,
        )
        figures.cost_usd = round(sum(figures.cost_by_phase.values()), 4)
        at = start + timedelta(seconds=figures.seconds)
        note = ProgressEntry(
            at=at, feature=feature.id, what=what, title=feature.name, text=text, figures=figures
        )
        self.notes.append(note)
        self.sessions.append((start.timestamp(), note))
        key = "Feature" if what == "landed" else "Attempted"
        marks = [(key, feature.id), *trailers(figures, "scripted", "xhigh/high/xhigh")]
        self.commit(at, Change(f"{feature.id}: {feature.name}", text, marks), files or {})

    def land(self, index):
        feature = self.features[index] = self.features[index].but(passes=True)
        id, module = feature.id, feature.id.lower()
        path, test = f"checks/test_{module}.py", f"test_{module}::test_order"
        source = f"from larder.{module} import run\n\n\ndef test_order():\n    assert run(1, 2) == [2, 1]\n"
        amended = [Amendment(by=id, reason="It expected the oldest first.")] if index % 97 == 8 else []
        seen = ObservedFailure(on="the base", failed=[test])
        check = Check(blob=blob_id(source, 40), tests=[test], seen_to_fail=seen, amendments=amended)
        summary = f"Added `{module}.run`, which sorts the entries by the time that they were stored."
        files = {
            path: source,
            f"larder/{module}.py": "".join(
                f"def step_{n}(rows):\n    return rows[::-1]\n\n\n" for n in range(12)
            ),
            f"ai/proofs/{id}.json": Proof(
                feature=id, test_case=feature.fingerprint, checks={path: check}
            ).text(),
            f"ai/.plan/{id}.md": f"# {id}: {feature.name}\n\n1. Read the entries.\n2. Sort them.\n",
            f"ai/.modify/{id}.md": f"## What changed\n\n{summary}\n\n## Review\n\nNo entries works too.\n",
        }
        self.session(index, "landed", summary, files)

    def block(self, index, what, text):
        self.features[index] = self.features[index].but(blocked=text)
        self.session(index, what, text)

    def write_traces(self):
        folder = self.folder / ".git/overnight/traces"
        folder.mkdir(parents=True)
        for at, note in self.sessions:
            [session], seconds = note.figures.sessions, note.figures.seconds
            steps = [("start", {"text": note.title}, 0.02)]
            for phase, share in SHARES.items():
                bill = {"cost_usd": note.figures.cost_by_phase[phase], "tokens": Usage(input=9000)}
                call = ToolCall(id="1", name="bash", arguments={"command": "pytest -q"})
                steps += [
                    ("phase", {"phase": phase, "effort": "high"}, 0),
                    ("reply", {"phase": phase, "step": 1, **bill}, share * 0.7),
                    ("tool", {"phase": phase, "call": call, "result": "1 passed"}, share * 0.13),
                    *[("gate", {"phase": "Gate"}, 0.05)] * (phase != "Review"),
                ]
            rows = []
            for kind, fields, share in [*steps, ("end", {}, 0)]:
                place = {"span": "0", "session": session, "feature": note.feature}
                rows.append(Event(kind=kind, at=at, seconds=share * seconds, **place, **fields))
                at += share * seconds
            text = "".join(f"{row.model_dump_json(exclude_defaults=True)}\n" for row in rows)
            (folder / f"{session}.jsonl").write_text(text)
