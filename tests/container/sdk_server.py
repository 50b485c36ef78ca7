"""An MCP server on the official SDK, on HTTP. It is given a listening descriptor."""

import json
import socket
import sys
from pathlib import Path

import uvicorn
from mcp.server.mcpserver import Context, MCPServer

server = MCPServer("sample")


@server.tool()
def add(a: int, b: int) -> int:
    return a + b


@server.tool()
def large() -> str:
    return "x" * 2_000_000


@server.tool()
def protocol(context: Context) -> str:
    return context.request_context.protocol_version


@server.tool()
async def grow(context: Context) -> str:
    server.add_tool(lambda: "new", name="grown")
    if context.request_context.protocol_version < "2026":
        await context.session.send_tool_list_changed()
    else:
        await context.notify_tools_changed()
    return "done"


@server.tool()
def write(path: str) -> str:
    with Path(path).open("a") as file:
        file.write("written\n")
    return "done"


app = server.streamable_http_app()
refused = []


async def front(scope, receive, send):
    """As some servers are: stateless only, or with another status for a lost session."""
    headers = dict(scope.get("headers", []))
    if scope["type"] == "http" and headers.get(b"authorization") != b"Bearer token":
        asked = json.loads((await receive())["body"] or "{}").get("method")
        refused.append(asked)
        return await refuse(send, 401, f"The token is wrong for {refused}".encode())
    stateless = headers.get(b"mcp-protocol-version", b"") > b"2026"
    if scope["type"] == "http" and sys.argv[2] == "stateless" and not stateless:
        return await refuse(send, 400, b"Unsupported protocol version")

    async def restate(event):
        if event.get("status") == 404 and sys.argv[2] == "400":
            await refuse(send, 400, b"Bad Request: No valid session ID provided")
            raise ConnectionAbortedError
        await send(event)

    return await app(scope, receive, restate)


async def refuse(send, status, body):
    await send({"type": "http.response.start", "status": status, "headers": []})
    await send({"type": "http.response.body", "body": body})


listener = socket.socket(fileno=int(sys.argv[1]))
uvicorn.Server(uvicorn.Config(front, log_level="critical")).run([listener])
