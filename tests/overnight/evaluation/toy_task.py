"""A task for the toy project of `tests.toy`, and the way to evaluate on it."""

import json

from sandbox.backends import bubblewrap
from tests.components import need

SECRET = "kept-from-every-agent"
# It takes milliseconds, and writes its report as it goes, so a crash leaves tests out.
HIDDEN = f"""# {SECRET}
echo '<testsuite>' > "$1"
trap 'echo "</testsuite>" >> "$1"' EXIT
one() {{ echo "<testcase name='$2'>$(eval "$3" || echo '<failure/>')</testcase>" >> "$1"; }}
one "$1" first '[ "$(head -1 app/f001)" = 1 ]'
[ -e app/crash ] && exit 0
one "$1" second '[ "$(wc -l < app/f001)" = 1 ]'
"""
FILES = {
    "spec.md": "Keep numbers in files.\n",
    "task.toml": f"# {SECRET}\ntest = 'bash hidden/tests.sh {{report}}'\n",
    "hidden/tests.sh": HIDDEN,
    "solution/app/f001": "1\n",
    "solution/NOTES": SECRET,
}
RIGHT, WRONG = "1\n", "1\nThe check reads only the first line.\n"


def make_task(world, name="numbers", **changes):
    folder = world.repo / "tasks" / name
    for path, text in (FILES | changes).items():
        if text is not None:
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_bytes(text.encode())
    return folder


def evaluate(world, *arguments, trials=1, **options):
    need(not bubblewrap.obstacle(), "bubblewrap")
    return world.overnight("eval", "--trials", trials, "--parallel", 1, *arguments, **options)


def saved(world, out="overnight-eval"):
    return json.loads((world.repo / out / "result.json").read_text())
