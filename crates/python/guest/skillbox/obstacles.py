"""Finds what cannot work in the sandbox, to tell the author early. The sandbox does not rely on it."""

import ast

from skillbox.missing import (
    NO_COMPRESSOR,
    NO_NATIVE_CODE,
    NO_PROCESSES,
    NO_SOCKETS,
    NO_TERMINAL,
    NO_THREADS,
    PROCESS_FUNCTIONS,
)

type Import = ast.Import | ast.ImportFrom

_MAX_FOUND = 50
_LEAVES = {ast.Name, ast.Constant, ast.Load}

# Each name stands for all that is beneath it.
_REASONS = {
    name: reason
    for reason, names in {
        NO_PROCESSES: [
            *("subprocess", "multiprocessing", "pty", "concurrent.futures.ProcessPoolExecutor"),
            *("asyncio.subprocess", "asyncio.create_subprocess_exec", "asyncio.create_subprocess_shell"),
            *(f"os.{name}" for name in PROCESS_FUNCTIONS),
        ],
        NO_SOCKETS: [
            *("socket", "socketserver", "smtplib", "imaplib", "poplib", "ftplib", "http.server", "aiohttp"),
            *("asyncio.open_connection", "asyncio.start_server", "ssl.get_server_certificate"),
        ],
        NO_THREADS: ["threading", "_thread", "concurrent.futures.ThreadPoolExecutor"],
        NO_NATIVE_CODE: ["ctypes", "cffi", "mmap"],
        NO_COMPRESSOR: ["bz2", "lzma", "compression.bz2", "compression.lzma", "compression.zstd"],
        NO_TERMINAL: ["curses", "tkinter", "termios"],
    }.items()
    for name in names
}
_SUSPECTS = {name.partition(".")[0] for name in _REASONS}
_HARMLESS = {
    *(f"socket.{name}" for name in ("timeout", "error", "gaierror", "inet_aton", "inet_ntoa", "htons", "ntohs")),
    *(f"threading.{name}" for name in ("Lock", "RLock", "Event", "local", "get_ident", "current_thread")),
}


def find(tree: ast.Module, statements: list[Import]) -> list[str]:
    """`statements` are the imports that the skill relies on."""
    meanings: dict[str, str] = {}
    imports: list[tuple[int, str]] = []
    for node in statements:
        prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
        for alias in node.names:
            bound = alias.name if alias.asname or prefix else alias.name.partition(".")[0]
            meanings[alias.asname or bound] = prefix + bound
            imports.append((node.lineno, prefix + alias.name))
    if not any(name.partition(".")[0] in _SUSPECTS for _, name in imports):
        return []

    attributes = _attributes(tree)
    inner = {node.value for node in attributes}
    uses = [(node.lineno, name) for node in attributes if node not in inner and (name := _dotted(node, meanings))]
    # Importing `threading` only for its locks is fine.
    is_fine = {name.partition(".")[0] for _, name in uses} - {
        name.partition(".")[0] for _, name in uses if _reason(name)
    }
    found = {(line, name) for line, name in imports if name not in is_fine} | set(uses)
    return [f"line {line}: `{name}`: {reason}" for line, name in sorted(found) if (reason := _reason(name))][
        :_MAX_FOUND
    ]


def _attributes(tree: ast.Module) -> list[ast.Attribute]:
    """Several times quicker than `ast.walk`."""
    found, pending = [], list[object](tree.body)
    for item in pending:
        if type(item) is list:
            pending += item
        elif isinstance(item, ast.AST) and type(item) not in _LEAVES:
            found += [item] if type(item) is ast.Attribute else []
            pending += [getattr(item, field) for field in item._fields]
    return found


def _dotted(node: ast.expr, meanings: dict[str, str]) -> str | None:
    if isinstance(node, ast.Attribute):
        return (owner := _dotted(node.value, meanings)) and f"{owner}.{node.attr}"
    return meanings.get(node.id) if isinstance(node, ast.Name) else None


def _reason(name: str) -> str | None:
    while name and name not in _HARMLESS:
        if name in _REASONS:
            return _REASONS[name]
        name = name.rpartition(".")[0]
    return None
