"""Uses `skillbox mcp`, or a server, through the official Python client, and prints what it saw as JSON."""

import asyncio
import json
import os
import subprocess
import sys

from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import create_mcp_http_client, streamable_http_client


async def tool_names(client):
    return [tool.name for tool in (await client.list_tools()).tools]


async def main(skillbox, mode, url=None, token=None):
    announced = asyncio.Event()

    async def on_message(message):
        if getattr(message, "method", None) == "notifications/tools/list_changed":
            announced.set()

    def disable():
        subprocess.run([skillbox, "disable", "word_count"], check=True)

    server = StdioServerParameters(command=skillbox, args=["mcp"], env=dict(os.environ))
    if url:
        http = create_mcp_http_client(headers={"Authorization": f"Bearer {token}"})
        server = streamable_http_client(url, http_client=http)
    async with Client(server, mode=mode, message_handler=on_message) as client:
        seen = {"revision": client.protocol_version, "tools": await tool_names(client)}

        result = await client.call_tool("invoke_skill", {"name": "word_count", "input": {"text": "one two three"}})
        seen["through_invoke_skill"] = result.content[0].text
        seen["under_its_own_name"] = (await client.call_tool("word_count", {"text": "one two"})).content[0].text
        seen["bad_input_is_error"] = (await client.call_tool("invoke_skill", {"name": "word_count"})).is_error
        result = await client.call_tool("notebook", {"export": True})
        seen["blocks_with_a_file"] = [block.type for block in result.content]

        if mode == "legacy":
            disable()
            await announced.wait()
        else:
            async with client.listen(tools_list_changed=True) as changes:
                disable()
                await anext(changes)
        seen["tools_after_announcement"] = await tool_names(client)
    print(json.dumps(seen))


asyncio.run(asyncio.wait_for(main(*sys.argv[1:]), timeout=90))
