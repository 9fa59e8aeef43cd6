"""Blocking work on behalf of a task that may be cancelled."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import ParamSpec, TypeVar

from repository.errors import InfrastructureError

T = TypeVar("T")
P = ParamSpec("P")


async def finish(work: Awaitable[T]) -> T:
    """Await it. A cancellation waits for it too, so that no lock is let go under work in progress."""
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
    """Call it in a thread, to its end. An `OSError` there is the machine's."""
    try:
        return await in_thread(function, *args, **kwargs)
    except OSError as error:
        raise InfrastructureError(f"The sandbox failed: {error}") from error


async def together(*functions: Callable[[], object]) -> None:
    """`blocking` for each, side by side. All come to their end before an error is raised."""
    for result in await finish(asyncio.gather(*map(blocking, functions), return_exceptions=True)):
        if isinstance(result, BaseException):
            raise result
