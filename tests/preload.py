"""What is loaded once, before the commands under test are forked. It reads no setting and opens nothing."""

import gc
import importlib

from genai_prices.data_snapshot import get_snapshot

from repository.secrets import Secrets

for name in (
    "anthropic.resources.beta.messages",
    "openai.resources.chat",
    "openai.resources.responses",
    "pytest",
    "wcmatch.glob",
    "harness.providers.provider_model",
    "overnight.bootstrap",
    "overnight.cli",
    "overnight.evaluation.evaluate",
    "overnight.run.night",
    "repository.git_runner",
):
    importlib.import_module(name)

Secrets([]).redact("Loads the rules.")
get_snapshot()
# A child's collector would otherwise walk, and so copy, all of this.
gc.freeze()
