"""A company's remote MCP server, on loopback. It keeps sessions, and may want a token."""

import uuid

from aiohttp import web

from tests.standins.server import StandIn


class Tracker(StandIn):
    def __init__(self, token=None):
        super().__init__()
        self.token = token
        self.logins = []  # The Authorization header of every request.
        self.sessions = set()
        self.issues = []
        self.app.router.add_route("*", "/mcp", self._serve_mcp)

    async def _serve_mcp(self, http):
        self.logins.append(login := http.headers.get("Authorization"))
        if self.token and login != f"Bearer {self.token}":
            return web.Response(status=401, text=f"{login} is no login")
        if http.method != "POST":
            return web.Response(status=405)
        request, session = await http.json(), http.headers.get("Mcp-Session-Id")
        if request["method"] == "initialize":
            self.sessions.add(session := uuid.uuid4().hex)
            about = {"serverInfo": {"name": "tracker", "version": "1"}}
            result = {**about, "capabilities": {"tools": {}}, "protocolVersion": "2025-06-18"}
        elif session not in self.sessions:
            return web.Response(status=404)
        elif "id" not in request:
            return web.Response(status=202)
        elif request["method"] == "tools/list":
            result = {"tools": [{"name": "file_issue", "inputSchema": {"type": "object"}}]}
        else:
            self.issues.append(title := request["params"]["arguments"]["title"])
            if title == "answer lost":
                http.transport.abort()
            result = {"content": [{"type": "text", "text": f"Filed {title} as {login}"}]}
        answer = {"jsonrpc": "2.0", "id": request["id"], "result": result}
        return web.json_response(answer, headers={"Mcp-Session-Id": session})
