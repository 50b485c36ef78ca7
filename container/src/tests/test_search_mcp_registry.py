import json
import socketserver
import tempfile
import threading
import unittest
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qs, urlsplit

from tests.harness import Runner, copy_of_source, with_constant

SERVERS = [
    {
        "name": "com.example/tracker",
        "description": "Issues and projects",
        "repository": {"url": "https://example.com/tracker"},
        "remotes": [
            {
                "type": "streamable-http",
                "url": "https://mcp.example.com/mcp",
                "headers": [{"name": "Authorization", "isSecret": True}],
            }
        ],
        "packages": [
            {"registryType": "oci", "identifier": "example/tracker"},
            {
                "registryType": "npm",
                "identifier": "@example/tracker",
                "version": "1.2.0",
                "environmentVariables": [{"name": "TOKEN", "isSecret": True}, {"name": "TEAM"}],
            },
            {"registryType": "pypi", "identifier": "example-tracker"},
        ],
    },
    {"name": "org.example/r&d tracker", "repository": None, "packages": None},
]


class Registry(BaseHTTPRequestHandler):
    """Sits where the proxy does, so no request can leave."""

    def do_GET(self):
        url = urlsplit(self.path)
        query = parse_qs(url.query)
        word = query["search"][0]
        right = url.path == "/v0.1/servers" and query["version"] == ["latest"]
        found = [{"server": server} for server in SERVERS if word in server["name"]]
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

    def test_each_way_to_add_a_server_is_listed_with_what_it_takes(self):
        assert self.runner.ok("search_mcp_registry", name=" tracker ").splitlines() == [
            "com.example/tracker: Issues and projects",
            "  source: https://example.com/tracker",
            "  url: https://mcp.example.com/mcp (streamable-http), takes Authorization (secret)",
            "  npx @example/tracker@1.2.0, takes TOKEN (secret), TEAM",
            "  uvx example-tracker",
            "org.example/r&d tracker: ",
        ]

    def test_the_word_stays_one_word(self):
        assert self.runner.ok("search_mcp_registry", name="r&d t") == "org.example/r&d tracker: "

    def test_no_match_is_told_apart_from_a_registry_in_trouble(self):
        assert "Try another word" in self.runner.ok("search_mcp_registry", name="nothing")
        assert "503" in self.runner.error("search_mcp_registry", name="outage")
        assert "makes no sense" in self.runner.error("search_mcp_registry", name="login")
