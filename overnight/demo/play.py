"""Plays a recording through the real `init` and `run`.

The replies in `replies.json` are model-written. The model was asked for one slip, so that a red gate is seen.
"""

import os
import shlex
import sys
import tempfile
from pathlib import Path

from initializer.rounds import PlanningFailure
from overnight.bootstrap import bootstrap
from overnight.exits import INTERNAL_ERROR
from overnight.reports.live import Live
from overnight.run.night import run_night
from overnight.scheduler.scheduler import Scope
from overnight.workspace import Workspace
from repository.errors import BadInput
from repository.threads import in_thread
from sandbox.backends import bubblewrap

HERE = Path(__file__).parent


async def play(folder: Path | None, sandbox: str | None, live: Live) -> tuple[int, str]:
    """Run the demo, and return its exit status and its closing message."""
    if folder and folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise BadInput(f"{folder} is not an empty folder. Name a new one, or none.")
    folder = (folder or Path(tempfile.mkdtemp(prefix="overnight-demo-"), "tab")).resolve()
    # Docker is not chosen by default, because it would have to download an image.
    sandbox = sandbox or ("worktree" if bubblewrap.obstacle() else "bubblewrap")
    flags = {"replay": HERE / "replies.json", "sandbox": sandbox, "jobs": 1}
    os.environ["PATH"] = os.pathsep.join(
        [os.environ.get("PATH", os.defpath), os.path.dirname(sys.executable)]
    )
    live.say(
        "This is a replay of a model's recorded replies. The sandbox, the tests, the gate and git are real."
    )
    if sandbox == "worktree":
        live.say(
            "Its commands run unconfined, in a disposable worktree. A real run needs bubblewrap or Docker."
        )
    result = await bootstrap(folder, (HERE / "spec.md").read_text("utf-8"), None, [], flags, live)
    if isinstance(result, PlanningFailure):
        return INTERNAL_ERROR, result.reason
    workspace = await in_thread(Workspace.open, folder, flags)
    summary = await run_night(workspace, Scope(), None, live)
    if summary.status:
        return summary.status, summary.text()
    there = shlex.quote(str(folder))
    unconfined = " --sandbox worktree" if sandbox == "worktree" else ""
    log = await in_thread(workspace.git, "log", "--format=%h %s%n%w(0,8,8)%b")
    return 0, "\n".join(
        [
            f"\n$ git log\n{log}\n",
            f"Try the program:   cd {there} && python3 -m tab add Ana 30 pizza",
            f"Prove it again:    overnight verify -C {there}{unconfined}",
            f"See the report:    overnight report -C {there}",
            "Your own project:  set ANTHROPIC_API_KEY or OPENAI_API_KEY, and in an empty folder run",
            "                   overnight init spec.md && overnight run",
        ]
    )
