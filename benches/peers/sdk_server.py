"""The word count on the official Python MCP SDK, with no sandbox: on stdio, or with a port over HTTP."""

import sys

from mcp.server.mcpserver import MCPServer  # type: ignore[import-not-found]

server = MCPServer("plain-python", log_level="ERROR")


async def word_count(text: str) -> str:
    """Count the words in a text."""
    return str(len(text.split()))


server.tool(structured_output=False)(word_count)
if sys.argv[1:]:
    server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[1]), stateless_http=True, json_response=True)
else:
    server.run()
