"""Blocking work on behalf of a task that may be cancelled."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import ParamSpec, TypeVar

from repository.errors import InfrastructureError

T = TypeVar("T")
P = ParamSpec("P")


async def finish(work: Awaitable[T]) -> T:
    """Await the work to its end, even if the task is cancelled, so that no lock is released during it."""
    task = asyncio.ensure_future(work)
    try:
        return await asyncio.shield(task)
    except asyncio.CancelledError:
        while not task.done():
            with suppress(asyncio.CancelledError):
                await asyncio.wait([task])
        if not task.cancelled():
            task.exception()
        raise


async def in_thread(function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Call a blocking function, such as one that runs git, without holding up the event loop."""
    return await finish(asyncio.to_thread(function, *args, **kwargs))


async def blocking(function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Like `in_thread`, for work on a sandbox's files. An `OSError` becomes an `InfrastructureError`."""
    try:
        return await in_thread(function, *args, **kwargs)
    except OSError as error:
        raise InfrastructureError(f"The sandbox failed: {error}") from error
