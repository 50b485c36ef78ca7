"""The tour's ability: a morning digest, of a package, a built tool, a skill and a host."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from selfwright_bot.base.types import Json

HEADLINES = ("Version 2 ships on Friday", "The office is closed on Monday")
PACKAGE = "feedparser"
SKILL_FOLDER = "morning-digest"
DRAFT = {
    "src/tools/read_feed.py": '''\
def run(url: str) -> str:
    """The headlines of a feed."""
    import feedparser

    return "\\n".join(f"- {entry.title}" for entry in feedparser.parse(url).entries)
''',
    "src/tests/test_read_feed.py": """\
import unittest

from tools.read_feed import run


class ReadFeed(unittest.TestCase):
    def test_it_lists_headlines(self):
        self.assertEqual(run("<rss><item><title>One</title></item></rss>"), "- One")
""",
}


def skill(host: str) -> str:
    return (
        f"---\nname: {SKILL_FOLDER}\ndescription: Write the morning digest of our feeds.\n---\n"
        f"Call read_feed on http://{host}/, and list the headlines.\n"
    )


def request(host: str) -> Json:
    """The arguments of `request_change`."""
    return {
        "reason": "A morning digest of our feeds",
        "agentGroupId": "Builder",
        "pip": [PACKAGE],
        "skills": [{"source": SKILL_FOLDER}],
        "hosts": [{"host": host}],
        "check": f"""call-tool read_feed '{{"url": "http://{host}/"}}' | grep '^- '""",
    }


class _Feed(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        items = "".join(f"<item><title>{each}</title></item>" for each in HEADLINES)
        self.send_response(200)
        self.end_headers()
        self.wfile.write(f"<rss><channel>{items}</channel></rss>".encode())

    def log_message(self, format: str, *args: object) -> None:
        """It would write into the chat."""


@contextmanager
def feed() -> Iterator[str]:
    """A feed on this machine, where the agent can't reach it unasked. Gives its host and port."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Feed) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
