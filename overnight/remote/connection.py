"""Connecting to Temporal. The namespace, TLS and the API key come from the SDK's own variables and file."""

import asyncio
import logging

from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import Client
from temporalio.envconfig import ClientConfig
from temporalio.runtime import Runtime, TelemetryConfig
from temporalio.service import RPCError, RPCStatusCode

from repository.errors import BadInput, InfrastructureError
from repository.text import line

CONNECT_SECONDS = 15
PASSING = (RPCStatusCode.UNAVAILABLE, RPCStatusCode.DEADLINE_EXCEEDED, RPCStatusCode.RESOURCE_EXHAUSTED)


async def connect(address: str) -> Client:
    if "://" in address or "@" in address:
        raise BadInput("Write Temporal's address as HOST:PORT, such as localhost:7233.")
    try:
        config = ClientConfig.load_client_connect_config()
    except (RuntimeError, OSError) as error:
        raise BadInput(f"Temporal's own settings can't be read: {line(str(error), 400)}") from None
    config["target_host"] = address.strip()
    # The SDK logs each retry with a traceback. What matters of those is reported in plain words.
    logging.getLogger("temporalio").setLevel(logging.CRITICAL)
    try:
        async with asyncio.timeout(CONNECT_SECONDS):
            client = await Client.connect(**config, runtime=Runtime(telemetry=TelemetryConfig(logging=None)))
            request = DescribeNamespaceRequest(namespace=client.namespace)
            await client.workflow_service.describe_namespace(request)
    except (RuntimeError, ValueError, TimeoutError, RPCError) as error:
        why = line(str(error), 400) or "it gave no answer"
        raise InfrastructureError(f"Temporal at {address} can't be used: {why}") from None
    return client


def may_pass(error: RPCError) -> bool:
    """Whether it is worth waiting for the server. A broken connection is reported as `UNKNOWN`."""
    return error.status in (*PASSING, RPCStatusCode.UNKNOWN, RPCStatusCode.CANCELLED)
