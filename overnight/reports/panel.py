"""The board as a terminal shows it. It is drawn on a thread of its own, so an event costs no drawing."""

import sys
import time
from typing import IO

from rich.console import Console, Group
from rich.live import Live
from rich.text import Text

from overnight.format import dollars, duration
from overnight.reports.board import Activity, Board
from overnight.reports.screen import bar, console, styled
from repository.text import line

PHASE_STYLES = {"Plan": "magenta", "Execute": "blue", "Verify": "yellow", "Review": "cyan"}
FIGURES_WIDTH = 46


def open_panel(board: Board, file: IO[str]) -> Live:
    terminal = console(file)
    panel = Live(
        console=terminal,
        get_renderable=lambda: _draw(board, terminal),
        transient=True,
        redirect_stdout=False,
        redirect_stderr=bool(sys.stderr and sys.stderr.isatty()),
    )
    panel.start(refresh=True)
    return panel


def _draw(board: Board, terminal: Console) -> Group:
    sessions, (width, height) = list(board.sessions.values()), terminal.size
    roomy = 2 * len(sessions) + 4 <= height
    shown = sessions[: max(height - 5, 1)]
    rows = [Text()]
    for activity in shown:
        rows.append(_row(activity, min(max(width - FIGURES_WIDTH, 8), 50)))
        if roomy:
            rows.append(styled((f"  {activity.doing}", "dim")))
    if len(sessions) > len(shown):
        rows.append(styled((f"and {len(sessions) - len(shown)} more", "dim")))
    progress = [*bar(board.passing, board.total, 24), f"  {board.passing:,} of {board.total:,} pass  "]
    spent = f"{dollars(board.cost_usd)} spent  "
    rows.append(styled(*progress * bool(board.total), spent, (duration(time.time() - board.started), "dim")))
    for row in rows:
        row.truncate(width, overflow="ellipsis")
    return Group(*rows)


def _row(activity: Activity, width: int) -> Text:
    row = styled((line(activity.id), "bold"), f" {activity.name}" if activity.id else activity.name)
    row.truncate(width, overflow="ellipsis", pad=True)
    return row + styled(
        (f" {activity.phase:<10}", PHASE_STYLES.get(activity.phase, "")),
        (f" {activity.effort:<6}", "dim"),
        f" step {activity.step:<3} {dollars(activity.cost_usd):>7} ",
        (f"{duration(time.time() - activity.started):>8}", "dim"),
    )
