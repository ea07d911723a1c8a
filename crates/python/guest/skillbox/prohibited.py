"""Finds where a skill runs code that its source does not show. `install_skill` refuses such a skill."""

import ast
import re
import unicodedata

_CALLS = {"eval", "exec", "compile"}
_MODULES = {"importlib", "runpy", "pickle", "marshal", "builtins", "code", "codeop", "pdb"}
_NAMES = {
    *("__import__", "__builtins__", "__globals__", "__subclasses__"),
    *("__bases__", "__mro__", "__code__", "__loader__"),
}
_MAX_FOUND = 50
# Most sources have none of these, and need no walk through their tree.
_SUSPECT = re.compile(rf"\b(?:{'|'.join(sorted(_CALLS | _NAMES))})\b")


def find(source: str, tree: ast.Module, imports: list[ast.Import | ast.ImportFrom]) -> list[str]:
    found: set[tuple[int, str]] = set()
    own = {node.name for node in tree.body if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)}
    for statement in imports:
        own |= {alias.asname or alias.name for alias in statement.names}
        names = [statement.module or ""] if isinstance(statement, ast.ImportFrom) else [a.name for a in statement.names]
        found |= {(statement.lineno, name) for name in names if name.partition(".")[0] in _MODULES}
    # Python reads some other letters as ASCII ones.
    nodes = list(ast.walk(tree)) if _SUSPECT.search(unicodedata.normalize("NFKC", source)) else []
    variables = {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    variables |= {node.arg for node in nodes if isinstance(node, ast.arg)}
    for node in nodes:
        match node:
            case ast.Call(ast.Name(name)) if name in _CALLS - own:
                found.add((node.lineno, name))
            case ast.Name(name, ast.Load()) if name in _CALLS - own - variables:
                found.add((node.lineno, name))
            case ast.Name(name) | ast.Attribute(_, name) | ast.Constant(str(name)) if name in _NAMES:
                found.add((node.lineno, name))
    return [f"line {line}: `{name}` can run code that the source does not show" for line, name in sorted(found)][
        :_MAX_FOUND
    ]
