"""Lets one generator serve as both a blocking method and a coroutine.

An operation yields what it waits for, a request to send or seconds to sleep, and is resumed with
the response or has the failure thrown into it.
"""

import functools
import time
from asyncio import sleep
from collections.abc import Callable, Coroutine, Generator
from contextlib import aclosing, closing
from typing import IO, Any, Concatenate, Generic, NamedTuple, ParamSpec, Protocol, TypeVar, overload

import httpx

Params = ParamSpec("Params")
Result = TypeVar("Result")


class Download(NamedTuple):
    """A request whose reply, if it succeeds, takes the place of a file's contents."""

    request: httpx.Request
    sink: IO[bytes]


class Blocking(Protocol):
    http: httpx.Client


class Awaiting(Protocol):
    http: httpx.AsyncClient


Steps = Generator[httpx.Request | Download | float, Any, Result]
Awaited = Coroutine[Any, Any, Result]


def _take(http: httpx.Client, step: httpx.Request | Download | float) -> httpx.Response | None:
    if isinstance(step, httpx.Request):
        return http.send(step)
    if not isinstance(step, Download):
        time.sleep(step)
        return None
    with closing(http.send(step.request, stream=True)) as response:
        step.sink.truncate(step.sink.seek(0))
        if response.is_success:
            step.sink.writelines(response.iter_bytes())
        else:
            response.read()
    return response


async def _take_async(
    http: httpx.AsyncClient, step: httpx.Request | Download | float
) -> httpx.Response | None:
    if isinstance(step, httpx.Request):
        return await http.send(step)
    if not isinstance(step, Download):
        await sleep(step)
        return None
    async with aclosing(await http.send(step.request, stream=True)) as response:
        step.sink.truncate(step.sink.seek(0))
        if response.is_success:
            async for piece in response.aiter_bytes():
                step.sink.write(piece)
        else:
            await response.aread()
    return response


def run(http: httpx.Client, steps: Steps[Result]) -> Result:
    try:
        step = next(steps)
        while True:
            try:
                outcome = _take(http, step)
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
                reply = await _take_async(http, step)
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
    def __get__(self, client: Blocking, owner: Any) -> Callable[Params, Result]: ...
    @overload
    def __get__(self, client: Awaiting, owner: Any) -> Callable[Params, Awaited[Result]]: ...
    def __get__(self, client: Any, owner: Any) -> Any:
        method = self._awaitable if owner.is_async else self._blocking
        return method.__get__(client, owner)
