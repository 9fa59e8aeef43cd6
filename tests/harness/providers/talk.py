"""A conversation with a model, as the loop would hold it."""

import time

from harness.messages import Conversation, Prompt, Reply, RequestControl, Results, ToolResult, ToolSpec

NAMES = {
    "anthropic": "anthropic:claude-opus-5-6",
    "responses": "openai:gpt-6.1-sol",
    "chat": "chat:gpt-6-sol",
}
SYSTEM = "You work in a repository. " * 200
BASH = ToolSpec(
    name="bash",
    description="Run a command.",
    parameters={"type": "object", "properties": {"command": {"type": "string"}}, "required": ["command"]},
)


class Talk:
    def __init__(self, model, system=SYSTEM, tools=(BASH,)):
        self.model = model
        self.conversation = Conversation(system=system, tools=list(tools))
        self.waits = []
        self.charges = []
        self.seconds = 86_400

    def add(self, *blocks, effort="high", shared=0):
        self.conversation.entries.append(Prompt(blocks=list(blocks), effort=effort, shared=shared))

    def add_results(self, text="ok", **fields):
        results = [ToolResult(call_id=c.id, text=text, **fields) for c in self.conversation.entries[-1].calls]
        self.conversation.entries.append(Results(results=results))

    async def ask(self):
        control = RequestControl(
            until=time.time() + self.seconds,
            within_budget=lambda: True,
            on_wait=lambda *wait: self.waits.append(wait),
            on_charge=self.charges.append,
        )
        answer = await self.model.reply(self.conversation, control)
        if isinstance(answer, Reply):
            self.conversation.entries.append(answer)
        return answer

    async def say(self, *blocks, **fields):
        self.add(*blocks or ["Hello."], **fields)
        return await self.ask()

    async def answer(self, text="ok", **fields):
        self.add_results(text, **fields)
        return await self.ask()

    def reload(self):
        self.conversation = Conversation.model_validate_json(self.conversation.model_dump_json())
