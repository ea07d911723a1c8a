"""What a sandbox cannot offer, and the errors that say what to use instead."""

import os
import socket
import subprocess
import threading
from collections.abc import Callable
from typing import NoReturn

NO_PROCESSES = "a skill cannot start processes; use `await context.run_on_host(alias, command)`"
NO_SOCKETS = "a skill cannot open sockets; use `context.http_get`, `urllib.request`, `requests` or `httpx`"
NO_THREADS = "a skill cannot start threads; use asyncio tasks, such as `asyncio.gather`"
NO_NATIVE_CODE = "a skill cannot load native code"
NO_COMPRESSOR = "this Python has only `zlib`, `gzip` and deflated `zipfile`s"
NO_TERMINAL = "a skill has no terminal or screen"

PROCESS_FUNCTIONS = ("system", "popen", "fork", "kill", "execv", "execve", "execvp", "execl", "spawnv", "posix_spawn")
SOCKET_FUNCTIONS = ("getaddrinfo", "getnameinfo", "gethostbyname", "gethostbyname_ex", "gethostbyaddr", "socketpair")


def install() -> None:
    for name in PROCESS_FUNCTIONS:
        setattr(os, name, raising(OSError, NO_PROCESSES))
    for name in SOCKET_FUNCTIONS:
        setattr(socket, name, raising(OSError, NO_SOCKETS))
    socket.socket.__init__ = raising(OSError, NO_SOCKETS)  # type: ignore[method-assign]
    subprocess.Popen.__init__ = raising(OSError, NO_PROCESSES)  # type: ignore[method-assign]
    threading.Thread.start = raising(RuntimeError, NO_THREADS)  # type: ignore[method-assign]


def raising(kind: type[Exception], message: str) -> Callable[..., NoReturn]:
    def refuse(*_: object, **__: object) -> NoReturn:
        raise kind(message)

    return refuse
