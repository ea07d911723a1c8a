"""An asyncio event loop that waits on the host. Asyncio's own needs sockets and threads."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any, NoReturn

from skillbox import host
from skillbox.errors import Failure
from skillbox.missing import NO_PROCESSES, NO_SOCKETS


class _Selector:
    def select(self, timeout: float | None) -> list[object]:
        if timeout is None and host.is_idle():
            hint = "Look for a lock, queue, event or future that no task ever releases."
            raise Failure("skill_failed", "Skill error: every task is waiting, and nothing can wake one", hint)
        host.wait(timeout)
        return []


class Loop(asyncio.BaseEventLoop):
    _selector = _Selector()

    def time(self) -> float:
        return host.now()

    def finish[T](self, coroutine: Coroutine[Any, Any, T]) -> T:
        """As `run_until_complete`. Most skills never wait, and then the loop need not turn at all."""
        self._run_forever_setup()  # type: ignore[attr-defined]
        try:
            task = asyncio.Task(coroutine, loop=self, eager_start=True)
        finally:
            self._run_forever_cleanup()  # type: ignore[attr-defined]
        is_over = task.done() and not self._ready  # type: ignore[attr-defined]
        return task.result() if is_over else self.run_until_complete(task)

    def _process_events(self, events: list[object]) -> None:
        pass

    def _write_to_self(self) -> None:
        pass

    def run_in_executor[T, *Ts](self, executor: Any, func: Callable[[*Ts], T], *args: *Ts) -> asyncio.Future[T]:
        """There are no threads, so the function runs here, and other tasks wait for it."""

        async def run() -> T:
            return func(*args)

        return self.create_task(run())

    async def _no_sockets(self, *_: object, **__: object) -> NoReturn:
        raise OSError(NO_SOCKETS)

    async def _no_processes(self, *_: object, **__: object) -> NoReturn:
        raise OSError(NO_PROCESSES)

    create_connection = create_server = create_datagram_endpoint = sock_connect = _no_sockets
    subprocess_exec = subprocess_shell = _no_processes


def install() -> None:
    """Makes `asyncio.run` and `asyncio.new_event_loop` use this loop."""
    asyncio.events._get_event_loop_policy()._loop_factory = Loop  # type: ignore[attr-defined]
