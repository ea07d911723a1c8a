"""Times the example skills through the interfaces that users call: MCP on stdio, and the CLI.

Usage: python3 benches/interfaces.py target/release/skillbox
"""

import json
import os
import shutil
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

ROOT = Path(__file__).resolve().parent.parent
Json = dict[str, Any]


class Client:
    """Just enough of an MCP client, with one request in flight."""

    def __init__(self, requests: IO[bytes], replies: IO[bytes]) -> None:
        self.requests, self.replies, self.last_id = requests, replies, 0
        hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "bench", "version": "1"}}
        self.request("initialize", hello)

    def send(self, method: str, params: Json) -> None:
        self.last_id += 1
        message = {"jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params}
        self.requests.write(json.dumps(message).encode() + b"\n")
        self.requests.flush()

    def request(self, method: str, params: Json) -> Json:
        self.send(method, params)
        result: Json = json.loads(self.replies.readline())["result"]
        return result

    def call(self, tool: str, arguments: Json, expected: str) -> None:
        result = self.request("tools/call", {"name": tool, "arguments": arguments})
        assert not result["isError"] and expected in result["content"][0]["text"], result

    def count_words(self, text: str, words: int) -> None:
        self.call("invoke_skill", {"name": "word_count", "input": {"text": text}}, str(words))


@contextmanager
def server(skillbox: str, over_socket: bool = False) -> Iterator[Client]:
    ours, theirs = socket.socketpair()
    stream = theirs.fileno() if over_socket else subprocess.PIPE
    with ours, theirs, subprocess.Popen([skillbox, "mcp"], stdin=stream, stdout=stream, stderr=subprocess.DEVNULL) as p:
        try:
            yield Client(p.stdin or ours.makefile("wb"), p.stdout or ours.makefile("rb"))
        finally:
            p.kill()


def report(label: str, times: int, work: Callable[[], object]) -> None:
    millis = []
    for _ in range(times):
        began = time.perf_counter()
        work()
        millis.append((time.perf_counter() - began) * 1e3)
    print(f"{label:52}{statistics.median(millis):10.3f}{max(millis):10.3f}", flush=True)


def time_mcp(skillbox: str, spinner: str) -> None:
    def first_result() -> None:
        with server(skillbox) as client:
            client.count_words("a b", 2)

    report("MCP: start to first result", 30, first_result)
    with server(skillbox, over_socket=True) as client:
        report("MCP: word_count, 8 words, over a socket", 3000, lambda: client.count_words("word " * 8, 8))
    with server(skillbox) as client:
        report("MCP: word_count, 8 words", 3000, lambda: client.count_words("word " * 8, 8))
        report("MCP: word_count, 100 kB", 200, lambda: client.count_words("word " * 20_000, 20_000))
        report("MCP: word_count, 3 MB", 15, lambda: client.count_words("word " * 600_000, 600_000))
        report("MCP: notebook, writing durably", 90, lambda: client.call("notebook", {"add": "a"}, "#"))
        report("MCP: notebook, reading", 1000, lambda: client.call("notebook", {}, "90. a"))
        report("MCP: list_skills", 300, lambda: client.call("list_skills", {}, "word_count"))
        report("MCP: skill_status", 100, lambda: client.call("skill_status", {"name": "notebook"}, "statistics"))
        for _ in range(4):
            client.send("tools/call", {"name": spinner, "arguments": {"act": "spin_only"}})
        report("MCP: word_count, while four guests spin", 3000, lambda: client.count_words("word " * 8, 8))
        report("MCP: notebook, reading, while four guests spin", 100, lambda: client.call("notebook", {}, "90. a"))


def main(skillbox: str) -> None:
    def run(*arguments: str) -> str:
        return subprocess.run([skillbox, *arguments], check=True, capture_output=True, text=True).stdout

    with tempfile.TemporaryDirectory(dir=ROOT / "target") as scratch:
        os.environ.update(SKILLBOX_HOME=f"{scratch}/home", SKILLBOX_CACHE=f"{scratch}/cache")
        word_count = run("build", str(ROOT / "skills-examples/word_count")).strip()
        others = [
            run("build", str(ROOT / path)).strip() for path in ["skills-examples/notebook", "tests/guests/unruly"]
        ]

        def add_uncompiled() -> None:
            shutil.rmtree(f"{scratch}/cache")
            run("add", word_count)

        print(f"{'milliseconds':52}{'median':>10}{'slowest':>10}")
        report("CLI: add word_count, compiling it", 5, add_uncompiled)
        run("add", *others)
        report("CLI: run word_count", 50, lambda: run("run", "word_count", "--input", '{"text": "a b"}'))
        report("CLI: list", 50, lambda: run("list"))
        report("CLI: config, changing a setting", 50, lambda: run("config", "notebook", f"title={time.time()}"))
        time_mcp(skillbox, spinner="unruly")
        report("CLI: status", 20, lambda: run("status", "word_count"))
        report("CLI: audit", 20, lambda: run("audit"))


if __name__ == "__main__":
    main(sys.argv[1])
