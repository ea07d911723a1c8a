"""Runs one of an instruction skill's scripts as `python SCRIPT ARGS...` would, in the scratch folder."""

import atexit
import contextlib
import gc
import io
import json
import os
import sys
import tomllib
import traceback
from types import CodeType, ModuleType
from typing import Any

from skillbox.errors import Failure

_SKILL = "/skill"
# Python has these loaded before any script starts, so a file beside the script does not replace one.
_FIRST = {"abc", "codecs", "encodings", "io", "os", "site", "stat", *sys.builtin_module_names}


def dependencies(source: str) -> Any:
    """Those in its PEP 723 block."""
    lines = [line.rstrip() for line in source.split("\n")]
    if "# /// script" not in lines:
        return []
    block = lines[lines.index("# /// script") + 1 :]
    try:
        return tomllib.loads("\n".join(line[1:] for line in block[: block.index("# ///")])).get("dependencies", [])
    except ValueError as error:
        hint = "Write it as TOML in comments, and end it with `# ///`."
        raise Failure("invalid_skill", f"its `# /// script` block cannot be read: {error}", hint) from None


def run(code: CodeType, _source: str, input: str) -> str:
    asked, folder = json.loads(input), os.path.dirname(code.co_filename)
    sys.argv = [code.co_filename, *asked["args"]]
    sys.stdin = io.TextIOWrapper(io.BytesIO(asked["stdin"].encode()), encoding="utf-8")
    # An unbuffered stream may take only a part of a large write.
    for name in "stdout", "stderr":
        buffer = io.BufferedWriter(io.FileIO(getattr(sys, name).fileno(), "w", closefd=False))
        setattr(sys, name, io.TextIOWrapper(buffer, "utf-8", "backslashreplace", line_buffering=True))
    sys.path.insert(0, folder)
    sys.path.append(_SKILL)
    os._exit = sys.exit  # type: ignore[assignment]
    os.chdir("/tmp")
    os.environ.update(HOME="/tmp", TMPDIR="/tmp")
    # All of the standard library is loaded already, but a script's own `profile.py` must come first.
    own = {name[:-3] for name in os.listdir(folder) if name.endswith(".py")} & sys.modules.keys() - _FIRST
    for name in [name for name in sys.modules if name.partition(".")[0] in own] if own else ():
        del sys.modules[name]

    module = sys.modules["__main__"] = ModuleType("__main__")
    module.__file__ = code.co_filename
    status = _status_of(code, module)
    atexit._run_exitfuncs()
    # The interpreter is never shut down, which is when a file that was left open would be written.
    for stream in [sys.stdout, sys.stderr, *(one for one in gc.get_objects() if issubclass(type(one), io.IOBase))]:
        with contextlib.suppress(Exception):
            stream.flush()
    return str(status)


def _status_of(code: CodeType, module: ModuleType) -> int:
    try:
        exec(code, vars(module))  # noqa: S102
    except SystemExit as exit:
        if exit.code is None or isinstance(exit.code, int):
            return (exit.code or 0) % 256
        print(exit.code, file=sys.stderr)
        return 1
    except BaseException as error:  # noqa: BLE001
        traceback.print_exception(error.with_traceback(error.__traceback__ and error.__traceback__.tb_next))
        if (
            isinstance(error, ModuleNotFoundError)
            and (error.name or "").partition(".")[0] not in sys.stdlib_module_names
        ):
            print("Only the packages in a script's `# /// script` block (PEP 723) are installed.", file=sys.stderr)
        if isinstance(error, FileNotFoundError):
            print(f"A script sees its skill's files in {_SKILL}, and those that it was given in /tmp.", file=sys.stderr)
        return 1
    return 0
