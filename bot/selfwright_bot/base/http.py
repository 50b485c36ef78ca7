"""The bot's own requests to a service that the operator has chosen."""

import asyncio
import ssl
import urllib.request
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import urlsplit

import httpx2
from pydantic import BaseModel, ValidationError

from selfwright_bot.base.errors import Refused

LARGEST_ANSWER = 1_000_000

Answer = TypeVar("Answer", bound=BaseModel)


def proxy_for(scheme: str, host: str) -> str | None:
    """httpx would read the proxy variables itself, but raises on some entries of no_proxy."""
    proxies = {} if urllib.request.proxy_bypass(host) else urllib.request.getproxies()
    return proxies.get(scheme) or proxies.get("all")


def trusting(ca_bundle: Path | None) -> ssl.SSLContext:
    """The system's certificates, and these. It reads files."""
    context = ssl.create_default_context()
    if ca_bundle:
        context.load_verify_locations(ca_bundle)
    return context


@dataclass(frozen=True)
class Service:
    name: str  # To begin a sentence.
    url: str = field(repr=False)
    settings: str  # What the operator should look at if it fails.
    seconds: float
    ca_bundle: Path | None = None
    headers: dict[str, str] = field(default_factory=dict, repr=False)

    async def ask(self, answer: type[Answer], method: str, **request: Any) -> Answer:
        """Raises `Refused`, never with the service's own words, which may quote a key."""
        try:
            async with asyncio.timeout(self.seconds):
                return answer.model_validate_json(await self._read(method, request))
        except TimeoutError:
            raise Refused(f"{self.name} took over {self.seconds:g} s. Try again later.") from None
        except (httpx2.HTTPError, httpx2.InvalidURL, OSError, UnicodeError):
            raise self._faulty("can't be reached") from None
        except ValidationError:
            raise self._faulty("sent an answer that makes no sense") from None

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        return trusting(self.ca_bundle)

    async def _read(self, method: str, request: dict[str, Any]) -> bytearray:
        parts, body = urlsplit(self.url), bytearray()
        async with (
            httpx2.AsyncClient(
                proxy=proxy_for(parts.scheme, parts.netloc.rpartition("@")[2]),
                verify=await asyncio.to_thread(lambda: self._tls),
                trust_env=False,
                timeout=None,
            ) as client,
            client.stream(method, self.url, headers=self.headers, **request) as response,
        ):
            status = response.status_code
            if status == 429 or status >= 500:
                raise Refused(f"{self.name} is busy or down (HTTP {status}). Try again later.")
            if status != 200:
                raise self._faulty(f"refused the request (HTTP {status})")
            async for chunk in response.aiter_bytes():
                body += chunk
                if len(body) > LARGEST_ANSWER:
                    raise self._faulty(f"sent over {LARGEST_ANSWER:,} bytes")
        return body

    def _faulty(self, what: str) -> Refused:
        return Refused(f"{self.name} {what}. Whoever runs Selfwright should check {self.settings}.")
