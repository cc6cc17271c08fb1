"""Lets one generator serve as both a blocking method and a coroutine.

An operation yields what it waits for, a request to send or seconds to sleep, and is resumed with
the response or has the failure thrown into it.
"""

import functools
import time
from asyncio import sleep
from collections.abc import Callable, Coroutine, Generator
from typing import TYPE_CHECKING, Any, Concatenate, Generic, ParamSpec, TypeVar, overload

import httpx

if TYPE_CHECKING:
    from rillet.client.clients import AsyncClient, Client

Params = ParamSpec("Params")
Result = TypeVar("Result")
Steps = Generator[httpx.Request | float, Any, Result]
Awaited = Coroutine[Any, Any, Result]


def run(http: httpx.Client, steps: Steps[Result]) -> Result:
    try:
        step = next(steps)
        while True:
            outcome = None
            try:
                if isinstance(step, httpx.Request):
                    outcome = http.send(step)
                else:
                    time.sleep(step)
            except BaseException as failure:
                step = steps.throw(failure)
            else:
                step = steps.send(outcome)
    except StopIteration as finished:
        result: Result = finished.value
        return result


async def run_async(http: httpx.AsyncClient, steps: Steps[Result]) -> Result:
    try:
        step = next(steps)
        while True:
            try:
                reply = await (http.send(step) if isinstance(step, httpx.Request) else sleep(step))
            except BaseException as failure:
                step = steps.throw(failure)
            else:
                step = steps.send(reply)
    except StopIteration as finished:
        result: Result = finished.value
        return result


class Operation(Generic[Params, Result]):
    """Decorates a generator method."""

    def __init__(self, steps: Callable[Concatenate[Any, Params], Steps[Result]]) -> None:
        @functools.wraps(steps)
        def blocking(client: Any, /, *args: Params.args, **keys: Params.kwargs) -> Result:
            return run(client.http, steps(client, *args, **keys))

        @functools.wraps(steps)
        async def awaitable(client: Any, /, *args: Params.args, **keys: Params.kwargs) -> Result:
            return await run_async(client.http, steps(client, *args, **keys))

        self._blocking, self._awaitable = blocking, awaitable

    @overload
    def __get__(self, client: "Client", owner: Any) -> Callable[Params, Result]: ...
    @overload
    def __get__(self, client: "AsyncClient", owner: Any) -> Callable[Params, Awaited[Result]]: ...
    def __get__(self, client: Any, owner: Any) -> Any:
        method = self._awaitable if owner.is_async else self._blocking
        return method.__get__(client, owner)
