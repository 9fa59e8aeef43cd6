"""Decides when a context is full, and writes the working state that the next one starts from."""

from pathlib import Path

from harness.condense import truncate_middle
from harness.journal import Journal
from harness.messages import Conversation, Model, Reply, Results

PROMPTS = Path(__file__).parent / "prompts"
CHARACTERS_PER_TOKEN = 3
IMAGE_TOKENS = 2000
STATE_CHARACTERS = 16_000
RECENT_CALLS = 20


def has_replies(conversation: Conversation) -> bool:
    return any(isinstance(entry, Reply) for entry in conversation.entries)


def is_full(conversation: Conversation, model: Model) -> bool:
    """Whether it is time for a new context.

    The size is the last reply's count of tokens, plus an estimate for the results that followed it.
    """
    size = 0
    for entry in reversed(conversation.entries):
        if isinstance(entry, Reply):
            size += entry.usage.prompt + entry.usage.output
            break
        if isinstance(entry, Results):
            size += sum(len(each.text) for each in entry.results) // CHARACTERS_PER_TOKEN
            size += IMAGE_TOKENS * sum(each.image is not None for each in entry.results)
    first = next((entry for entry in conversation.entries if isinstance(entry, Reply)), None)
    # A context must have grown first. If it began near the limit, it would otherwise restart at every step.
    limit = model.restart_tokens
    return first is not None and size >= max(limit, first.usage.prompt + limit // 4)


def working_state(journal: Journal, summary: str, model: Model) -> str:
    """What a new context is told: the model's own summary, or else the same facts drawn from the history."""
    room = min(STATE_CHARACTERS, model.window // 2)
    final_messages = [result.text for result in journal.turn_results.values() if result.kind == "done"]
    if not (final_messages or summary or journal.finished_calls):
        return ""
    parts = [
        "Your context was restarted. The files are as you left them. This is your working state.",
        truncate_middle(summary, room) or summary_from_history(journal, room),
    ]
    if final_messages:
        # The first of these is the plan, which the later phases build on.
        first_and_last = dict.fromkeys([final_messages[0], final_messages[-1]])
        parts.append("You ended earlier phases with these words:")
        parts += [truncate_middle(text, room // 4) for text in first_and_last]
    return "\n\n".join(parts)


def summary_from_history(journal: Journal, room: int) -> str:
    """A summary of about `room` characters, for when the model could not write one."""
    lines = []
    if journal.context and journal.context.summary:
        lines.append(f"Your earlier summary: {truncate_middle(journal.context.summary, room // 3)}")
    lines.append("Task: See the instructions that follow.")

    recent = journal.finished_calls[-RECENT_CALLS:]
    if recent:
        calls = "\n".join(
            f"- {call.describe()}: {truncate_middle(' '.join(result.text.split()), 240)}"
            for call, result in recent
        )
        lines.append(f"Findings: your last calls, oldest first.\n{truncate_middle(calls, room // 3)}")

    written = [
        str(call.arguments.get("path"))
        for call, result in journal.finished_calls
        if call.name in ("write", "edit") and not result.error and isinstance(call.arguments, dict)
    ]
    files = ", ".join([*dict.fromkeys(written), "and whatever `git status` shows"])
    lines.append(f"Files: {truncate_middle(files, room // 12)}")

    texts = [entry.text for entry in journal.conversation.entries if isinstance(entry, Reply) and entry.text]
    next_step = f"go on from your last words: {texts[-1]}" if texts else "go on."
    lines.append(f"Next step: {truncate_middle(next_step, room // 8)}")

    last = recent[-1][1] if recent else None
    blockers = f"your last call failed.\n{last.text}" if last and last.error else "none"
    lines.append(f"Blockers: {truncate_middle(blockers, room // 8)}")
    return "\n".join(lines)
