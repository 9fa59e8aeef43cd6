"""Ollama, through its Chat Completions API."""

import re
from dataclasses import replace

from harness.messages import Conversation, Prompt, Reply, Results
from harness.providers.base import EFFORTS_TO_HIGH, ModelProfile, ModelRequest, StreamProgress
from harness.providers.chat import ChatProvider
from harness.retry import ProviderError

PORT = 11434


class OllamaProvider(ChatProvider):
    default_url = f"http://127.0.0.1:{PORT}"
    url_variable = "OLLAMA_HOST"
    key_variables = ()
    key_setting = None
    needs_url = False

    @classmethod
    def expand_url(cls, value: str) -> str:
        """OLLAMA_HOST may leave out the scheme and the port."""
        if "://" in value:
            return value
        return f"http://{value}" if re.search(r":\d+$", value) else f"http://{value}:{PORT}"

    def price_lists(self, model_id: str) -> list[str]:
        return []

    def profile(self, model_id: str, window: int) -> ModelProfile:
        # Given a level that it doesn't know, Ollama silently uses the model's default.
        return replace(ModelProfile.unknown(window), efforts=EFFORTS_TO_HIGH)

    async def request(self, request: ModelRequest, progress: StreamProgress) -> Reply:
        reply = await super().request(request, progress)
        # Ollama cuts a prompt that is too long without an error. No tokenizer has fewer tokens than words.
        if 0 < progress.usage.prompt < _count_words(request.conversation):
            raise ProviderError(
                "overflow",
                f"Ollama read only {progress.usage.prompt} tokens of the prompt. Start it with a larger "
                "OLLAMA_CONTEXT_LENGTH, and set context_window to match.",
            )
        return reply


def _count_words(conversation: Conversation) -> int:
    texts = [conversation.system, *(tool.description for tool in conversation.tools)]
    for entry in conversation.entries:
        if isinstance(entry, Prompt):
            texts += entry.blocks
        elif isinstance(entry, Results):
            texts += [result.text for result in entry.results]
    return sum(len(text.split()) for text in texts)
