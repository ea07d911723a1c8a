"""Times each feature through each interface that users call, on a small input and a large one."""

import json
import os
import shutil
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from clients import Json, stdio
from harness import ROOT, SKILLBOX, guest, has, home, report, run, serving

Invoke = Callable[[str, Json], object]


def time_calls(interface: str, invoke: Invoke, times: int) -> None:
    def row(label: str, share: int, skill: str, arguments: Json, expected: str) -> None:
        report(f"{interface}: {label}", max(5, times // share), lambda: has(invoke(skill, arguments), expected))

    for skill in ["word_count", "py_word_count"]:
        for label, share, count in [("8 words", 1, 8), ("100 kB", 10, 20_000), ("3 MB", 200, 600_000)]:
            row(f"{skill}, {label}", share, skill, {"text": "word " * count}, str(count))
    row("a write to memory", 20, "relay", {"strict": True, "steps": [["count"]]}, "[")
    row("a skill that calls another", 2, "caller", {"calls": [["word_count", {"text": "a b"}]]}, "2")
    row("an instruction skill", 2, "incident-review", {}, "body")


def time_interfaces(scratch: Path) -> None:
    def at_the_command_line(skill: str, arguments: Json) -> str:
        (scratch / "input.json").write_text(json.dumps(arguments))
        return run("run", skill, "--input", f"@{scratch}/input.json")

    with stdio(SKILLBOX, "mcp") as client:
        time_calls("MCP stdio", lambda name, given: client.call("invoke_skill", {"name": name, "input": given}), 2000)
    with serving("admin") as server:
        time_calls("MCP HTTP", lambda name, given: server.call("invoke_skill", {"name": name, "input": given}), 2000)
        time_calls(
            "REST", lambda name, given: server.rest("POST", f"skills/{name}/invoke", {"input": given})["output"], 2000
        )
        for path in [
            "skills",
            "skills?query=count",
            "prompt",
            "skills/word_count",
            "resource?uri=skill://incident-review/SKILL.md",
        ]:
            report(f"REST: GET {path}", 200, partial(server.rest, "GET", path))
        message = {"messages": [{"role": "user", "content": "Hello"}]}
        report("REST: adding history", 50, partial(server.rest, "POST", "history", message))
        report("CLI with --server: list", 30, partial(remotely, server.port, server.token, "list"))
    time_calls("CLI", at_the_command_line, 30)
    for command in ["list", "status word_count", "audit", "prompt"]:
        report(f"CLI: {command}", 30, partial(run, *command.split()))
    report("CLI: config, changing a setting", 30, lambda: run("config", "notebook", f"title={time.time()}"))


def remotely(port: int, token: str, command: str) -> str:
    os.environ["SKILLBOX_TOKEN"] = token
    return run("--server", f"http://127.0.0.1:{port}", command)


def time_replay() -> None:
    with stdio(SKILLBOX, "mcp") as client:
        for runs in [100, 1000]:
            run("record", "word_count", "--runs", str(runs))
            report(
                f"MCP stdio: word_count, its last {runs} runs recorded",
                runs,
                lambda: client.call("word_count", {"text": "a"}),
            )
            report(f"CLI: replay of {runs} runs", 3, lambda: has(run("replay", "word_count"), "same"))


def time_collections() -> None:
    for count in [100, 1000]:
        with home() as scratch:
            for number in range(count):
                (scratch / f"s{number}").mkdir()
                (scratch / f"s{number}/SKILL.md").write_text(
                    f"---\ndescription: Skill {number}\n---\n" + "Text. " * 1000
                )
            listed = scratch / "skills.toml"
            listed.write_text("".join(f'[skills.s{number}]\nsource = "s{number}"\n' for number in range(count)))
            report(f"CLI: sync of {count} skills (one run)", 1, partial(run, "sync", listed))
            report(f"CLI: sync of {count}, unchanged", 3, partial(run, "sync", listed))
            report(f"CLI: outdated of {count}", 3, partial(run, "outdated"))
            report(f"CLI: backup of {count} (one run)", 1, partial(run, "backup", scratch / "backup.zip"))
            shutil.rmtree(scratch / "home")
            report(f"CLI: restore of {count} (one run)", 1, partial(run, "restore", scratch / "backup.zip"))


def time_compiling(scratch: Path) -> None:
    def add_uncompiled() -> None:
        shutil.rmtree(scratch / "cache", ignore_errors=True)
        run("add", guest("word_count"))

    os.environ["SKILLBOX_CACHE"] = str(scratch / "cache")
    report("CLI: add word_count, compiling it", 5, add_uncompiled)


if __name__ == "__main__":
    time_collections()
    with home("word_count", "notebook", "relay", "caller") as folder:
        run("add", ROOT / "benches/peers/py_word_count.py", ROOT / "skills-examples/instructions/incident-review")
        time_interfaces(folder)
        time_replay()
        time_compiling(folder)
