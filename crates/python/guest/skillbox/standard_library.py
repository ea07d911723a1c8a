"""Loads the standard library while the guest is built. Its folder is not there when a skill runs."""

import hashlib
import hmac
import importlib
import importlib.machinery
import io
import mimetypes
import os
import pkgutil
import sys
import time
import warnings
import zlib
import zoneinfo
from pathlib import Path

from skillbox import loop, missing, web

# Programs, demonstrations, and what needs a screen or a terminal.
_LEFT_OUT = {
    *("__hello__", "__main__", "__phello__", "_pyrepl", "antigravity", "ensurepip", "idlelib", "pydoc_data"),
    *("this", "tkinter", "turtle", "turtledemo", "venv", "curses", "_pydecimal", "_pydatetime", "_pyio"),
}


def load() -> None:
    web.install()
    with warnings.catch_warnings(action="ignore"):
        _import_all(["/python"], "")
    _keep_sources()
    _load_time_zones(Path(__file__).parent.parent / "time-zones")
    mimetypes.init()
    hashlib.pbkdf2_hmac = _pbkdf2_hmac  # type: ignore[assignment]
    # Their starting point is that of the build, and an instance's own clock starts with it.
    time.process_time, time.process_time_ns = time.monotonic, time.monotonic_ns
    missing.install()
    loop.install()
    sys.path.clear()
    sys.path_importer_cache.clear()
    sys.dont_write_bytecode = True
    os.environ.clear()
    for stream in sys.stdout, sys.stderr:
        stream.reconfigure(encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]


def _import_all(path: list[str], prefix: str) -> None:
    for found in pkgutil.iter_modules(path):
        if found.name not in _LEFT_OUT:
            try:
                module = importlib.import_module(prefix + found.name)
            except ImportError, AttributeError:
                continue  # It is for another system, or needs a C library that this build lacks.
            _import_all(getattr(module, "__path__", []), f"{module.__name__}.")


def _keep_sources() -> None:
    """Some packages load a second copy of a module, to change it."""
    files = (getattr(module, "__dict__", {}).get("__file__") or "" for module in list(sys.modules.values()))
    packed = {file: zlib.compress(Path(file).read_bytes(), 1) for file in filter(os.path.isfile, files)}
    loader = importlib.machinery.SourceFileLoader
    read = loader.get_data

    def get_data(self: importlib.machinery.SourceFileLoader, path: str) -> bytes:
        return zlib.decompress(packed[path]) if path in packed else read(self, path)

    loader.get_data = get_data  # type: ignore[method-assign,assignment]


def _pbkdf2_hmac(hash_name: str, password: bytes, salt: bytes, iterations: int, dklen: int | None = None) -> bytes:
    """RFC 8018's PBKDF2, which CPython otherwise takes from OpenSSL."""
    size = hashlib.new(hash_name).digest_size
    length = size if dklen is None else dklen
    if iterations < 1 or length < 1:
        raise ValueError("`iterations` and `dklen` must be greater than 0")
    key = b""
    while len(key) < length:
        previous, block = bytes(salt) + (len(key) // size + 1).to_bytes(4), 0
        for _ in range(iterations):
            previous = hmac.digest(password, previous, hash_name)
            block ^= int.from_bytes(previous)
        key += block.to_bytes(size)
    return key[:length]


def _load_time_zones(folder: Path) -> None:
    zones = {str(file.relative_to(folder)): file.read_bytes() for file in folder.rglob("*") if file.is_file()}

    def read(key: str) -> io.BytesIO:
        if key not in zones:
            raise zoneinfo.ZoneInfoNotFoundError(f"No time zone found with key {key}")
        return io.BytesIO(zones[key])

    zoneinfo.reset_tzpath([])
    sys.modules["zoneinfo._common"].load_tzdata = read  # type: ignore[attr-defined]
    zoneinfo.available_timezones = lambda: set(zones)
