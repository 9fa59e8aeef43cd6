"""Trying an endpoint and its key at no cost, by asking for its list of models."""

from harness.providers.client import Client
from harness.retry import Failure, classify

SECONDS = 15


class Probe(Client):
    async def accepted(self) -> bool:
        """False if the answer says nothing of the key. Raises Failure if it is refused, or there is none."""
        self._load()
        try:
            await self._client.models.with_raw_response.list(timeout=SECONDS)
        except self._sdk.APIStatusError as error:
            # Many gateways have no such list, and a restricted key may not read it.
            if error.status_code != 401:
                return False
            raise classify(401, error.body) from None
        except self._sdk.APIConnectionError as error:
            raise Failure("unreachable", f"No connection: {error.__cause__ or error}") from None
        finally:
            await self.close()
        return True
