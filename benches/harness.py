"""A scratch home for the program under test, and timing."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from clients import Http, started

ROOT = Path(__file__).resolve().parent.parent
SKILLBOX = os.environ.get("SKILLBOX", str(ROOT / "target/release/skillbox"))
os.environ.update(SKILLBOX_CACHE=str(ROOT / "target/tmp/cache"), CARGO_TARGET_DIR=str(ROOT / "target/tmp/guests"))
_missed: list[str] = []


def run(*arguments: str | Path) -> str:
    done = subprocess.run([SKILLBOX, *arguments], check=False, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


@cache
def _built() -> list[str]:
    return [
        path for workspace in ["skills-examples", "tests/guests"] for path in run("build", ROOT / workspace).split()
    ]


def guest(name: str) -> str:
    return next(path for path in _built() if path.endswith(f"/{name}.wasm"))


@contextmanager
def home(*guests: str) -> Iterator[Path]:
    """A folder on the project's disk, with the home inside it."""
    with tempfile.TemporaryDirectory(dir=ROOT / "target") as scratch:
        os.environ["SKILLBOX_HOME"] = f"{scratch}/home"
        for name in guests:
            run("add", guest(name))
        yield Path(scratch)


@contextmanager
def serving(role: str = "invoke") -> Iterator[Http]:
    token = run("token", "create", "--agent", "default", "--role", role)
    with started(SKILLBOX, "serve", "--listen", "0") as server:
        assert server.stdout
        yield Http(int(server.stdout.readline().split(b":")[-1].split(b"/")[0]), token)


def timed(times: int, work: Callable[[], object]) -> list[float]:
    """Milliseconds, in order."""
    millis = []
    for _ in range(times):
        began = time.perf_counter()
        work()
        millis.append((time.perf_counter() - began) * 1e3)
    return sorted(millis)


def report(label: str, times: int, work: Callable[[], object]) -> float:
    millis = timed(times, work)
    print(f"{label:64}{statistics.median(millis):10.3f} ms, slowest {millis[-1]:.1f}", flush=True)
    return statistics.median(millis)


def has(text: object, part: str) -> None:
    assert part in str(text), text


def target(label: str, is_met: bool) -> None:
    print(f"{'ok  ' if is_met else 'MISS'} {label}", flush=True)
    _missed.extend([] if is_met else [label])


def finish() -> None:
    sys.exit(f"{len(_missed)} target(s) missed" if _missed else 0)
