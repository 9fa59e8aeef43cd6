"""The harness's settings: limits, efforts, and the hooks, rules and tools that a project adds."""

from typing import Annotated, Literal, Self

from pydantic import Field, SecretStr, model_validator

from harness.messages import Effort
from sandbox.options import TRUSTED, Options

LONGEST_COMMAND = 5
"""How many times `command_seconds` the agent may ask for."""


class SessionLimits(Options):
    session_usd: float = Field(default=5, gt=0, description="What one session may spend, review included.")
    session_tokens: int | None = Field(
        default=None,
        gt=0,
        description="How many tokens one session may send and receive, cached ones included. "
        "It is the cap for a model with no known price.",
    )
    session_minutes: float = Field(
        default=60,
        gt=0,
        description="How long the agents of one session may work. "
        "The gate, waits for a provider and the machine's sleep don't count.",
    )
    phase_steps: int = Field(default=60, gt=0, description="How many replies one round of a phase may take.")
    command_seconds: float = Field(
        default=120,
        gt=0,
        description=f"When a command is killed. The agent may ask for up to {LONGEST_COMMAND} times this.",
    )


class Efforts(Options):
    plan: Effort = Field(default="xhigh", description="The reasoning effort of Initialize and Plan.")
    execute: Effort = Field(default="high", description="The reasoning effort of Execute.")
    verify: Effort = Field(default="xhigh", description="The reasoning effort of Verify and Review.")


class HookOptions(Options):
    """A project's command. Exit status 0 allows, 2 blocks, and any other warns. Its output says why."""

    on: Literal["before", "after", "stop"] = Field(
        description="Before a tool, after a tool, or when the agent ends its turn."
    )
    command: str = Field(min_length=1, description="Runs in the sandbox, with the event as JSON on stdin.")
    tools: list[str] = Field(default=["*"], description="Globs for the tools that it runs for.")
    seconds: float = Field(default=30, gt=0, description="When it is killed.")
    per_minute: int = Field(
        default=120, gt=0, description="How often it may run. Past that, the agent waits."
    )


class PermissionRule(Options):
    action: Literal["allow", "deny"] = Field(description="The first rule that matches decides.")
    tools: list[str] = Field(default=["*"], description="Globs for the tools that it applies to.")
    match: str = Field(default="*", description="A glob for a command of `bash`, or for a tool's `path`.")
    reason: str = Field(default="", description="What the agent is told when it is denied.")


class McpServer(Options):
    command: list[str] = Field(default=[], description="The program and its arguments. It runs on the host.")
    env: dict[str, SecretStr] = Field(default={}, description="Variables for the program.")
    url: SecretStr | None = Field(default=None, description="A Streamable HTTP endpoint, instead.")
    headers: dict[str, SecretStr] = Field(default={}, description="Headers for the endpoint.")
    tools: list[str] = Field(default=["*"], description="Globs for the server's tools that agents get.")

    @model_validator(mode="after")
    def one_transport(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError("give either `command` or `url`")
        return self


class Extensions(Options):
    hooks: list[HookOptions] = Field(default=[], description="Commands that can allow, warn or block.")
    rules: list[PermissionRule] = Field(
        default=[], description="Rules that allow or deny tools and commands."
    )
    mcp: dict[Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{1,24}$")], McpServer] = Field(
        default={}, description="MCP servers, by name.", json_schema_extra=TRUSTED
    )
    explore: bool = Field(
        default=False, description="Give agents `explore`, a read-only subagent with a context of its own."
    )
