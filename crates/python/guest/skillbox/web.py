"""Leads `http.client` (so `urllib.request`), `urllib3` (so `requests`) and `httpx` through the host's HTTP call.

These libraries follow redirects and keep cookies themselves, so the host makes one hop at a time for them.
"""

import email.message
import http
import io
import sys
from collections.abc import Callable, Iterable
from types import ModuleType
from typing import Any

from skillbox import host, tls
from skillbox.errors import HostError, TimedOut


def request(method: str, url: str, headers: Iterable[tuple[str, str]], timeout: object) -> dict[str, Any]:
    milliseconds = min(int(timeout * 1000), 2**32 - 1) if isinstance(timeout, int | float) else None
    return {"method": method, "url": url, "headers": list(headers), "timeout_ms": milliseconds}


def head(response: dict[str, Any]) -> email.message.Message:
    """The headers, as they would be for the body as it is: decompressed and whole."""
    headers = email.message.Message()
    for name, value in response["headers"]:
        if name != "transfer-encoding" and not (name == "content-length" and response["body"]):
            headers[name] = value
    if "content-length" not in headers:
        headers["content-length"] = str(len(response["body"]))
    return headers


def _one_hop(verifies: bool) -> dict[str, bool]:
    return {"keeps_redirect": True, "trusts_anyone": not verifies}


class _Wire:
    """What `http.client` takes for a socket. It collects a request, and makes it when the response is read."""

    def __init__(self, origin: str, timeout: object, verifies: bool) -> None:
        self.origin, self.timeout, self.verifies = origin, timeout, verifies
        self.sent = bytearray()

    def sendall(self, data: bytes) -> None:
        self.sent += data

    def settimeout(self, timeout: object) -> None:
        self.timeout = timeout

    def close(self) -> None:
        pass

    def makefile(self, *_: object) -> io.BufferedReader:
        sent, self.sent = io.BytesIO(self.sent), bytearray()
        method, target, _version = sent.readline().decode("latin-1").split()
        lines = (line.decode("latin-1").partition(":") for line in iter(lambda: sent.readline().rstrip(b"\r\n"), b""))
        headers = [(name.lower(), value.strip()) for name, _, value in lines]
        body = _unchunked(sent) if ("transfer-encoding", "chunked") in headers else sent.read()
        url = self.origin + target if target.startswith("/") else target
        response = host.call("http", request(method, url, headers, self.timeout) | _one_hop(self.verifies), body)

        status = response["status"]
        reason = http.HTTPStatus(status).phrase if status in http.HTTPStatus else ""
        # With `close`, no library asks whether this is still connected. The host reuses the real connection.
        fields = [field for field in head(response).raw_items() if field[0] != "connection"] + [("connection", "close")]
        text = f"HTTP/1.1 {status} {reason}\r\n" + "".join(f"{name}: {value}\r\n" for name, value in fields) + "\r\n"
        return io.BufferedReader(io.BytesIO(text.encode() + response["body"]))


def _unchunked(sent: io.BytesIO) -> bytes:
    chunks = []
    while size := int(sent.readline().split(b";")[0], 16):
        chunks.append(sent.read(size))
        sent.readline()
    return b"".join(chunks)


def _connecting(scheme: str, verifies: Callable[[Any], bool]) -> Callable[[Any], None]:
    def connect(connection: Any) -> None:
        # Which proxy to use is the admin's choice, so one that the skill names is passed over.
        name, port = connection._tunnel_host or connection.host, connection._tunnel_port or connection.port
        name = f"[{name.strip('[]')}]" if ":" in name else name
        connection.is_verified = verifies(connection)
        connection.sock = _Wire(f"{scheme}://{name}:{port}", connection.timeout, connection.is_verified)

    return connect


def _adapt_http_client(client: Any) -> None:
    client.HTTPConnection.connect = _connecting("http", lambda _: True)
    client.HTTPSConnection.connect = _connecting("https", lambda connection: tls.checks(connection._context))


def _adapt_urllib3(module: Any) -> None:
    def verifies(connection: Any) -> bool:
        return connection.cert_reqs not in ("CERT_NONE", "NONE", tls.CERT_NONE)

    module.HTTPConnection.connect = _connecting("http", lambda _: True)
    module.HTTPSConnection.connect = _connecting("https", verifies)


def _adapt_httpx(httpx: Any) -> None:
    def start(transport: Any, verify: Any = True, *_: object, **__: object) -> None:
        transport._verifies = verify is not False and tls.checks(verify)

    def asking(transport: Any, asked: Any) -> dict[str, Any]:
        timeout = asked.extensions.get("timeout", {}).get("read")
        return request(asked.method, str(asked.url), asked.headers.multi_items(), timeout) | _one_hop(
            transport._verifies
        )

    def answering(response: dict[str, Any]) -> Any:
        headers = [(name.encode(), value.encode()) for name, value in head(response).raw_items()]
        return httpx.Response(response["status"], headers=headers, stream=httpx.ByteStream(response["body"]))

    def translated(error: HostError) -> Any:
        return (httpx.ReadTimeout if isinstance(error, TimedOut) else httpx.ConnectError)(error.message)

    def send(transport: Any, asked: Any) -> Any:
        try:
            return answering(host.call("http", asking(transport, asked), asked.read()))
        except HostError as error:
            raise translated(error) from error

    async def send_async(transport: Any, asked: Any) -> Any:
        try:
            return answering(await host.call_async("http", asking(transport, asked), await asked.aread()))
        except HostError as error:
            raise translated(error) from error

    for transport, base in (
        (httpx.HTTPTransport, httpx.BaseTransport),
        (httpx.AsyncHTTPTransport, httpx.AsyncBaseTransport),
    ):
        transport.__init__ = start
        # The base classes' own do nothing, which is right where there is no pool of connections.
        for name in {"close", "__enter__", "__exit__", "aclose", "__aenter__", "__aexit__"} & vars(base).keys():
            setattr(transport, name, getattr(base, name))
    httpx.HTTPTransport.handle_request = send
    httpx.AsyncHTTPTransport.handle_async_request = send_async


# What to do to each of these modules once it has been imported.
ADAPTERS: dict[str, Callable[[ModuleType], None]] = {"urllib3.connection": _adapt_urllib3, "httpx": _adapt_httpx}


def install() -> None:
    """Must come before anything imports `http.client`, which has no HTTPS without `ssl`."""
    sys.modules["ssl"] = tls
    import http.client

    _adapt_http_client(http.client)
