"""Prepares the memory that instances start from, with a skill's packages imported, and wakes an instance from it."""

import gc
import importlib
import importlib.machinery
import json
import marshal
import os
import random
import sys
import traceback
import weakref
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from skillbox import inspection, running, stand_ins, web
from skillbox.errors import Failure

_PACKAGES = "/packages"
# Of the source that is not imported ahead, this much is at least compiled ahead.
_COMPILED_BYTES = 3 << 20
_REHEARSAL = """import asyncio
SKILL_DEFINITION = {}
async def execute(inp, context):
    if inp["waits"]:
        await asyncio.sleep(0)
    return str(inp)"""

_compiled: dict[str, bytes] = {}
# Generators that the system seeded. Each instance seeds them anew.
_generators: weakref.WeakSet[random.Random] = weakref.WeakSet([random._inst])


class _Loader(importlib.machinery.SourceFileLoader):
    def get_code(self, fullname: str) -> CodeType | None:
        code = _compiled.get(self.path)
        return marshal.loads(code) if code else super().get_code(fullname)

    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        if adapt := web.ADAPTERS.get(module.__name__):
            adapt(module)


def warm(request: str) -> bool:
    """`imports` are the skill's, and `native` maps a package, in words, to the native modules that were left out of it.

    Returns false if importing drew random numbers, which every instance would then share.
    """
    asked = json.loads(request)
    has_drawn = False
    if os.path.isdir(_PACKAGES):
        sys.path.append(_PACKAGES)
        sys.path_hooks[:] = [importlib.machinery.FileFinder.path_hook((_Loader, [".py"]))]
        has_drawn = _import_ahead(asked["imports"], asked["native"])
        _compile_ahead()
    # CPython specialises the code that it has run a few times.
    code, source = marshal.loads(inspection.inspect(_REHEARSAL)[1])
    for round in range(40):
        running.execute(code, source, json.dumps({"waits": round % 2}))
    gc.collect()
    # A collection would otherwise write to every object, and so copy the whole image.
    gc.freeze()
    return not has_drawn


def wake() -> None:
    for generator in _generators:
        generator.seed(int.from_bytes(os.urandom(32)))


def _import_ahead(imports: list[dict[str, Any]], native: dict[str, list[str]]) -> bool:
    """Returns whether the packages drew on the `random` module's generator, or on the system's."""
    has_drawn, is_importing = False, True
    urandom, seed, state = os.urandom, random.Random.seed, random.getstate()

    def drawing(size: int) -> bytes:
        nonlocal has_drawn
        has_drawn = True
        return urandom(size)

    def seeding(generator: random.Random, a: Any = None, version: int = 2) -> None:
        seed(generator, a, version)
        if is_importing:
            (_generators.add if a is None else _generators.discard)(generator)

    os.urandom = random._urandom = drawing  # type: ignore[attr-defined]
    random.Random.seed = seeding  # type: ignore[method-assign,assignment]
    for wanted in imports:
        _import(wanted["module"], wanted["names"], {} if wanted["is_optional"] else native)
    os.urandom = random._urandom = urandom  # type: ignore[attr-defined]
    random.Random.seed, is_importing = seed, False  # type: ignore[method-assign]
    return has_drawn or random.getstate() != state


def _import(module: str, names: list[str], native: dict[str, list[str]]) -> None:
    before = set(sys.modules)
    try:
        __import__(module, fromlist=names)
    except Exception as error:  # noqa: BLE001
        if isinstance(error, ModuleNotFoundError) and (stand_in := stand_ins.make(error.name)):
            for name in sys.modules.keys() - before:
                del sys.modules[name]
            sys.modules[stand_in.__name__] = stand_in
            return _import(module, names, native)
        # Any other failure shows when the skill makes the same import, with its own line.
        _refuse_if_native(error, module, native)


def _refuse_if_native(error: BaseException | None, module: str, native: dict[str, list[str]]) -> None:
    involved = [module]
    while error:
        involved += [frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_tb(error.__traceback__)]
        involved.append(error.name or "" if isinstance(error, ImportError) else "")
        error = error.__cause__ or error.__context__
    for name in reversed(involved):
        for package, modules in native.items():
            if name.partition(".")[0] in {module.partition(".")[0] for module in modules}:
                raise Failure(
                    "invalid_skill",
                    f"the package {package} needs native code, which cannot run in the sandbox: "
                    f"`import {module}` fails without it",
                    "Use a pure-Python package, or the standard library.",
                )


def _compile_ahead() -> None:
    imported = {getattr(module, "__dict__", {}).get("__file__") for module in list(sys.modules.values())}
    files = (file for file in Path(_PACKAGES).rglob("*.py") if str(file) not in imported and "tests" not in file.parts)
    room = _COMPILED_BYTES
    for size, file in sorted((file.stat().st_size, file) for file in files):
        if (room := room - size) < 0:
            break
        try:
            _compiled[str(file)] = marshal.dumps(compile(file.read_bytes(), file, "exec", dont_inherit=True))
        except SyntaxError, ValueError:
            continue  # A template, or a file for another Python.
