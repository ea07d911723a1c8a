"""Types for editors and type checkers. The module itself exists only inside the sandbox."""

from collections.abc import Mapping
from typing import Any

class HostError(Exception):
    """A call that the host refused or could not make.

    Where one fits, it is also a PermissionError, ValueError, ConnectionError or TimeoutError.
    """

    code: str
    message: str
    hint: str

class Context:
    async def run_on_host(self, alias: str, command: str | None = None, *, cmd: str | None = None) -> str:
        """A shell command's output, after "Command failed (exit N):" if it failed. Needs `shell:HOST`."""

    async def read_file(self, host: str, path: str, lines: int = 200, start_line: int = 1, raw: bool = False) -> str:
        """Numbered lines of a text file. Needs `files:HOST:DIR`."""

    async def execute_tool(
        self,
        tool_name: str | None = None,
        tool_input: Mapping[str, Any] | None = None,
        *,
        name: str | None = None,
        input: Mapping[str, Any] | None = None,
    ) -> str:
        """Calls one of the safe tools, such as `http_probe` or `fetch_url`."""

    async def invoke_skill(self, name: str, input: Mapping[str, Any] | None = None) -> str:
        """Runs one of the skills listed in `requires_skills`, and returns its output. Raises if that fails."""

    async def http_get(
        self, url: str, params: Any = None, timeout: float | None = 15, headers: Mapping[str, str] | None = None
    ) -> Any:
        """Parsed JSON, text or bytes, whatever the status. A refusal is a string. Needs `http:HOST`."""

    async def http_post(
        self,
        url: str,
        json: Any = None,
        data: Any = None,
        timeout: float | None = 15,
        headers: Mapping[str, str] | None = None,
    ) -> Any:
        """As `http_get`. `data` is text, bytes, or a dict to send as a form."""

    async def post_message(self, text: str) -> None:
        """Sends the caller a message, after the output."""

    async def post_file(self, data: bytes, filename: str, caption: str = "") -> None:
        """Sends the caller a file, after the output."""

    def remember(self, key: str, value: Any) -> None:
        """Keeps any JSON value for this skill and agent."""

    def recall(self, key: str) -> Any:
        """What was remembered, or None."""

    def forget(self, key: str) -> bool:
        """Deletes a key, and says whether it was there."""

    async def search_knowledge(self, query: str, limit: int = 5) -> list[dict[str, Any]]:
        """Chunks with `content`, `source` and `score`. Needs `knowledge:read`."""

    async def ingest_document(self, content: str, source: str) -> int:
        """Adds a document, and returns its number of chunks. Needs `knowledge:write`."""

    async def search_history(self, query: str, limit: int = 10) -> list[dict[str, Any]]:
        """Messages with `type`, `content`, `timestamp` and `channel_id`. Needs `history`."""

    async def schedule_task(self, description: str, action: str, channel_id: str, **kwargs: Any) -> dict[str, Any]:
        """Give `cron` or `run_at`, and the action's own fields. Needs `schedule`, as do the next three."""

    def list_schedules(self) -> list[dict[str, Any]]: ...
    async def update_schedule(
        self, schedule_id: str | None = None, *, id: str | None = None, **kwargs: Any
    ) -> dict[str, Any] | None: ...
    async def delete_schedule(self, schedule_id: str | None = None, *, id: str | None = None) -> bool: ...
    def get_hosts(self) -> list[str]:
        """The aliases of the hosts that this skill may use."""

    def get_services(self) -> dict[str, Any]:
        """Always empty."""

    def get_config(self, key: str, default: Any = None) -> Any:
        """A setting that an admin made, or else its default in `config_schema`, or else `default`."""

    def get_all_config(self) -> dict[str, Any]: ...
    def log(self, msg: object) -> None:
        """Adds a line to the log, as `print` does. The calling model never sees it."""
