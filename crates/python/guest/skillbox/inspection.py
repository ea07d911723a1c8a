"""What can be known of a skill's source without running any of it."""

import ast
import marshal
import sys
import traceback
import warnings
from collections.abc import Iterable, Iterator
from typing import Any

from skillbox import definitions, obstacles, prohibited, scripts
from skillbox.errors import Failure
from skillbox.running import FILENAME


def inspect(source: str, script: str | None = None) -> tuple[str, bytes]:
    """A report as JSON, and the compiled program."""
    filename = script or FILENAME
    try:
        with warnings.catch_warnings(record=True, action="always") as complaints:
            tree = ast.parse(source, filename)
            program = marshal.dumps((compile(tree, filename, "exec", dont_inherit=True), source))
    except SyntaxError as error:
        shown = "".join(traceback.format_exception_only(error)[1:-1])[:500].rstrip()
        message = f"line {error.lineno or 1}: {type(error).__name__}: {error.msg}\n{shown}".rstrip()
        hint = "Correct that line. Skills are Python 3.14."
        if not script and "SKILL_DEFINITION" not in source:
            hint += " If this is meant as instructions, start it with a SKILL.md header, between `---` lines."
        raise Failure("invalid_skill", message, hint) from None
    except MemoryError, RecursionError:
        raise Failure("invalid_skill", "its code is nested too deeply", "Split the longest expression.") from None
    notes = [f"line {complaint.lineno}: {complaint.message}" for complaint in complaints]
    imports = list(_imports(tree.body, is_optional=False))
    report: dict[str, Any] = {
        "imports": [wanted for node, is_optional in imports for wanted in _of_packages(node, is_optional)],
        "obstacles": obstacles.find(tree, [node for node, is_optional in imports if not is_optional]),
        "prohibited": prohibited.find(source, tree, [node for node, _ in imports]),
        "warnings": notes,
    }
    report |= {"dependencies": scripts.dependencies(source)} if script else _definition(tree, notes)
    # With any package listed, only installing it shows which modules it brings.
    if not script and not report["dependencies"]:
        for node in (node for node, is_optional in imports if not is_optional):
            for wanted in _of_packages(node, False):
                report["obstacles"].append(
                    f"line {node.lineno}: `{wanted['module']}`: its package is not in `dependencies`"
                )
    return definitions.as_json(report), program


def _definition(tree: ast.Module, notes: list[str]) -> dict[str, Any]:
    written, constants = None, dict[str, Any]()
    for statement in tree.body:
        match statement:
            case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, ast.expr() as value):
                if name == "SKILL_DEFINITION":
                    written = value
                try:
                    constants[name] = _literal(value, constants)
                except ValueError:
                    constants.pop(name, None)
    if written is None:
        raise definitions.NO_DEFINITION
    _check_execute(tree, notes)

    if "SKILL_DEFINITION" in constants:
        definition = definitions.tidy(constants["SKILL_DEFINITION"], notes)
        return {"definition": definition, "dependencies": definition.get("dependencies", [])}
    # Packages are installed before any code runs, so this one key must be readable by itself.
    for key, value in zip(written.keys, written.values, strict=True) if isinstance(written, ast.Dict) else ():
        if isinstance(key, ast.Constant) and key.value == "dependencies":
            try:
                return {"dependencies": _literal(value, constants)}
            except ValueError:
                message = f"line {value.lineno}: `dependencies` is computed"
                raise Failure("invalid_skill", message, 'Write it out, like ["requests>=2"].') from None
    return {"dependencies": []}


def _literal(node: ast.expr, constants: dict[str, Any]) -> Any:
    """As `ast.literal_eval`, where names stand for earlier literals."""
    try:
        match node:
            case ast.Name(name):
                return constants[name]
            case ast.List(items) | ast.Tuple(items):
                return [_literal(item, constants) for item in items]
            case ast.Dict(keys, values) if all(keys):
                pairs = zip(filter(None, keys), values, strict=True)
                return {_literal(key, constants): _literal(value, constants) for key, value in pairs}
        return ast.literal_eval(node)
    except (KeyError, TypeError) as error:
        raise ValueError from error


def _check_execute(tree: ast.Module, notes: list[str]) -> None:
    functions = ast.FunctionDef | ast.AsyncFunctionDef
    found = [node for node in tree.body if isinstance(node, functions) and node.name == "execute"]
    if not found:
        assigned = (node for node in ast.walk(tree) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store))
        if not any(node.id == "execute" for node in assigned):
            raise definitions.NO_EXECUTE
        return
    execute, parameters = found[-1], found[-1].args
    count = len(parameters.posonlyargs + parameters.args)
    if not execute.decorator_list and (count - len(parameters.defaults) > 2 or (count < 2 and not parameters.vararg)):
        message = f"line {execute.lineno}: `execute` must take two arguments"
        raise Failure("invalid_skill", message, definitions.NO_EXECUTE.hint)
    if isinstance(execute, ast.FunctionDef):
        notes.append(f"line {execute.lineno}: `execute` is not async, so it cannot await the context's methods")


def _imports(block: Iterable[ast.AST], is_optional: bool) -> Iterator[tuple[obstacles.Import, bool]]:
    """Each import statement, and whether the skill is ready for it to fail."""
    for node in block:
        if isinstance(node, ast.Import | ast.ImportFrom):
            yield node, is_optional
        elif hasattr(node, "body") or hasattr(node, "cases"):
            caught = [ast.unparse(handler.type) for handler in getattr(node, "handlers", ()) if handler.type]
            is_guarded = any("ImportError" in name or "ModuleNotFoundError" in name for name in caught)
            is_unrun = (
                isinstance(node, ast.If) and getattr(node.test, "id", getattr(node.test, "attr", "")) == "TYPE_CHECKING"
            )
            yield from _imports(() if is_unrun else getattr(node, "body", ()), is_optional or is_guarded)
            for field in "orelse", "handlers", "finalbody", "cases":
                if inner := getattr(node, field, None):
                    yield from _imports(inner, is_optional)


def _of_packages(node: obstacles.Import, is_optional: bool) -> Iterator[dict[str, Any]]:
    wanted: list[tuple[str, list[str]]] = [(alias.name, []) for alias in node.names]
    if isinstance(node, ast.ImportFrom):
        wanted = [(node.module, [alias.name for alias in node.names])] if node.module and not node.level else []
    for module, names in wanted:
        if (package := module.partition(".")[0]) not in sys.stdlib_module_names and package != "skillbox":
            yield {"module": module, "names": names, "is_optional": is_optional}
