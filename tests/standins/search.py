"""SearXNG's and Brave's search APIs, on one server."""

from aiohttp import web

from tests.standins.server import StandIn

PAGE = "https://tides.example/brest"


class SearchStandIn(StandIn):
    key = "BSA-stand-in-41d7"

    def __init__(self):
        super().__init__()
        self.queries = []
        self.next_answer = None  # In place of the usual one, once.
        self.app.router.add_get("/search", self._searxng)
        self.app.router.add_get("/res/v1/web/search", self._brave)

    def _take(self, http):
        self.queries.append(http.query["q"])
        answer, self.next_answer = self.next_answer, None
        return answer

    async def _searxng(self, http):
        if (answer := self._take(http)) is not None:
            return answer
        if any(word.startswith("!!") for word in http.query["q"].split()):
            raise web.HTTPFound(f"{self.url}/another-site")
        if http.query.get("format") != "json":
            return web.Response(text="<!DOCTYPE html>", content_type="text/html")
        page = {"url": PAGE, "title": "Tides", "content": "High at 6 & 18", "publishedDate": None}
        page |= {"engine": "wikipedia", "score": 1.0}
        results = [page, *({**page, "url": f"{PAGE}/{n}"} for n in range(25))]
        return web.json_response(
            {"query": http.query["q"], "results": results, "unresponsive_engines": []}
        )

    async def _brave(self, http):
        words, count = http.query["q"], int(http.query.get("count", 20))
        fits = 0 < len(words) <= 400 and len(words.split()) <= 50 and 0 < count <= 20
        if http.headers.get("X-Subscription-Token") != self.key or not fits:
            return web.json_response({"type": "ErrorResponse", "error": {}}, status=422)
        if (answer := self._take(http)) is not None:
            return answer
        is_plain = http.query.get("text_decorations") == "false"
        text = f"{'High' if is_plain else '<strong>High</strong>'} at 6 &amp; 18"
        page = {"url": PAGE, "title": "Tides", "description": text, "page_age": "2026-01-02"}
        return web.json_response({"type": "search", "web": {"type": "search", "results": [page]}})
