"""A model that gives recorded replies, for showing the product without a key."""

from collections import deque
from pathlib import Path

from pydantic import TypeAdapter

from harness.messages import Conversation, Prompt, Reply, RequestControl, RequestFailure


class ReplayModel:
    """The recording maps the first line of each prompt to the replies that followed it, in order."""

    name = "replay"
    window = restart_tokens = 1_000_000
    fallback = None

    def __init__(self, recording: Path) -> None:
        recorded = TypeAdapter(dict[str, list[Reply]]).validate_json(recording.read_bytes())
        self._replies = {heading: deque(replies) for heading, replies in recorded.items()}

    async def reply(self, conversation: Conversation, control: RequestControl) -> Reply | RequestFailure:
        prompts = (entry.blocks[-1] for entry in reversed(conversation.entries) if isinstance(entry, Prompt))
        heading = next(text for text in prompts if text.startswith("# ")).partition("\n")[0]
        if replies := self._replies.get(heading):
            return replies.popleft()
        return RequestFailure(kind="account", message=f"The recording has no further reply to `{heading}`.")
