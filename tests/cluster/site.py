"""A web site with a feed, which the bot can reach and a closed pod can't."""

from aiohttp import web

from tests.standins.server import StandIn

HEADLINE = "Version 2 ships on Friday"


class Site(StandIn):
    def __init__(self):
        super().__init__()
        self.visits = 0
        self.app.router.add_get("/", self._feed)

    @property
    def address(self):
        return self.url.removeprefix("http://")

    async def _feed(self, _):
        self.visits += 1
        item = f"<item><title>{HEADLINE}</title></item>"
        return web.Response(text=f"<rss><channel>{item}</channel></rss>")
