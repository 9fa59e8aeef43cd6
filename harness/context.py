"""When a context is full, and what the next one starts from."""

from pathlib import Path

from harness.condense import clip
from harness.hooks.loop_detector import describe
from harness.journal import Journal
from harness.messages import Conversation, Reply, Results
from harness.model import Model

PROMPTS = Path(__file__).parent / "prompts"
CHARACTERS_PER_TOKEN = 3
IMAGE_TOKENS = 2000
STATE_CHARACTERS = 16_000
RECENT_CALLS = 20


def has_replies(conversation: Conversation) -> bool:
    return any(isinstance(entry, Reply) for entry in conversation.entries)


def is_full(conversation: Conversation, model: Model) -> bool:
    """The size is the last reply's count of tokens, plus an estimate for the results that followed it."""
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
    said = [ending.text for ending in journal.endings.values() if ending.kind == "done"]
    if not (said or summary or journal.done):
        return ""
    parts = [
        "Your context was restarted. The files are as you left them. This is your working state.",
        clip(summary, room) or from_history(journal, room),
    ]
    if said:
        # The first of these is the plan, which the later phases build on.
        kept = (clip(text, room // 4) for text in dict.fromkeys([said[0], said[-1]]))
        parts += ["You ended earlier phases with these words:", *kept]
    return "\n\n".join(parts)


def from_history(journal: Journal, room: int) -> str:
    written = [
        str(call.arguments.get("path"))
        for call, result in journal.done
        if call.name in ("write", "edit") and not result.error and isinstance(call.arguments, dict)
    ]
    recent = journal.done[-RECENT_CALLS:]
    calls = "\n".join(f"- {describe(call)}: {clip(' '.join(got.text.split()), 240)}" for call, got in recent)
    words = [entry.text for entry in journal.conversation.entries if isinstance(entry, Reply) and entry.text]
    earlier = journal.context.summary if journal.context else ""
    last = recent[-1][1] if recent else None
    sections = {
        "Your earlier summary": clip(earlier, room // 3),
        "Task": "See the instructions that follow.",
        "Findings": calls and "your last calls, oldest first.\n" + clip(calls, room // 3),
        "Files": clip(", ".join([*dict.fromkeys(written), "and whatever `git status` shows"]), room // 12),
        "Next step": clip(f"go on from your last words: {words[-1]}", room // 8) if words else "go on.",
        "Blockers": clip(f"your last call failed.\n{last.text}", room // 8)
        if last and last.error
        else "none",
    }
    return "\n".join(f"{label}: {text}" for label, text in sections.items() if text)
