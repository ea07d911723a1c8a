"""How skillbox grows with its skills, its audit log and its waiting calls, and what it takes while idle."""

import itertools
import json
import os
import random
import resource
import socket
import statistics
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from clients import Stdio, megabytes, stdio, text_of
from harness import SKILLBOX, finish, has, home, report, run, serving, target, timed

WORDS = [
    f"{a}{b}{c}"
    for a, b, c in itertools.product(
        ["ka", "lo", "mi", "nur", "pe", "ras", "tu", "vo"], *[[x + y for x in "bdfgklmn" for y in "aeiou"]] * 2
    )
]
ZIPF = list(itertools.accumulate(1 / rank for rank in range(1, len(WORDS) + 1)))
COUNT = {"name": "word_count", "input": {"text": "one two"}}


def words(count: int) -> str:
    return " ".join(random.choices(WORDS, cum_weights=ZIPF, k=count))


def add_skills(scratch: Path, count: int) -> None:
    for number in range(count):
        folder = scratch / f"skills/s{number}"
        folder.mkdir(parents=True)
        (folder / "SKILL.md").write_text(f"---\ndescription: {words(30)}\n---\n{words(200)}")
    report(f"{count} skills: CLI add (one run)", 1, lambda: run("add", scratch / "skills"))


def search(client: Stdio) -> None:
    has(client.call("list_skills", {"query": words(4) + " count"}), "description")


def first_result() -> None:
    with stdio(SKILLBOX, "mcp") as client:
        has(client.call("invoke_skill", COUNT), "2")


def first_search() -> float:
    with stdio(SKILLBOX, "mcp") as client:
        return timed(1, partial(search, client))[0]


def time_skills() -> None:
    with ExitStack() as stack:
        clients = []
        for count in [10, 10_000]:
            add_skills(stack.enter_context(home("word_count")), count - 1)
            start = report(f"{count} skills: start to first result", 21, first_result)
            clients.append(stack.enter_context(stdio(SKILLBOX, "mcp")))
        target(f"10,000 skills, start to first result: {start:.0f} ms (target 50)", start < 50)
        calls = [partial(client.call, "invoke_skill", COUNT) for client in clients]
        rounds = [[timed(200, call)[100] for call in calls] for _ in range(30)]
        few, many = map(statistics.median, zip(*rounds, strict=True))
        target(f"invoking: {few:.3f} ms among 10, {many:.3f} among 10,000 (target +10%)", many < 1.1 * few)

        large = clients[1]
        report("an agent's first search ever, which builds its index", 1, partial(search, large))
        warm, cold = timed(101, partial(search, large))[50], statistics.median(first_search() for _ in range(11))
        target(f"a search: {warm:.1f} ms, and a process's first {cold:.1f} (target 10)", max(warm, cold) < 10)
        run("set", "s1", "use_when=never")
        report("the first search after an edit", 1, partial(search, large))
        report("a misspelt name", 11, lambda: has(large.request("tools/call", {"name": "s1x"}), "Did you mean"))
        for method in ["tools/list", "prompts/list", "resources/list", "skills/list"]:
            report(f"{method}, the first time", 1, partial(large.request, method, {}))
        for command in ["prompt", "requests", "status s1", "list"]:
            report(f"CLI {command}", 5, partial(run, *command.split()))


def time_audit() -> None:
    with home("word_count", "notebook"):
        run("run", "notebook", "--agent", "early")
        with stdio(SKILLBOX, "mcp") as client:
            report("a million calls", 1, lambda: client.call_many("invoke_skill", COUNT, 1_000_000, 64))
        for command in [
            "status word_count",
            "status notebook",
            "audit notebook",
            "audit --agent early",
            "audit --failed",
        ]:
            slowest = timed(5, partial(run, *command.split()))[-1]
            target(f"a million records, `{command}`: {slowest:.0f} ms at the slowest (target 100)", slowest < 100)
        assert json.loads(run("status", "word_count", "--json"))["statistics"]["total_executions"] == 1_000_000
        with serving("admin") as server:
            since = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() - 3600))
            report("the console's charts of them", 5, lambda: server.rest("GET", f"activity?since={since}"))


def time_waiting(calls: int = 1000) -> None:
    with home("relay"), socket.create_server(("127.0.0.1", 0), backlog=calls) as slow:
        port = slow.getsockname()[1]
        run("grant", "relay", f"intranet:127.0.0.1:{port}")
        with stdio(SKILLBOX, "mcp") as client:
            client.call("relay", {"steps": []})
            before, get = megabytes(client.process), {"steps": [["http", "GET", f"http://127.0.0.1:{port}/"]]}
            for _ in range(calls):
                client.send("tools/call", {"name": "relay", "arguments": get})
            slow.settimeout(20)
            waiting = [slow.accept()[0] for _ in range(calls)]
            for connection in waiting:
                connection.recv(4096)
            each = (megabytes(client.process) - before) / calls
            for connection in waiting:
                connection.sendall(b"HTTP/1.1 200 OK\r\ncontent-length: 4\r\n\r\nlate")
            for _ in waiting:
                has(text_of(client.reply()), "late")
        target(f"{calls} calls waiting at once: {each:.2f} MB each (target 1)", each < 1)


def time_idling(seconds: int = 20) -> None:
    with home("word_count"), stdio(SKILLBOX, "mcp") as client:
        client.request("tools/list", {})
        client.call("invoke_skill", COUNT)

        def busy_ns() -> int:
            return sum(
                int(file.read_text().split()[0])
                for file in Path(f"/proc/{client.process.pid}/task").glob("*/schedstat")
            )

        # By then its spare threads have ended, which would take their time with them.
        time.sleep(12)
        before = busy_ns()
        time.sleep(seconds)
        share, resident = (busy_ns() - before) / seconds / 1e7, megabytes(client.process)
        target(
            f"idle after a call: {resident:.1f} MB (target 25), {share:.3f}% of a core (target 0.1)",
            resident < 25 and share < 0.1,
        )


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_NOFILE, (4096, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
    for part in [time_skills, time_audit, time_waiting, time_idling]:
        if os.environ.get("ONLY", "") in part.__name__:
            part()
    finish()
