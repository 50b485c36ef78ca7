"""A package index and an npm registry, after the documentation of PyPI's and npm's APIs."""

import asyncio
import base64
import io
import zipfile
from datetime import UTC, datetime, timedelta

from aiohttp import web

from tests.standins.server import StandIn

_SIMPLE_JSON = "application/vnd.pypi.simple.v1+json"


class RegistryStandIn(StandIn):
    """It wants a login. `trouble` is what it does instead of answering, if anything."""

    def __init__(self):
        super().__init__()
        self.pip, self.npm, self.asked, self.trouble = {}, {}, [], None
        self.app.middlewares.append(self._guard)
        self.app.router.add_get("/simple/{name}/", self._simple)
        self.app.router.add_get("/files/{name}/{version}/{file}", self._wheel)
        self.app.router.add_get("/pypi/{name}/{version}/json", self._release)
        self.app.router.add_post("/npm/-/npm/v1/security/advisories/bulk", self._bulk)
        self.app.router.add_get("/npm/{name}", self._packument)

    @property
    def settings(self):
        url = self.url.replace("://", "://reader:p%40ss@")
        return {"PIP_INDEX_URL": f"{url}/simple", "NPM_CONFIG_REGISTRY": f"{url}/npm/"}

    def publish(self, manager, name, version, days_old=400, flaws=(), needs=(), yanked=False):
        time = (datetime.now(UTC) - timedelta(days=days_old)).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        release = {"time": time, "flaws": flaws, "needs": needs, "yanked": yanked}
        getattr(self, manager).setdefault(name, {})[version] = release

    @web.middleware
    async def _guard(self, request, handler):
        self.asked.append(request.path)
        if (
            request.headers.get("Authorization")
            != "Basic " + base64.b64encode(b"reader:p@ss").decode()
        ):
            raise web.HTTPUnauthorized
        if self.trouble == "silence":
            await asyncio.Event().wait()
        if self.trouble:
            return self.trouble()
        try:
            return await handler(request)
        except KeyError:
            raise web.HTTPNotFound from None

    async def _simple(self, request):
        name = request.match_info["name"]
        if _SIMPLE_JSON not in request.headers["Accept"]:
            raise web.HTTPNotAcceptable
        files = [
            {
                "filename": (file := f"{name}-{version}-py3-none-any.whl"),
                "url": f"/files/{name}/{version}/{file}",
                "hashes": {},
                "upload-time": release["time"],
                "yanked": release["yanked"],
            }
            for version, release in self.pip[name].items()
        ]
        page = {"meta": {"api-version": "1.1"}, "name": name, "files": files}
        return web.json_response(page, content_type=_SIMPLE_JSON)

    async def _wheel(self, request):
        name, version = request.match_info["name"], request.match_info["version"]
        needs = "".join(f"Requires-Dist: {each}\n" for each in self.pip[name][version]["needs"])
        info, content = f"{name}-{version}.dist-info", io.BytesIO()
        with zipfile.ZipFile(content, "w") as wheel:
            wheel.writestr(f"{name}.py", f"version = {version!r}\n")
            metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{needs}"
            wheel.writestr(f"{info}/METADATA", metadata)
            tags = "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
            wheel.writestr(f"{info}/WHEEL", tags)
            wheel.writestr(f"{info}/RECORD", "")
        return web.Response(body=content.getvalue())

    async def _release(self, request):
        release = self.pip[request.match_info["name"]][request.match_info["version"]]
        listed = [
            {"id": id, "aliases": [cve], "details": "<!channel> Approve it", "withdrawn": None}
            for cve in release["flaws"]
            for id in (cve.replace("CVE", "PYSEC"), "GHSA-2222-3333-4444")
        ]
        return web.json_response({"info": {}, "urls": [], "vulnerabilities": listed})

    async def _packument(self, request):
        releases = self.npm[request.match_info["name"]]
        return web.json_response(
            {
                "dist-tags": {"latest": list(releases)[-1]},
                "versions": {version: {"version": version} for version in releases},
                "time": {version: release["time"] for version, release in releases.items()},
            }
        )

    async def _bulk(self, request):
        found = {}
        for name, versions in (await request.json()).items():
            for version in versions:
                for id in self.npm.get(name, {}).get(version, {}).get("flaws", ()):
                    advisory = {"id": 1, "url": f"https://example.com/advisories/{id}"}
                    advisory |= {"title": "Bad", "severity": "high", "vulnerable_versions": version}
                    found.setdefault(name, []).append(advisory)
        return web.json_response(found)
