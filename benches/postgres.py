"""One node on PostgreSQL against one on redb, and the work that each kind of call gives the database."""

import os
import statistics
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from clients import Http, Json, text_of
from harness import ROOT, finish, home, report, run, serving, target

SECONDS = 2


class Hook(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self) -> None:
        self.wfile.write(b"HTTP/1.1 200 OK\r\ncontent-length: 0\r\n\r\n")


@contextmanager
def database() -> Iterator[None]:
    command = ["cargo", "run", "--quiet", "--locked", "--target-dir=target", "--package=skillbox-test-postgres"]
    with subprocess.Popen(command, cwd=ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:
        assert server.stdout
        os.environ["SKILLBOX_DATABASE_URL"], os.environ["SKILLBOX_DATABASE_KEY"] = server.stdout.readline().split()
        yield


def work_done() -> list[float]:
    """Microseconds of processor time, bytes of write-ahead log, and transactions that wrote."""
    time.sleep(0.3)
    query = "SELECT pg_current_wal_insert_lsn() - '0/0', pg_snapshot_xmax(pg_current_snapshot())"
    row = subprocess.check_output(["psql", "-XtAF ", os.environ["SKILLBOX_DATABASE_URL"], "-c", query], text=True)
    nanos = 0
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if (process / "comm").read_text() == "postgres\n":
                nanos += int((process / "schedstat").read_text().split()[0])
    return [nanos / 1e3, *map(float, row.split())]


class Node:
    """A server on a new home, and eight agents."""

    def __init__(self, stack: ExitStack, hook: str) -> None:
        stack.enter_context(home("word_count", "relay"))
        run("grant", "relay", f"intranet:{hook}")
        tokens = [run("token", "create", "--agent", f"a{number}") for number in range(8)]
        self.server = stack.enter_context(serving())
        self.agents = [Http(self.server.port, token) for token in tokens]
        self.calls = 0

    def rate(self, tool: str, arguments: Json, connections: int) -> float:
        def is_right(answer: Json) -> bool:
            self.calls += 1
            return "error" not in text_of(answer["result"])

        requests = [agent.prepare_call(tool, arguments) for agent in self.agents] * (connections // 8)
        return self.server.rate(requests, SECONDS, is_right)


def compare(label: str, nodes: list[Node], rounds: int, tool: str, arguments: Json, connections: int) -> float:
    ours, rates, work = nodes[1], [], [0.0] * 3
    for node in nodes:
        node.rate(tool, arguments, connections)
    ours.calls = 0
    for _ in range(rounds):
        on_redb, before = nodes[0].rate(tool, arguments, connections), work_done()
        rates.append((on_redb, ours.rate(tool, arguments, connections)))
        work = [total + now - then for total, now, then in zip(work, work_done(), before, strict=True)]
    (redb, postgres), (micros, logged, commits) = (
        map(statistics.median, zip(*rates, strict=True)),
        (one / ours.calls for one in work),
    )
    print(f"{label}: {redb:.0f} calls/s on redb, {postgres:.0f} on PostgreSQL")
    print(f"  each: {micros:.1f} us of the database's time, {logged:.0f} bytes of its log, {commits:.4f} commits")
    return float(postgres / redb)


def main() -> None:
    with ExitStack() as stack, ThreadingHTTPServer(("127.0.0.1", 0), Hook) as hook:
        threading.Thread(target=hook.serve_forever, daemon=True).start()
        address = f"127.0.0.1:{hook.server_port}"
        nodes = [Node(stack, address)]
        stack.enter_context(database())
        nodes.append(Node(stack, address))
        share = compare("writing nothing", nodes, 7, "word_count", {"text": "one two three"}, 64)
        target(f"PostgreSQL has {share:.0%} of redb's calls/s (target 80%)", share >= 0.8)
        compare("writing memory", nodes, 3, "relay", {"steps": [["count"]]}, 8)
        compare("an outside effect", nodes, 3, "relay", {"steps": [["http", "POST", f"http://{address}/"]]}, 8)
        for command in ["list", "status word_count"]:
            report(f"CLI: {command}", 11, partial(run, *command.split()))
        report("CLI: a machine's first audit search, of all those calls", 1, lambda: run("audit"))
        report("CLI: later ones", 11, lambda: run("audit"))


if __name__ == "__main__":
    main()
    finish()
