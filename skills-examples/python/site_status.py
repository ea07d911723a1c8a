import asyncio
import re
from typing import Any

from skillbox import Context

SKILL_DEFINITION = {
    "name": "site_status",
    "description": "Checks several URLs at once, and says which are down and which have changed state.",
    "input_schema": {
        "type": "object",
        "properties": {"urls": {"type": "array", "items": {"type": "string"}, "minItems": 1, "maxItems": 20}},
        "required": ["urls"],
    },
    "config_schema": {
        "type": "object",
        "properties": {"timeout_seconds": {"type": "integer", "default": 10, "minimum": 1, "maximum": 60}},
    },
}


async def check(url: str, context: Context) -> str:
    report = await context.execute_tool("http_probe", {"url": url, "timeout": context.get_config("timeout_seconds")})
    if report.startswith("Access denied:"):
        return f"{url}: not checked. {report}"
    # The page's own text comes first, so the last such line is the probe's.
    statuses = re.findall(r"^status_code: (\d+)$", report, re.MULTILINE)
    status = int(statuses[-1]) if statuses else 0
    state = "up" if 200 <= status < 400 else "down"
    before = context.recall(url)
    context.remember(url, state)
    change = f", was {before}" if before not in (None, state) else ""
    return f"{url}: {state} ({status or 'no answer'}){change}"


async def execute(inp: dict[str, Any], context: Context) -> str:
    return "\n".join(await asyncio.gather(*(check(url, context) for url in inp["urls"])))
