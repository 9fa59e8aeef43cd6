import asyncio
import os
import time
from types import SimpleNamespace

import pytest

from harness import retry
from harness.models import ModelOptions, Models
from harness.providers import provider_model
from tests.harness.providers.talk import NAMES, Talk
from tests.model_server import ModelServer, say


@pytest.fixture(autouse=True)
def no_keys(monkeypatch):
    for name in list(os.environ):
        if name.startswith(("ANTHROPIC_", "OPENAI_", "OLLAMA_")):
            monkeypatch.delenv(name)


@pytest.fixture
def server(monkeypatch, no_keys):
    with ModelServer(lambda request: say("Done.")) as server:
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        yield server
    assert server.violations == []


@pytest.fixture
async def models():
    made = []

    def make(model=None, token_cap=False, **options):
        made.append(Models(ModelOptions(model=model, **options), token_cap=token_cap))
        return made[-1]

    yield make
    for each in made:
        await each.close()


@pytest.fixture(params=NAMES)
def protocol(request):
    return request.param


@pytest.fixture
def talk(protocol, server, models):
    return Talk(models(NAMES[protocol]).get())


@pytest.fixture
def clock(monkeypatch):
    """The wall clock as the providers see it. A sleep takes no real time, and moves it on by `pace` times."""
    clock, start = SimpleNamespace(ahead=0.0, pace=1), time.time()

    async def sleep(seconds):
        clock.ahead += seconds * clock.pace
        await asyncio.sleep(0)

    fake = SimpleNamespace(**vars(time) | {"time": lambda: start + clock.ahead})
    monkeypatch.setattr(retry, "asyncio", SimpleNamespace(sleep=sleep))
    monkeypatch.setattr(retry, "time", fake)
    monkeypatch.setattr(provider_model, "time", fake)
    return clock
