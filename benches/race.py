"""Times one job, counting words, through skillbox and its peers. Every answer is checked. Run `peers/setup` first."""

import os
import random
import socket
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from clients import Http, Json, Stdio, megabytes, started, stdio, text_of
from harness import ROOT, SKILLBOX, finish, has, home, run, serving, target, timed

PEERS = Path(os.environ.get("PEERS", ROOT / "target/peers"))
SDK = [str(PEERS / "py/bin/python"), str(ROOT / "benches/peers/sdk_server.py")]
ROUNDS = 5
COLUMNS = ["start ms", "p50 us", "p99 us", "100kB us", "calls/s", "peak MB"]
# Ours, the peer, the column, and how many times better ours must be.
TARGETS = [
    ("component", "hyper-mcp", "p50 us", 2),
    ("component", "hyper-mcp", "100kB us", 1.5),
    ("component", "hyper-mcp", "calls/s", 2),
    ("component", "hyper-mcp", "start ms", 1),
    ("Python skill", "eryx", "p50 us", 2),
    ("Python skill", "Python SDK", "p50 us", 2),
    ("Python skill", "Python SDK", "calls/s", 1),
    ("Python skill", "Python SDK", "start ms", 10),
]


@dataclass
class Runner:
    command: list[str]
    tool: str
    arguments: Callable[[str], Json] = lambda text: {"text": text}
    in_flight: int = 16


def ours(name: str) -> Runner:
    return Runner([SKILLBOX, "mcp"], "invoke_skill", lambda text: {"name": name, "input": {"text": text}})


HYPER_MCP = [str(PEERS / "bin/hyper-mcp"), "--config-file", str(PEERS / "hyper-mcp.json")]
RUNNERS = {
    "hyper-mcp": Runner(HYPER_MCP, "race-word_count"),
    # By default it logs each request in full.
    "the same, quiet": Runner(["env", "RUST_LOG=error", *HYPER_MCP], "race-word_count"),
    # eryx 0.11 stops answering when calls overlap.
    "eryx": Runner(
        [SDK[0], "-m", "eryx", "serve"], "run_python", lambda text: {"code": f"print(len({text!r}.split()))"}, 1
    ),
    "Python SDK": Runner(SDK, "word_count"),
    "component": ours("word_count"),
    "Python skill": ours("py_word_count"),
}


def words(count: int) -> str:
    return " ".join(f"w{random.randrange(1000):03}" for _ in range(count))


def latencies(client: Stdio, runner: Runner, size: int, calls: int) -> list[float]:
    micros = []
    for _ in range(calls):
        count = size + random.randrange(8)
        arguments = runner.arguments(words(count))
        began = time.perf_counter()
        answer = client.call(runner.tool, arguments)
        micros.append((time.perf_counter() - began) * 1e6)
        assert answer == str(count), answer
    return sorted(micros)


def measure(runner: Runner) -> list[float]:
    began = time.perf_counter()
    with stdio(*runner.command) as client:
        latencies(client, runner, size=8, calls=1)
        start = (time.perf_counter() - began) * 1e3
        small, large = latencies(client, runner, size=8, calls=500), latencies(client, runner, size=20_000, calls=15)
        began = time.perf_counter()
        answers = client.call_many(runner.tool, runner.arguments(words(8)), 1000, runner.in_flight)
        rate = len(answers) / (time.perf_counter() - began)
        assert set(answers) == {"8"}
        return [start, small[250], small[495], large[7], rate, megabytes(client.process, "VmHWM")]


def race_on_stdio() -> None:
    rounds = [[measure(runner) for runner in RUNNERS.values()] for _ in range(ROUNDS)]
    table = {
        name: dict(zip(COLUMNS, map(statistics.median, zip(*rows, strict=True)), strict=True))
        for name, rows in zip(RUNNERS, zip(*rounds, strict=True), strict=True)
    }
    print(f"{'':16}" + "".join(f"{column:>10}" for column in COLUMNS))
    for name, row in table.items():
        print(f"{name:16}" + "".join(f"{figure:10.0f}" for figure in row.values()))
    for name, peer, column, times in TARGETS:
        lead = (table[peer][column] / table[name][column]) ** (-1 if column == "calls/s" else 1)
        target(f"{name} against {peer}, {column}: {lead:.2f}x (target {times}x)", lead >= times)


def rate(server: Http, tool: str) -> float:
    """With 64 connections. They are eight agents', since one alone would reach its limit of requests a second."""
    agents = [Http(server.port, run("token", "create", "--agent", f"a{number}")) for number in range(8)]
    requests = [agent.prepare_call(tool, {"text": words(8)}) for agent in agents] * 8
    rates = [server.rate(requests, 2, lambda answer: text_of(answer["result"]) == "8") for _ in range(3)]
    return statistics.median(rates)


def race_on_http() -> None:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with started(*SDK, str(port)) as sdk:
        while socket.socket().connect_ex(("127.0.0.1", port)):
            assert sdk.poll() is None
            time.sleep(0.1)
        theirs = rate(Http(port), "word_count")
    with serving() as server:
        own, python = rate(server, "word_count"), rate(server, "py_word_count")
        print(f"calls/s over HTTP, 64 connections: component {own:.0f}, Python skill {python:.0f}, SDK {theirs:.0f}")
        target(f"serve against the Python SDK: {own / theirs:.1f}x (target 3x)", own >= 3 * theirs)
        server.call("unruly", {"act": "echo"})
        spinners = [server.connect() for _ in range(4)]
        for spinner in spinners:
            spinner.sendall(server.prepare_call("unruly", {"act": "spin_only"}))
        time.sleep(0.2)
        p99 = timed(2000, lambda: has(server.call("word_count", {"text": "a b"}), "2"))[1980]
        target(f"a quick call's p99 while four guests spin: {p99:.1f} ms (target 20)", p99 < 20)


if __name__ == "__main__":
    with home("word_count", "unruly"):
        run("add", ROOT / "benches/peers/py_word_count.py")
        race_on_stdio()
        race_on_http()
    finish()
