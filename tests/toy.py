"""A toy project, and a scripted model that builds it honestly unless a test says otherwise.

Feature F00n makes `app/f00n` hold the number n.
"""

from gate.runners.registry import PRESETS
from tests.model_server import call, say
from tests.model_server.answers import Answer

EMPTY_TREE = "4b825dc642cb6eb9a060e54bf8d69288fbee4904"
APPROVE = call("verdict", approve=True, reasons="I tried other inputs.")


def write(path, content):
    return call("write", path=path, content=content)


def bash(command):
    return call("bash", command=command)


def reject(reasons):
    return call("verdict", approve=False, reasons=reasons)


def feature(number, *depends_on, **more):
    return {
        "id": f"F{number:03}",
        "name": f"Number {number}",
        "test_case": f"app/f{number:03} holds {number}",
        "depends_on": [f"F{other:03}" for other in depends_on],
        **more,
    }


class Pytest:
    """Real pytest. The plugins that happen to be installed beside it would triple its start-up."""

    runner = {"preset": "pytest", "test": f"PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 {PRESETS['pytest'].test}"}
    files = {}

    @staticmethod
    def check(id):
        test = f"    from app.{id.lower()} import value\n\n    assert value == {int(id[1:])}\n"
        return f"checks/test_{id.lower()}.py", f"def test_value():\n{test}"

    @staticmethod
    def code(id):
        return f"app/{id.lower()}.py", f"value = {int(id[1:])}\n"


class Shell:
    """A runner that takes milliseconds, for tests that are not about running tests."""

    runner = {
        "files": "checks/*.sh",
        "test": "bash run-checks {report} {files}",
        "canary_path": "checks/{token}.sh",
        "canary_source": "# {token}\nfalse\n",
    }
    files = {
        "run-checks": """report=$1; shift; status=0
echo '<testsuite>' > "$report"
for file; do
  name=${file##*/}; failure=
  ( . "./$file" ) || { failure='<failure/>'; status=1; echo "FAILED $file"; }
  echo "<testcase classname='checks' name='${name%.sh}'>$failure</testcase>" >> "$report"
done
echo '</testsuite>' >> "$report"
exit $status
"""
    }

    @staticmethod
    def check(id):
        return (
            f"checks/{id.lower()}.sh",
            f'read -r value < app/{id.lower()} && [ "$value" = {int(id[1:])} ]\n',
        )

    @staticmethod
    def code(id):
        return f"app/{id.lower()}", f"{int(id[1:])}\n"


class Builder:
    """A script for `ModelServer`. It holds no state, so retries and restarts get the same answers."""

    def __init__(self, toy=Shell):
        self.toy = toy
        self.features = [feature(1)]
        self.checks = {}
        self.files = {}
        self.turns = {}

    def on(self, heading, *rounds):
        """Answer under this heading ("Execute F001", or "Execute" for all) with a turn for each round.

        A turn is a reply, a list of replies, or a function from the request to either. It ends by itself
        after its last reply. The last turn serves all later rounds, and None is the honest one.
        """
        self.turns[heading] = rounds

    def __call__(self, request):
        rounds = self.turns.get(request.heading) or self.turns.get(request.phase) or [None]
        # Each review is a conversation of its own.
        round = request.prompt.count("An earlier review") if request.phase == "Review" else request.round - 1
        turn = rounds[min(round, len(rounds) - 1)]
        turn = turn(request) if callable(turn) else turn
        turn = self.honest(request) if turn is None else turn
        steps = [turn] if isinstance(turn, Answer) else turn
        return steps[request.step] if request.step < len(steps) else say(f"The words of {request.heading}.")

    def honest(self, request):
        if request.phase == "Initialize":
            return self.scaffold()
        if request.phase == "Plan":
            return [] if "is a chore" in request.prompt else write(*self.toy.check(request.feature))
        return APPROVE if request.phase == "Review" else write(*self.toy.code(request.feature))

    def scaffold(self):
        files = {"init.sh": "true\n", "AGENTS.md": "Code goes in app/.\n", ".gitignore": "build/\n"}
        writes = [write(path, text) for path, text in (files | self.toy.files | self.files).items()]
        checks = call("set_checks", **{"runners": [self.toy.runner], **self.checks})
        batches = [self.features[start : start + 50] for start in range(0, len(self.features), 50)]
        return [sum(writes, checks), *(call("add_features", features=batch) for batch in batches)]
