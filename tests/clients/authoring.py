"""Writes and keeps a skill through the official Python client, and prints each result's blocks as JSON."""

import asyncio
import json
import os
import sys

from mcp import Client, StdioServerParameters
from mcp.types import ElicitResult


def source(body):
    definition = {"name": "mine", "description": "A test", "input_schema": {"type": "object"}}
    return f"SKILL_DEFINITION = {definition}\nasync def execute(inp, context):\n    {body}\n"


async def main(skillbox, mode):
    seen, answers = [], []

    async def on_question(context, params):
        seen.append([params.message, params.requested_schema["properties"]["allow"]["enum"]])
        return answers.pop()

    async def call(tool, **arguments):
        result = await client.call_tool(tool, {"name": "mine", **arguments})
        seen.append([getattr(block, "text", block.type) for block in result.content])

    server = StdioServerParameters(command=skillbox, args=["mcp"], env=dict(os.environ))
    async with Client(server, mode=mode, elicitation_callback=on_question) as client:
        await call("create_skill", code=source("return 1"))
        await call("invoke_skill")
        await call("edit_skill", code=source("return 2"))
        await call("invoke_skill")
        await call("disable_skill")
        await call("invoke_skill")
        await call("enable_skill")
        await call("export_skill")

        # Each is refused before any connection, and not called again once it is allowed.
        counting = (
            "context.remember('runs', (context.recall('runs') or 0) + 1); return await context.http_get(inp['url'])"
        )
        await call("edit_skill", code=source(counting))
        for host, answer in [
            ("a.example", ElicitResult(action="decline")),
            ("a.example", ElicitResult(action="accept", content={})),
            ("a.example", ElicitResult(action="accept", content={"allow": "this origin"})),
            ("b.example", ElicitResult(action="accept", content={"allow": "no"})),
            ("b.example", None),
            ("127.0.0.1", None),
            ("c.example", ElicitResult(action="accept", content={"allow": "any public origin"})),
        ]:
            answers[:] = [answer]
            await call("invoke_skill", input={"url": f"https://{host}/"})
        await call("edit_skill", code=source("return context.recall('runs')"))
        await call("invoke_skill")
        await call("delete_skill")
        await call("invoke_skill")
    print(json.dumps(seen))


asyncio.run(asyncio.wait_for(main(*sys.argv[1:]), timeout=90))
