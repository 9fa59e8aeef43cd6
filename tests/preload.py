"""What is loaded once, before the commands under test are forked. It reads no setting and opens nothing."""

import anthropic  # noqa: F401
import genai_prices  # noqa: F401
import openai.resources.chat
import openai.resources.responses  # noqa: F401
import pytest  # noqa: F401

import overnight.bootstrap
import overnight.cli
import overnight.night  # noqa: F401
from gate.secrets import Secrets

Secrets([]).redact("Loads the rules.")
