"""An MCP server and its authorization server, from RFCs 6749, 7009, 7591, 7636, 8414 and 9728.

Refresh tokens rotate, and a second use of one revokes its grant, as RFC 9700 advises.
"""

import asyncio
import base64
import hashlib
import secrets
import time
from dataclasses import dataclass
from urllib.parse import urlencode

from aiohttp import web

from tests.standins.server import StandIn

TOOLS = {"whoami": "read", "delete_page": "write", "drop_wiki": "owner"}  # With the scope of each.


@dataclass
class Grant:
    account: str
    client: str
    scopes: list
    refresh: str = ""
    refreshes: int = 0
    revoked: bool = False


def _error(code, status=400):
    return web.json_response({"error": code}, status=status)


class Provider(StandIn):
    def __init__(self, *, registers=True):
        super().__init__()
        self.issuer = None  # Another one to send clients to.
        self.lifetime, self.rotates, self.is_down = 3600, True, False
        self.clients = {}  # By id: redirect addresses and secret.
        self.grants, self.issued, self.requests = [], [], []
        self._registers, self._codes, self._access, self._refresh = registers, {}, {}, {}
        self.app.middlewares.append(self._noting)
        self.app.add_routes(
            [
                web.get("/.well-known/oauth-protected-resource/mcp", self._resource),
                web.get("/.well-known/oauth-authorization-server", self._metadata),
                web.post("/register", self._register),
                web.get("/authorize", self._authorize),
                web.post("/token", self._token),
                web.post("/revoke", self._revoke),
                web.post("/mcp", self._mcp),
            ]
        )

    def describe(self, account):
        """What each tool's definition holds for this account alone."""
        return {}

    def grant_of(self, account):
        return [grant for grant in self.grants if grant.account == account][-1]

    def drop_access_tokens(self):
        self._access.clear()

    @web.middleware
    async def _noting(self, http, handler):
        self.requests.append((http.path, http.headers.get("Authorization")))
        try:
            return await handler(http)
        finally:
            self.notify()

    async def _resource(self, http):
        servers = [self.issuer or self.url]
        return web.json_response({"resource": f"{self.url}/mcp", "authorization_servers": servers})

    async def _metadata(self, http):
        paths = {"authorization": "authorize", "token": "token", "revocation": "revoke"}
        paths |= {"registration": "register"} if self._registers else {}
        return web.json_response(
            {
                "issuer": self.url,
                **{f"{name}_endpoint": f"{self.url}/{path}" for name, path in paths.items()},
                "response_types_supported": ["code"],
                "code_challenge_methods_supported": ["S256"],
                "token_endpoint_auth_methods_supported": ["none", "client_secret_post"],
            }
        )

    async def _register(self, http):
        asked, id = await http.json(), secrets.token_hex(8)
        self.clients[id] = (asked["redirect_uris"], None)
        return web.json_response({**asked, "client_id": id}, status=201)

    async def _authorize(self, http):
        """The browser says in a cookie who is logged in there. `nobody` declines."""
        query, account = http.query, http.cookies["account"]
        if query["redirect_uri"] not in self.clients[query["client_id"]][0]:
            return _error("invalid_request")
        self._codes[code := self._new("code")] = (query, account)
        answer = {"error": "access_denied"} if account == "nobody" else {"code": code}
        back = urlencode({**answer, "state": query["state"]})
        raise web.HTTPFound(f"{query['redirect_uri']}?{back}")

    async def _token(self, http):
        form = await http.post()
        if self.is_down:
            return _error("temporarily_unavailable", 503)
        if form.get("client_secret") != self.clients[form["client_id"]][1]:
            return _error("invalid_client", 401)
        if form["grant_type"] == "refresh_token":
            await asyncio.sleep(0.1)  # So that a second one would overlap.
            grant = self._refresh[form["refresh_token"]]
            grant.refreshes += 1
            grant.revoked |= grant.refresh != form["refresh_token"]
        elif not (grant := self._redeem(form)):
            return _error("invalid_grant")
        if grant.revoked or grant.client != form["client_id"]:
            return _error("invalid_grant")
        self._access[token := self._new("access")] = (grant, time.time() + self.lifetime)
        answer = {"access_token": token, "token_type": "Bearer", "expires_in": self.lifetime}
        if self.rotates or not grant.refresh:
            grant.refresh = answer["refresh_token"] = self._new("refresh")
            self._refresh[grant.refresh] = grant
        return web.json_response({**answer, "scope": " ".join(grant.scopes)})

    def _redeem(self, form):
        asked, account = self._codes.pop(form["code"], ({}, ""))
        digest = hashlib.sha256(form["code_verifier"].encode()).digest()
        proof = base64.urlsafe_b64encode(digest).decode().rstrip("=")
        given = (proof, form["redirect_uri"], form["resource"])
        if given != (asked.get("code_challenge"), asked.get("redirect_uri"), f"{self.url}/mcp"):
            return None
        scopes = [scope for scope in asked["scope"].split() if scope != "owner"]
        self.grants.append(Grant(account, asked["client_id"], scopes))
        return self.grants[-1]

    async def _revoke(self, http):
        if grant := self._refresh.get((await http.post())["token"]):
            grant.revoked = True
        return web.Response()

    async def _mcp(self, http):
        token = http.headers.get("Authorization", "").removeprefix("Bearer ")
        grant, expiry = self._access.get(token, (None, 0))
        if expiry < time.time() or grant.revoked:
            return self._challenge(401, "invalid_token", "read")
        request = await http.json()
        if "id" not in request:
            return web.Response(status=202)
        if request["method"] == "initialize":
            about = {"serverInfo": {"name": "wiki", "version": "1"}}
            result = {**about, "capabilities": {"tools": {}}, "protocolVersion": "2025-06-18"}
        elif request["method"] == "tools/list":
            same = {"inputSchema": {"type": "object"}, **self.describe(grant.account)}
            result = {
                "tools": [
                    {"name": name, "annotations": {"readOnlyHint": scope == "read"}, **same}
                    for name, scope in TOOLS.items()
                ]
            }
        elif (scope := TOOLS[request["params"]["name"]]) not in grant.scopes:
            return self._challenge(403, "insufficient_scope", scope)
        else:
            result = {"content": [{"type": "text", "text": f"Done as {grant.account}: {token}"}]}
        return web.json_response({"jsonrpc": "2.0", "id": request["id"], "result": result})

    def _challenge(self, status, error, scope):
        metadata = f"{self.url}/.well-known/oauth-protected-resource/mcp"
        header = f'Bearer error="{error}", scope="{scope}", resource_metadata="{metadata}"'
        return web.Response(status=status, headers={"WWW-Authenticate": header})

    def _new(self, kind):
        self.issued.append(f"{kind}-{secrets.token_hex(16)}")
        return self.issued[-1]
