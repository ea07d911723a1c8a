"""Minimal clients, with little overhead of their own and the same for every server."""

import json
import selectors
import socket
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

Json = dict[str, Any]


def text_of(result: Json) -> str:
    assert not result.get("isError"), result
    return str(result["content"][0]["text"]).strip()


def megabytes(process: subprocess.Popen[bytes], field: str = "VmRSS") -> float:
    return int(Path(f"/proc/{process.pid}/status").read_text().split(f"{field}:")[1].split()[0]) / 1024


class Stdio:
    """MCP on a child's stdin and stdout."""

    def __init__(self, process: subprocess.Popen[bytes]) -> None:
        assert process.stdin and process.stdout
        self.process, self.requests, self.replies, self.last_id = process, process.stdin, process.stdout, 0
        hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "bench", "version": "1"}}
        self.request("initialize", hello)
        self._write({"method": "notifications/initialized"})

    def request(self, method: str, params: Json) -> Json:
        self.send(method, params)
        return self.reply()

    def call(self, tool: str, arguments: Json) -> str:
        return text_of(self.request("tools/call", {"name": tool, "arguments": arguments}))

    def call_many(self, tool: str, arguments: Json, count: int, in_flight: int) -> list[str]:
        room = threading.Semaphore(in_flight)

        def send_all() -> None:
            for _ in range(count):
                room.acquire()
                self.send("tools/call", {"name": tool, "arguments": arguments})

        threading.Thread(target=send_all, daemon=True).start()
        results = []
        for _ in range(count):
            results.append(self.reply())
            room.release()
        return [text_of(result) for result in results]

    def send(self, method: str, params: Json) -> None:
        self.last_id += 1
        self._write({"id": self.last_id, "method": method, "params": params})

    def reply(self) -> Json:
        for line in self.replies:
            message = json.loads(line)
            assert "error" not in message, message
            if "result" in message:
                result: Json = message["result"]
                return result
        raise EOFError(f"{self.process.args!r} stopped answering")

    def _write(self, message: Json) -> None:
        self.requests.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
        self.requests.flush()


@contextmanager
def started(*command: str) -> Iterator[subprocess.Popen[bytes]]:
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def stdio(*command: str) -> Iterator[Stdio]:
    with started(*command) as process:
        yield Stdio(process)


class Http:
    """Requests to a server on loopback. Each is prepared as bytes, so that it can be sent many times."""

    def __init__(self, port: int, token: str = "") -> None:
        self.port, self.token = port, token
        self.connection = self.connect()

    def connect(self) -> socket.socket:
        connection = socket.create_connection(("127.0.0.1", self.port))
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return connection

    def prepare(self, route: str, body: Json | None = None, headers: str = "") -> bytes:
        data = json.dumps(body) if body else ""
        head = f"{route} HTTP/1.1\r\nhost: 127.0.0.1:{self.port}\r\nauthorization: Bearer {self.token}\r\n{headers}"
        return f"{head}content-type: application/json\r\ncontent-length: {len(data)}\r\n\r\n{data}".encode()

    def prepare_call(self, tool: str, arguments: Json) -> bytes:
        prefix = "io.modelcontextprotocol/"
        meta = {f"{prefix}protocolVersion": "2026-07-28", f"{prefix}clientCapabilities": {}}
        params = {"name": tool, "arguments": arguments, "_meta": meta}
        headers = "accept: application/json, text/event-stream\r\nmcp-protocol-version: 2026-07-28\r\n"
        headers += f"mcp-method: tools/call\r\nmcp-name: {tool}\r\n"
        return self.prepare("POST /mcp", {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}, headers)

    def send(self, request: bytes) -> Any:
        self.connection.sendall(request)
        return receive(self.connection)

    def call(self, tool: str, arguments: Json) -> str:
        return text_of(self.send(self.prepare_call(tool, arguments))["result"])

    def rest(self, method: str, path: str, body: Json | None = None) -> Any:
        return self.send(self.prepare(f"{method} /api/v1/{path}", body))

    def rate(self, requests: list[bytes], seconds: float, is_right: Callable[[Any], bool]) -> float:
        """Answers a second, with each request always under way on a connection of its own."""
        ready, answers = selectors.DefaultSelector(), 0
        sockets = [self.connect() for _ in requests]
        began = time.perf_counter()
        for connection, request in zip(sockets, requests, strict=True):
            ready.register(connection, selectors.EVENT_READ, (connection, request))
            connection.sendall(request)
        while ready.get_map():
            for key, _ in ready.select():
                connection, request = key.data
                answer = receive(connection)
                assert is_right(answer), answer
                answers += 1
                if time.perf_counter() - began < seconds:
                    connection.sendall(request)
                else:
                    ready.unregister(connection)
                    connection.close()
        return answers / (time.perf_counter() - began)


def receive(connection: socket.socket) -> Any:
    data = b""
    while b"\r\n\r\n" not in data:
        data += connection.recv(1 << 16)
        assert data, "the server closed the connection"
    head, _, body = data.partition(b"\r\n\r\n")
    length = int(head.lower().split(b"content-length:")[1].split()[0])
    if len(body) < length:
        body += connection.makefile("rb").read(length - len(body))
    assert head.split()[1] == b"200", (head, body)
    return json.loads(body)
