"""Renders a schedule as a GitHub Actions workflow, which is printed and never installed."""

import json
import shlex
from datetime import UTC, datetime, time, timedelta

from overnight.schedule.backends import cron_time
from overnight.schedule.entry import ScheduleEntry
from repository.errors import BadInput

MAX_RUN_TIME = timedelta(minutes=330)
"""GitHub ends a job after six hours, and what was not pushed by then is lost."""
WORKFLOW = """# .github/workflows/overnight.yml
name: Overnight
on:
  schedule:
    - cron: "CRON" # UTC
  workflow_dispatch:
concurrency: overnight
permissions:
  contents: write
  pull-requests: write
jobs:
  night:
    runs-on: ubuntu-latest
    timeout-minutes: 360
    steps:
      - uses: actions/checkout@v7
        with:
          fetch-depth: 0
      - name: Install
        env:
          SOURCE: ${{ vars.OVERNIGHT_SOURCE }}
        run: |
          sudo apt-get update && sudo apt-get install -y bubblewrap
          sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
          pipx install "${SOURCE:?Set the variable OVERNIGHT_SOURCE to what pip should install.}"
      - name: Run
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
          GH_TOKEN: ${{ github.token }}
        run: COMMAND
"""


def workflow(entry: ScheduleEntry, until: time | None) -> str:
    """GitHub starts jobs late, so the workflow limits how long the run takes instead of when it ends."""
    local = entry.start_after(datetime.now())
    start = local.astimezone(UTC)
    days = [(day + (start.date() - local.date()).days) % 7 for day in entry.days]
    length = (datetime.combine(local, until) - local) % timedelta(days=1) if until else MAX_RUN_TIME
    minutes = min(length, MAX_RUN_TIME) // timedelta(minutes=1)
    options = list(entry.options)
    if "--push" not in options and "--pr" not in options:
        options.append("--push")
    command = f"overnight run {shlex.join(options)} --until \"$(date -d '+{minutes} minutes' +%H:%M)\""
    if "${{" in command:
        raise BadInput("An option holds `${{`, which GitHub would take for an expression.")
    text = WORKFLOW.replace("CRON", cron_time(start.hour, start.minute, days))
    return text.replace("COMMAND", json.dumps(command, ensure_ascii=False))
