import json
import socketserver
import tempfile
import threading
import unittest
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qs, urlsplit

from tests.harness import Runner, copy_of_source, with_constant

SECRET = {"isRequired": True, "isSecret": True}
STDIO = {"transport": {"type": "stdio"}}
SERVERS = [
    {
        "name": "com.example/tracker-mcp",
        "description": "Issues and projects",
        "repository": {"url": "https://example.com/tracker"},
        "remotes": [
            {"type": "sse", "url": "https://mcp.example.com/sse"},
            {
                "type": "streamable-http",
                "url": "https://{region}.example.com/{team}/mcp",
                "variables": {"region": {"default": "eu"}, "team": {"choices": ["a", "b"]}},
                "headers": [
                    {"name": "Authorization", "value": "Bearer {key}", "variables": {"key": SECRET}}
                ],
            },
        ],
        "packages": [
            {"registryType": "oci", "identifier": "example/tracker", **STDIO},
            {
                "registryType": "npm",
                "identifier": "@example/tracker",
                "version": "1.2.0",
                **STDIO,
                "packageArguments": [
                    {"type": "positional", "value": "serve"},
                    {"type": "named", "name": "--root", "isRequired": True, "description": "Dir"},
                    {"type": "named", "name": "--port", "default": "80"},
                ],
                "environmentVariables": [{"name": "TRACKER_TOKEN", **SECRET}, {"name": "TEAM"}],
            },
            {
                "registryType": "pypi",
                "identifier": "example-tracker",
                **STDIO,
                "runtimeHint": "uvx",
                "runtimeArguments": [{"type": "named", "name": "--with", "value": "mcp<2"}],
            },
        ],
    },
    {"name": "org.example/r&d tracker", "repository": None, "packages": None},
    {"name": "org.example/old-tracker", "remotes": [{"type": "sse", "url": "https://a.test/sse"}]},
    *({"name": f"io.github.a{number}/weather"} for number in range(150)),
    {"name": "io.github.b/my-github-stats"},
    {"name": "io.github.github/github-mcp-server"},
    {"name": "io.github.c/github-issues"},
    {"name": "io.github.z/github"},
]


class Registry(BaseHTTPRequestHandler):
    """Sits where the proxy does, so no request can leave."""

    def do_GET(self):
        url = urlsplit(self.path)
        query = parse_qs(url.query)
        word = query["search"][0]
        right = url.path == "/v0.1/servers" and query["version"] == ["latest"]
        by_name = sorted(SERVERS, key=lambda server: server["name"])
        found = [{"server": server} for server in by_name if word.lower() in server["name"]]
        limit = int(query.get("limit", [30])[0])
        found, right = found[:limit], right and limit <= 100
        self.send_response(503 if word == "outage" else 200 if right else 404)
        self.end_headers()
        self.wfile.write(b"<html>" if word == "login" else json.dumps({"servers": found}).encode())

    def log_message(self, *_):
        pass


class Search(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        changes = with_constant("tools/search_mcp_registry.py", REGISTRY='"http://registry.test"')
        source = copy_of_source(cls.enterClassContext(tempfile.TemporaryDirectory()), changes)
        cls.runner = cls.enterClassContext(Runner(source)).connect()
        socket = str(cls.runner.folder / "proxy.sock")
        server = cls.enterClassContext(socketserver.ThreadingUnixStreamServer(socket, Registry))
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        cls.addClassCleanup(server.shutdown)

    def test_each_way_to_add_a_server_is_ready_for_add_mcp_server(self):
        def add(**how):
            return f"  add_mcp_server {json.dumps({'name': 'tracker', **how})}"

        assert self.runner.ok("search_mcp_registry", name=" Tracker ").splitlines() == [
            "com.example/tracker-mcp: Issues and projects",
            "  source: https://example.com/tracker",
            add(
                url="https://eu.example.com/<team>/mcp",
                headers={"Authorization": "Bearer ${TRACKER_KEY}"},
            ),
            "    <team> is for you to fill in. One of a, b.",
            "    ${TRACKER_KEY} is a secret.",
            add(
                command="npx",
                args=["-y", "@example/tracker@1.2.0", "serve", "--root", "<root>"],
                env={"TRACKER_TOKEN": "${TRACKER_TOKEN}"},
            ),
            "    <root> is for you to fill in. Dir",
            "    ${TRACKER_TOKEN} is a secret.",
            "    optional: --port, TEAM",
            add(command="uvx", args=["--with", "mcp<2", "example-tracker"]),
            "org.example/old-tracker: ",
            "  Can't be added: it comes only as url over sse.",
            "org.example/r&d tracker: ",
        ]

    def test_the_best_match_comes_first_though_every_name_holds_the_word(self):
        lines = self.runner.ok("search_mcp_registry", name="github").splitlines()
        assert lines[:3] == [
            "io.github.github/github-mcp-server: ",
            "io.github.z/github: ",
            "io.github.c/github-issues: ",
        ]
        assert lines[3].startswith("io.github.b/my-github-stats")
        assert not [line for line in lines if "weather" in line]

    def test_the_word_stays_one_word(self):
        assert self.runner.ok("search_mcp_registry", name="r&d t") == "org.example/r&d tracker: "

    def test_no_match_is_told_apart_from_a_registry_in_trouble(self):
        assert "Try another word" in self.runner.ok("search_mcp_registry", name="nothing")
        assert "503" in self.runner.error("search_mcp_registry", name="outage")
        assert "makes no sense" in self.runner.error("search_mcp_registry", name="login")
