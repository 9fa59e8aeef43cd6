"""Trying an endpoint and its key at no cost, by asking for its list of models."""

import asyncio

from harness.providers.base import Endpoint
from harness.providers.endpoints import PROVIDERS
from harness.retry import ProviderError

SECONDS = 15


class Probe:
    def __init__(self, endpoint: Endpoint) -> None:
        self._provider = PROVIDERS[endpoint.provider](endpoint)

    async def accepted(self) -> bool:
        """False if the answer says nothing of the key. Raises ProviderError for a bad key or no answer."""
        try:
            await self._provider.client()
            await asyncio.wait_for(self._provider.list_models(), SECONDS)
        except TimeoutError:
            raise ProviderError("unreachable", f"No answer came within {SECONDS} seconds.") from None
        except ProviderError as failure:
            # Many gateways have no such list, and a restricted key may not read it.
            if failure.status and failure.status != 401:
                return False
            raise
        finally:
            await self._provider.close()
        return True
