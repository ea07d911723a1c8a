"""The `context` that `execute` gets, with Odin's signatures and Odin's strings for refusals."""

import json as jsons
from collections.abc import Mapping
from typing import Any
from urllib.parse import urlencode, urlsplit

from skillbox import host, web
from skillbox.errors import HostError, spent_limit

_MAX_COMMAND_OUTPUT = 16_000
_BINARY_TYPES = ("image/", "video/", "audio/", "font/", "application/octet-stream", "application/pdf")


class Context:
    async def run_on_host(self, alias: str, command: str | None = None, *, cmd: str | None = None) -> str:
        try:
            ran = await host.call_async("run_on_host", {"alias": alias, "command": _either("command", command, cmd)})
        except HostError as error:
            if error.code in ("denied", "unavailable"):
                return f"Unknown or disallowed host: {alias} ({error})"
            return f"Error: {error}"
        output: str = ran["stdout"] + ran["stderr"]
        if len(output) > _MAX_COMMAND_OUTPUT:
            half = _MAX_COMMAND_OUTPUT // 2
            output = f"{output[:half]}\n\n... ({len(output) - 2 * half} characters omitted) ...\n\n{output[-half:]}"
        return f"Command failed (exit {ran['exit_code']}):\n{output}" if ran["exit_code"] else output

    async def read_file(self, host: str, path: str, lines: int = 200, start_line: int = 1, raw: bool = False) -> str:
        return await _text(
            "read_file", {"host": host, "path": path, "lines": lines, "start_line": start_line, "raw": raw}
        )

    async def execute_tool(
        self,
        tool_name: str | None = None,
        tool_input: Mapping[str, Any] | None = None,
        *,
        name: str | None = None,
        input: Mapping[str, Any] | None = None,
    ) -> str:
        arguments = jsons.dumps(tool_input or input or {})
        return await _text("execute_tool", {"name": _either("tool_name", tool_name, name), "input": arguments})

    async def invoke_skill(self, name: str, input: Mapping[str, Any] | None = None) -> str:
        arguments = jsons.dumps({} if input is None else input, allow_nan=False)
        return str(await host.call_async("invoke_skill", {"name": name, "input": arguments}))

    async def http_get(
        self, url: str, params: Any = None, timeout: float | None = 15, headers: Mapping[str, str] | None = None
    ) -> Any:
        if params:
            parts = urlsplit(url)
            if isinstance(params, Mapping):
                params = {key: value for key, value in params.items() if value is not None}
            added = params if isinstance(params, str) else urlencode(params, doseq=True)
            url = parts._replace(query=f"{parts.query}&{added}" if parts.query else added).geturl()
        return await _request("GET", url, {"accept": "application/json"}, headers, b"", timeout)

    async def http_post(
        self,
        url: str,
        json: Any = None,
        data: Any = None,
        timeout: float | None = 15,
        headers: Mapping[str, str] | None = None,
    ) -> Any:
        if json is not None and data is not None:
            # Odin's reference page puts `headers` third, where its code has `data`.
            if headers is not None or not isinstance(data, Mapping):
                raise ValueError("give http_post either `json` or `data`, not both")
            data, headers = None, data
        if json is not None:
            kind, body = "application/json", jsons.dumps(json).encode()
        elif isinstance(data, Mapping):
            kind, body = "application/x-www-form-urlencoded", urlencode(data, doseq=True).encode()
        elif isinstance(data, str):
            kind, body = "text/plain; charset=utf-8", data.encode()
        else:
            kind, body = "application/octet-stream", bytes(memoryview(data or b""))
        return await _request("POST", url, {"content-type": kind} if body else {}, headers, body, timeout)

    async def post_message(self, text: str) -> None:
        await _post({"message": str(text)}, b"")

    async def post_file(self, data: bytes, filename: str, caption: str = "") -> None:
        content = data.encode() if isinstance(data, str) else bytes(memoryview(data))
        await _post({"file": {"filename": filename, "caption": caption}}, content)

    def remember(self, key: str, value: Any) -> None:
        host.call("remember", {"key": str(key), "value": jsons.dumps(value, allow_nan=False, ensure_ascii=False)})

    def recall(self, key: str) -> Any:
        return _parsed(host.call("recall", {"key": str(key)}))

    def forget(self, key: str) -> bool:
        return bool(host.call("forget", {"key": str(key)}))

    async def search_knowledge(self, query: str, limit: int = 5) -> Any:
        return _parsed(await host.call_async("search_knowledge", {"query": query, "limit": limit}))

    async def ingest_document(self, content: str, source: str) -> int:
        return int(await host.call_async("ingest_document", {"content": content, "source": source}))

    async def search_history(self, query: str, limit: int = 10) -> Any:
        return _parsed(await host.call_async("search_history", {"query": query, "limit": limit}))

    async def schedule_task(self, description: str, action: str, channel_id: str, **kwargs: Any) -> Any:
        schedule = {"description": description, "action": action, "channel_id": str(channel_id)}
        return _parsed(await host.call_async("create_schedule", schedule | {"options": jsons.dumps(kwargs)}))

    def list_schedules(self) -> Any:
        return _parsed(host.call("list_schedules"))

    async def update_schedule(self, schedule_id: str | None = None, *, id: str | None = None, **kwargs: Any) -> Any:
        arguments = {"id": _either("schedule_id", schedule_id, id), "changes": jsons.dumps(kwargs)}
        return _parsed(await host.call_async("update_schedule", arguments))

    async def delete_schedule(self, schedule_id: str | None = None, *, id: str | None = None) -> bool:
        return bool(await host.call_async("delete_schedule", {"id": _either("schedule_id", schedule_id, id)}))

    def get_hosts(self) -> list[str]:
        return list(host.call("host_aliases"))

    def get_services(self) -> dict[str, Any]:
        """Odin keeps this for old skills, and it is always empty there too."""
        return {}

    def get_config(self, key: str, default: Any = None) -> Any:
        value = host.call("get_config", {"key": key})
        return default if value is None else jsons.loads(value)

    def get_all_config(self) -> Any:
        return _parsed(host.call("get_all_config"))

    def log(self, msg: object) -> None:
        print(msg)


def _either(name: str, value: str | None, under_other_name: str | None) -> str:
    if (value is None) == (under_other_name is None):
        raise TypeError(f"`{name}` must be given, and only once")
    return value or under_other_name or ""


def _parsed(text: str | None) -> Any:
    return None if text is None else jsons.loads(text)


def _refusal(error: HostError) -> str | None:
    if limit := spent_limit(error, "tool_calls"):
        return f"Tool call limit ({limit}) exceeded."
    if limit := spent_limit(error, "http_requests"):
        return f"HTTP request limit ({limit}) exceeded."
    return f"Access denied: {error}" if error.code == "denied" else None


async def _text(call: str, arguments: dict[str, Any]) -> str:
    try:
        return str(await host.call_async(call, arguments))
    except HostError as error:
        if error.code == "denied" and error.message.startswith("the tool "):
            return f"Tool '{arguments['name']}' is not allowed from skills. {error.hint}"
        return _refusal(error) or f"Error: {error}"


async def _post(post: dict[str, Any], data: bytes) -> None:
    try:
        await host.call_async("post", {"post": post}, data)
    except HostError as error:
        # The skill goes on, and the host tells the caller what was dropped.
        if error.code not in ("quota_exceeded", "denied"):
            raise


async def _request(
    method: str, url: str, usual: dict[str, str], headers: Mapping[str, str] | None, body: bytes, timeout: float | None
) -> Any:
    given = usual | {name.lower(): str(value) for name, value in (headers or {}).items()}
    try:
        response = await host.call_async("http", web.request(method, url, given.items(), timeout), body)
    except HostError as error:
        if error.message.startswith("the URL cannot be used"):
            return f"Access denied: {error}"
        if refusal := _refusal(error):
            return refusal
        raise
    return _content(web.head(response).get_params([("", "")]), response["body"])


def _content(content_type: list[tuple[str, str]], body: bytes) -> Any:
    kind, charset = content_type[0][0].lower(), dict(content_type).get("charset")
    if kind.startswith(_BINARY_TYPES):
        return body
    try:
        text = body.decode(charset or "utf-8", "replace" if charset or kind.startswith("text/") else "strict")
    except UnicodeDecodeError, LookupError:
        return body
    unmarked = text.removeprefix("\ufeff")
    if kind.endswith(("/json", "+json")) and text:
        return jsons.loads(unmarked)
    try:
        # A bare `1.10` is more likely a version than a number, so only objects and arrays are guessed at.
        return jsons.loads(unmarked) if unmarked.lstrip().startswith(("{", "[")) else text
    except ValueError:
        return text
