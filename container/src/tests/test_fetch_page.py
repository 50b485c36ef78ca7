import gzip
import socketserver
import tempfile
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler

from tests.harness import Runner, RunnerTest, copy_of_source, png, with_constant

HTML = {"Content-Type": "text/html"}
ARTICLE = b"""<html><head><title>News</title><style>p { color: red }</style></head><body>
<script>hidden("<p>")</script><h2>Fish &amp;\n chips</h2>
<p>Read <a href="../more?a=1&amp;b=2">the <b>rest</b></a>, or <a href="#top">not</a>.
<ul><li><a href="/empty"></a><li><a href="/one">one</a><li>two</ul><pre>if x:\n    y</pre>
<table><tr><th>a<th>b<tr><td>1<td>2</table>"""
PAGES = {
    "/news/today/": (200, HTML, ARTICLE),
    "/moved": (302, {"Location": "/caf\xc3\xa9"}, b""),
    "/caf%C3%A9": (200, {}, b"arrived"),
    "/loop": (301, {"Location": "loop"}, b""),
    "/to-file": (302, {"Location": "file:///nothing"}, b""),
    "/header": (200, {"Content-Type": "text/plain; charset=koi8-r"}, "привет".encode("koi8-r")),
    "/meta": (200, HTML, "<meta charset=shift_jis>日本".encode("shift_jis")),
    "/unlabelled": (200, {"Content-Type": "text/plain; charset=what"}, b"caf\xe9"),
    "/gzip": (200, {"Content-Encoding": "gzip"}, gzip.compress(b"unpacked")),
    "/bomb": (200, {"Content-Encoding": "gzip"}, gzip.compress(b"a" * 9_000_000, 1)),
    "/image": (200, {}, png()),
    "/zip": (200, {"Content-Type": "application/zip"}, b"PK\3\4\0\0"),
    "/short": (200, {"Content-Length": "99"}, b"half"),
    "/gone": (404, HTML, b"<p>No such page</p>"),
}


class Proxy(BaseHTTPRequestHandler):
    """Answers for site.test itself, and refuses every tunnel."""

    def do_GET(self):
        path = self.path.removeprefix("http://site.test")
        status, headers, body = PAGES.get(path, (200, {}, b""))
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        with suppress(OSError):
            self.wfile.write(body)
            while path in ("/endless", "/drip"):
                self.wfile.write(b"a" * (65536 if path == "/endless" else 1))
                threading.Event().wait(0.05 if path == "/drip" else 0)

    def do_CONNECT(self):
        self.send_response(403, "Not an approved host")
        self.end_headers()
        self.wfile.write(b"Ask for it first.")

    def log_message(self, *_):
        pass


def serve_proxy(runner):
    server = socketserver.ThreadingUnixStreamServer(str(runner.folder / "proxy.sock"), Proxy)
    server.daemon_threads = True
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    runner.enter_context(server)
    runner.callback(server.shutdown)


class FetchPage(RunnerTest):
    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        serve_proxy(cls.runner)

    def fetch(self, path):
        return self.runner.ok("fetch_page", url=f"http://site.test{path}")

    def test_html_becomes_readable_text_with_links(self):
        self.assertEqual(
            self.fetch("/news/today/"),
            "News\n\n## Fish & chips\n\n"
            "Read [the rest](http://site.test/news/more?a=1&b=2), or not.\n\n"
            "- [one](http://site.test/one)\n- two\n\n```\nif x:\n    y\n```\n\na | b\n1 | 2",
        )

    def test_redirects_charsets_and_gzip_are_followed(self):
        for path, text in {
            "/moved": "[Redirected to http://site.test/caf%C3%A9]\narrived",
            "/café#part": "arrived",
            "/header": "привет",
            "/meta": "日本",
            "/unlabelled": "café",
            "/gzip": "unpacked",
        }.items():
            self.assertEqual(self.fetch(path), text)

    def test_an_image_is_shown(self):
        (block,) = self.runner.call("fetch_page", url="http://site.test/image")["content"]
        self.assertEqual(block["source"]["media_type"], "image/png")

    def test_a_page_is_bounded_in_size(self):
        for path in ("/endless", "/bomb"):
            text = self.fetch(path)
            self.assertLess(len(text), 31_000)
            self.assertIn("Only the first 5,000,000 bytes", text)

    def test_a_page_is_bounded_in_time(self):
        folder = self.enterContext(tempfile.TemporaryDirectory())
        with Runner(copy_of_source(folder, with_constant("web.py", SECONDS=0.3))) as runner:
            runner.connect()
            serve_proxy(runner)
            self.assertIn(
                "more than 0.3 s", runner.error("fetch_page", url="http://site.test/drip")
            )

    def test_each_failure_says_why(self):
        with Runner() as alone:
            alone.connect()
            self.assertIn("not running", alone.error("fetch_page", url="http://site.test/"))
        for url, why in {
            "https://site.test/": "403 Not an approved host\nAsk for it first.",
            "http://site.test/gone": "404 Not Found\nNo such page",
            "http://site.test/loop": "10 redirects",
            "http://site.test/to-file": "starts with https://",
            "http://site.test/zip": "application/zip, not text",
            "http://site.test/short": "closed before",
            "http://site.test:port/": "Could not fetch",
            "site.test": "starts with https://",
        }.items():
            self.assertIn(why, self.runner.error("fetch_page", url=url))
