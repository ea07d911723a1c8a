"""Errors that cross between a skill and its host."""

import re


class Failure(Exception):
    """Ends an export with this code, message and hint."""

    def __init__(self, code: str, message: str, hint: str | None = None) -> None:
        super().__init__(message)
        self.code, self.message, self.hint = code, message, hint


class HostError(Exception):
    """A call that the host refused or could not make. It is also the built-in exception that fits its code."""

    def __init__(self, code: str, message: str, hint: str) -> None:
        super().__init__(message)
        self.code, self.message, self.hint = code, message, hint


class Denied(HostError, PermissionError):
    pass


class Invalid(HostError, ValueError):
    pass


class Unreachable(HostError, ConnectionError):
    pass


class TimedOut(Unreachable, TimeoutError):
    pass


def host_error(code: str, message: str, hint: str) -> HostError:
    if code == "unreachable":
        return (TimedOut if "timed out" in message else Unreachable)(code, message, hint)
    return {"denied": Denied, "invalid_input": Invalid}.get(code, HostError)(code, message, hint)


_LIMIT = re.compile(r"the `(\w+)` limit of (\S+)")


def spent_limit(error: HostError, name: str) -> str | None:
    """The value of the limit `name`, if that is the one that the call went past."""
    found = _LIMIT.search(error.message)
    return found[2] if error.code == "quota_exceeded" and found and found[1] == name else None
