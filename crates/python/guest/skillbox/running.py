"""Runs a skill's module and its `execute`."""

import asyncio
import io
import json
import linecache
import sys
import traceback
import warnings
from collections.abc import Callable
from types import CodeType, CoroutineType, ModuleType
from typing import Any

from skillbox import definitions
from skillbox.context import Context
from skillbox.errors import Failure, HostError
from skillbox.loop import Loop

FILENAME = "skill.py"
# The host cuts an error at 4,000 characters.
_MAX_TRACEBACK = 2800
_MAX_HEADLINE = 1000
_REFUSALS = ("denied", "quota_exceeded", "unavailable", "approval_required", "disabled")

_loop, _context = Loop(), Context()
_unawaited: list[str] = []
_warn_unawaited = warnings._warn_unawaited_coroutine  # type: ignore[attr-defined]


def _note_unawaited(coroutine: CoroutineType[Any, Any, object]) -> None:
    """Python only warns, and the skill would seem to have succeeded."""
    if coroutine.__qualname__.startswith("Context."):
        _unawaited.append(coroutine.__name__)
    _warn_unawaited(coroutine)


warnings._warn_unawaited_coroutine = _note_unawaited  # type: ignore[attr-defined]


def definition(code: CodeType, source: str) -> str:
    def read(module: ModuleType) -> str:
        if not callable(getattr(module, "execute", None)):
            raise definitions.NO_EXECUTE
        notes: list[str] = []
        tidied = definitions.tidy(getattr(module, "SKILL_DEFINITION", None), notes)
        return definitions.as_json({"definition": tidied, "warnings": notes})

    return _with_module(code, source, read)


def execute(code: CodeType, source: str, input: str) -> str:
    def run(module: ModuleType) -> str:
        result = module.execute(json.loads(input), _context)
        output = str(_finish(result) if isinstance(result, CoroutineType) else result)
        if _unawaited:
            message = f"Skill error: `context.{_unawaited[0]}` was called without `await`, so it did nothing"
            raise Failure("skill_failed", message, f"Write `await context.{_unawaited[0]}(...)`.")
        return sendable(output)

    return _with_module(code, source, run)


def sendable(text: str) -> str:
    """A lone surrogate cannot cross to the host."""
    return text if text.isascii() else text.encode("utf-8", "backslashreplace").decode()


def _with_module(code: CodeType, source: str, use: Callable[[ModuleType], str]) -> str:
    # Lines are split only when a traceback or a warning wants them.
    linecache.cache[FILENAME] = (lambda: source,)
    module = sys.modules["skill"] = ModuleType("skill")
    try:
        exec(code, vars(module))  # noqa: S102
        return use(module)
    except Failure:
        raise
    except BaseException as error:  # noqa: BLE001
        raise _failure(error, source) from None


def _finish(coroutine: CoroutineType[Any, Any, object]) -> object:
    result = _loop.finish(coroutine)
    if isinstance(result, CoroutineType):
        raise Failure(
            "skill_failed",
            f"Skill error: `execute` returned `{result.__name__}(...)` unawaited",
            "Put `await` before it.",
        )
    if left := asyncio.all_tasks(_loop):
        print(f"{len(left)} task(s) were still running when `execute` returned, and are cancelled", file=sys.stderr)
        for task in left:
            task.cancel()
        _loop.run_until_complete(asyncio.wait(left))
    return result


def _failure(error: BaseException, source: str) -> Failure:
    refusal: BaseException | None = error
    while refusal and not isinstance(refusal, HostError):
        refusal = refusal.__cause__ or (None if refusal.__suppress_context__ else refusal.__context__)
    # The host words a refusal itself, with the command that would allow it.
    if isinstance(refusal, HostError) and refusal.code in _REFUSALS:
        return Failure(refusal.code, refusal.message, refusal.hint)

    lines = io.StringIO(source).readlines()
    linecache.cache[FILENAME] = (len(source), None, lines, FILENAME)
    report = traceback.TracebackException.from_exception(error)
    _keep_own_frames(report)
    headline = "".join(report.format_exception_only()).strip()[:_MAX_HEADLINE]
    trace = "".join(piece[:_MAX_HEADLINE] for piece in report.format()).rstrip()
    if len(trace) > _MAX_TRACEBACK:
        trace = "..." + trace[-_MAX_TRACEBACK:]
    return Failure("skill_failed", f"Skill error: {headline}\n{trace}", _hint(error))


def _keep_own_frames(report: traceback.TracebackException) -> None:
    pending = [report]
    while pending:
        report = pending.pop()
        report.stack[:] = [frame for frame in report.stack if frame.filename == FILENAME]
        pending += [other for other in (report.__cause__, report.__context__, *(report.exceptions or ())) if other]


def _hint(error: BaseException) -> str:
    if isinstance(error, ModuleNotFoundError):
        if (error.name or "").partition(".")[0] in sys.stdlib_module_names:
            return "That part of the standard library cannot work in the sandbox."
        return 'List its package under "dependencies" in SKILL_DEFINITION.'
    if isinstance(error, FileNotFoundError):
        return "A skill has only an empty /tmp. `await context.read_file(host, path)` reads a host's."
    return "The traceback shows where. Correct the skill or its input."
