"""Asks the registries that pip and npm are set to use, and nobody else. It never raises."""

import asyncio
import logging
import ssl
import time
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TypeVar
from urllib.parse import quote, unquote, urlsplit

import httpx2

from selfwright_bot.base.compute import compute
from selfwright_bot.base.http import proxy_for, trusting
from selfwright_bot.changes.advisories import answers
from selfwright_bot.changes.advisories.answers import Releases, Vulnerability
from selfwright_workers.registries import LookupFailed, npm_sources, pip_sources
from selfwright_workers.revision import Manager, Package

log = logging.getLogger(__name__)

MOST_SECONDS = 30
MOST_LOOKUPS = 400
MOST_BYTES = 32_000_000  # Of one answer. The packuments of long-lived packages come near that.
_AT_ONCE, _AT_ONCE_IN_ALL = 6, 12  # So that a long list leaves room for another.
_READ_IN_A_THREAD = 200_000  # Bytes. A process takes longer to start than these take to read.
_REMEMBER_SECONDS = 600
_SIMPLE_JSON = "application/vnd.pypi.simple.v1+json"

Answer = TypeVar("Answer")


@dataclass
class PackageFacts:
    """It fills as answers come, and lacks each package of which no registry has told."""

    vulnerabilities: dict[Package, tuple[Vulnerability, ...]] = field(default_factory=dict)
    releases: dict[Package, Releases] = field(default_factory=dict)
    cut_short: bool = False  # It ran out of time, or there was too much to look up.


@dataclass(frozen=True)
class _Sources:
    pip: tuple[str, ...]
    npm: dict[str, str]
    trust: ssl.SSLContext

    def npm_registry(self, package: Package) -> str:
        scoped = self.npm.get(f"{package.name.partition('/')[0]}:registry")
        return (scoped or self.npm.get("registry", "")).rstrip("/")


class Lookups:
    def __init__(self, ca_bundle: Path | None) -> None:
        self._ca_bundle = ca_bundle
        self._sources: asyncio.Future[_Sources] | None = None
        self._renew_at = 0.0
        self._places = asyncio.Semaphore(_AT_ONCE_IN_ALL)
        self._reading = asyncio.Lock()  # So that long answers take up only one process.

    def prepare(self) -> "asyncio.Future[_Sources]":
        """Asking pip and npm for their registries takes a second, so it can be begun early."""
        if not self._sources or time.monotonic() > self._renew_at:
            self._renew_at = time.monotonic() + _REMEMBER_SECONDS
            self._sources = asyncio.ensure_future(self._find_sources())
        return self._sources

    async def fill(
        self, learned: PackageFacts, packages: Sequence[Package], dated: Sequence[Package]
    ) -> None:
        """The vulnerabilities of `packages`, and the releases of `dated`. The first go first."""
        if all(each.manager == "apt" for each in packages):
            return
        learned.cut_short = True
        with suppress(TimeoutError):
            async with asyncio.timeout(MOST_SECONDS), AsyncExitStack() as stack:
                sources = await asyncio.shield(self.prepare())
                steps = _Asking(learned, sources, stack, self._reading).steps(packages, dated)
                left = iter(steps[:MOST_LOOKUPS])
                async with asyncio.TaskGroup() as group:
                    for _ in range(_AT_ONCE):
                        group.create_task(self._work_through(left))
                learned.cut_short = len(steps) > MOST_LOOKUPS

    async def _work_through(self, steps: Iterable[Callable[[], Awaitable[None]]]) -> None:
        for step in steps:
            async with self._places:
                await step()

    async def _find_sources(self) -> _Sources:
        pip, npm, trust = await asyncio.gather(
            asyncio.to_thread(_pip_indexes),
            asyncio.to_thread(_npm_registries),
            asyncio.to_thread(self._trust),
        )
        return _Sources(pip, npm, trust)

    def _trust(self) -> ssl.SSLContext:
        try:
            return trusting(self._ca_bundle)
        except OSError:  # The start has checked it, and a build will say what is wrong.
            return trusting(None)


def _pip_indexes() -> tuple[str, ...]:
    try:
        pip = pip_sources()
    except LookupFailed:
        return ()
    return tuple(url.rstrip("/") for url in (pip.index, *pip.extra_indexes) if url)


def _npm_registries() -> dict[str, str]:
    try:
        return npm_sources()
    except LookupFailed:
        return {}


class _Asking:
    """The requests for one change or list."""

    def __init__(
        self, learned: PackageFacts, sources: _Sources, stack: AsyncExitStack, reading: asyncio.Lock
    ) -> None:
        self._learned = learned
        self._sources = sources
        self._stack = stack
        self._reading = reading
        self._clients: dict[str | None, httpx2.AsyncClient] = {}

    def steps(
        self, packages: Sequence[Package], dated: Sequence[Package]
    ) -> list[Callable[[], Awaitable[None]]]:
        # An answer goes by name alone, so two versions of a package are asked about apart.
        batches: dict[tuple[str, int], list[Package]] = {}
        seen: dict[str, int] = {}
        for package in _of("npm", packages):
            seen[package.name] = seen.get(package.name, 0) + 1
            key = self._sources.npm_registry(package), seen[package.name]
            batches.setdefault(key, []).append(package)
        return [
            *(partial(self._npm_flaws, url, batch) for (url, _), batch in batches.items() if url),
            *(partial(self._pip_flaws, each) for each in _of("pip", packages)),
            *(partial(self._releases, each) for each in dated if each.manager != "apt"),
        ]

    async def _npm_flaws(self, registry: str, batch: list[Package]) -> None:
        url = f"{registry}/-/npm/v1/security/advisories/bulk"
        asked = {each.name: [each.version] for each in batch}
        if (found := await self._ask(url, answers.npm_vulnerabilities, json=asked)) is not None:
            self._learned.vulnerabilities |= {each: found.get(each.name, ()) for each in batch}

    async def _pip_flaws(self, package: Package) -> None:
        for index in self._sources.pip:
            root = index.removesuffix("/simple")
            url = f"{root}/pypi/{package.bare_name}/{quote(package.version or '')}/json"
            if (found := await self._ask(url, answers.pip_vulnerabilities)) is not None:
                self._learned.vulnerabilities[package] = found
                return

    async def _releases(self, package: Package) -> None:
        if package.manager == "pip":
            urls = [f"{index}/{package.bare_name}/" for index in self._sources.pip]
            read, accept = answers.pip_releases, _SIMPLE_JSON
        else:
            registry = self._sources.npm_registry(package)
            urls = [f"{registry}/{quote(package.name, safe='@')}"] if registry else []
            read, accept = answers.npm_releases, "application/json"
        for url in urls:
            if found := await self._ask(url, partial(read, version=package.version or ""), accept):
                self._learned.releases[package] = found
                return

    async def _ask(
        self,
        url: str,
        read: Callable[[bytes], Answer],
        accept: str = "application/json",
        json: object = None,
    ) -> Answer | None:
        try:
            body = await self._fetch(url, accept, json)
            if len(body) <= _READ_IN_A_THREAD:
                return await asyncio.to_thread(read, body)
            async with self._reading:
                return await compute(read, body, size=len(body))
        except Exception as error:  # Its text might hold a login, or the registry's own words.
            log.debug("A look-up at %s gave %s", urlsplit(url).hostname, type(error).__name__)
            return None

    async def _fetch(self, url: str, accept: str, json: object) -> bytes:
        """It follows no redirect, which could lead to a service that nobody has configured."""
        parts = urlsplit(url)
        host = parts.netloc.rpartition("@")[2]
        login = (unquote(parts.username or ""), unquote(parts.password or ""))
        async with self._client(parts.scheme, host).stream(
            "GET" if json is None else "POST",
            parts._replace(netloc=host).geturl(),
            headers={"Accept": accept},
            json=json,
            auth=login if any(login) else None,
        ) as response:
            response.raise_for_status()
            body = bytearray()
            async for chunk in response.aiter_bytes():
                body += chunk
                if len(body) > MOST_BYTES:
                    raise OverflowError
            return bytes(body)

    def _client(self, scheme: str, host: str) -> httpx2.AsyncClient:
        proxy = proxy_for(scheme, host)
        if proxy not in self._clients:
            self._clients[proxy] = client = httpx2.AsyncClient(
                proxy=proxy, verify=self._sources.trust, trust_env=False, timeout=None
            )
            self._stack.push_async_callback(client.aclose)
        return self._clients[proxy]


def _of(manager: Manager, packages: Iterable[Package]) -> list[Package]:
    return [each for each in dict.fromkeys(packages) if each.manager == manager]
