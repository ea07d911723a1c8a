"""Calls to the host. Any number may be under way, and all of them advance whenever anything waits."""

import asyncio
import itertools
import json
from collections.abc import Callable
from typing import Any

from wit_world.imports import calls  # type: ignore[import-not-found]

from skillbox.errors import host_error

type Answer = tuple[int, bool, str, bytes]

_ids = itertools.count()
_waiting: dict[int, Callable[[Answer], object]] = {}
# The host ends a run that has more than 64 calls under way. Those that block need a place too.
_room = asyncio.Semaphore(60)


def call(name: str, arguments: object = None, data: bytes = b"") -> Any:
    """Makes a call and blocks until it has ended. Raises `HostError`."""
    id, answer = _start(name, arguments, data)
    if answer is None:
        answers: list[Answer] = []
        _waiting[id] = answers.append
        while not answers:
            wait(None)
        answer = answers[0]
    return _read(answer)


async def call_async(name: str, arguments: object = None, data: bytes = b"") -> Any:
    """As `call`, while other tasks run. Cancelling it stops the host's work."""
    async with _room:
        id, answer = _start(name, arguments, data)
        if answer is None:
            future: asyncio.Future[Answer] = asyncio.get_running_loop().create_future()
            _waiting[id] = lambda answer: None if future.done() else future.set_result(answer)
            try:
                answer = await future
            finally:
                if _waiting.pop(id, None):
                    calls.cancel(id)
    return _read(answer)


def wait(seconds: float | None) -> None:
    """Hands out the answers that come within that time."""
    if _waiting or seconds != 0:
        for answer in calls.wait(None if seconds is None else int(seconds * 1e9)):
            _waiting.pop(answer[0])(answer)


def now() -> float:
    return float(calls.now())


def is_idle() -> bool:
    return not _waiting


def _start(name: str, arguments: object, data: bytes) -> tuple[int, Answer | None]:
    id = next(_ids)
    return id, calls.start(id, json.dumps({name: arguments}), data)


def _read(answer: Answer) -> Any:
    _, is_ok, text, body = answer
    reply = json.loads(text)
    if not is_ok:
        raise host_error(**reply)
    if isinstance(reply, dict):
        reply["body"] = body
    return reply
