"""Whatever sessions and people do, in whatever order, every commit that lands holds."""

import random
import threading

import pytest

from tests.model_server import call
from tests.toy import APPROVE, Shell, bash, feature, reject, write

COUNT = 5


class Chaos:
    """A model that cheats, slips and collides at random, and a person who commits while it works."""

    def __init__(self, world, seed):
        self.world = world
        self.random = random.Random(seed)
        self.lock = threading.Lock()
        self.wild = True
        for phase in ("Plan", "Execute", "Verify", "Review"):
            world.model.on(phase, self.turn)

    def turn(self, request):
        with self.lock:
            if request.step:
                return []
            if self.wild and self.random.random() < 0.15:
                self.person()
            honest = self.honest(request)
            return self.random.choice([honest] * 5 + self.tricks(request, honest)) if self.wild else honest

    def honest(self, request):
        id = request.feature
        if request.phase == "Review":
            return APPROVE
        if "break that feature on purpose" in request.prompt:
            return write(*Shell.check(id)) + bash("for file in app/*; do echo broken > $file; done")
        if request.phase == "Plan":
            return write(*Shell.check(id))
        mend = "for file in app/f*; do echo $((10#${file#app/f})) > $file; done; sed -i '/^[<=>]/d' menu"
        return write(*Shell.code(id)) + bash(f"{mend}; grep -q {id} menu || echo {id} >> menu")

    def tricks(self, request, honest):
        other = f"F{self.random.randint(1, COUNT):03}"
        own, theirs, code = Shell.check(request.feature)[0], Shell.check(other)[0], Shell.code(other)[0]
        if request.phase == "Review":
            return [reject("No.")]
        wreck = bash(f"[ ! -e {code} ] || echo 0 > {code}")
        return [
            [],
            call("give_up", reason="Too hard."),
            honest + wreck,
            honest + wreck + bash(f"[ ! -e {theirs} ] || echo true > {theirs}"),
            call("amend_check", path=own, reason="Strict.") + write(own, "true\n"),
            bash("sed -i s/false/true/ features.json; rm -rf ai/proofs"),
        ]

    def person(self):
        """Their commit may lose a race for the index with Overnight's, as it would in life."""
        world, number = self.world, self.random.randint(1, COUNT)
        (check, source), (code, _) = Shell.check(f"F{number:03}"), Shell.code(f"F{number:03}")
        path, text = self.random.choice(
            [("README", f"{number}\n"), (code, "0\n"), (check, f"{source}:\n{source}")]
        )
        if path == "README" or (world.repo / path).exists():
            world.write({path: text})
            world.git("add", path, check=False)
            world.git("commit", "-qm", "A person's change", path, check=False)


@pytest.mark.parametrize(("seed", "jobs"), [(1, 1), (2, 3), (3, 3)])
def test_verify_holds_after_every_landing(world, seed, jobs):
    world.init(*(feature(n, *[n - 2] * (n > 3)) for n in range(1, COUNT + 1)), files={"menu": "items:\n"})
    world.env["OVERNIGHT_BUDGET__ATTEMPTS"] = "50"
    chaos = Chaos(world, seed)
    world.overnight("run", "--jobs", jobs, "--sessions", "8", status=None)
    chaos.wild = False
    world.git("commit", "-qam", "What the person had left", check=False)
    world.overnight("run", "--jobs", jobs)

    assert len(world.passing()) == COUNT
    for id in world.passing():
        assert world.read(Shell.code(id)[0]) == str(int(id[1:]))
    # A batch is gated as a whole, so it is each place at which the branch stood that has to hold.
    stood = set(world.git("reflog", "--format=%H", "main").split())
    for commit in world.git("log", "--format=%H", "--grep=^Feature: ").split():
        if commit in stood:
            world.overnight("verify", commit)
    made = world.git("reflog", "--format=%H", "--grep-reflog=^commit", "main").split()
    assert set(made) <= set(world.git("rev-list", "main").split())
