"""The installation's own certificate authority, with which the proxy opens TLS to a host."""

import asyncio
import ssl
import tempfile
import threading
from datetime import UTC, date, datetime
from functools import lru_cache
from pathlib import Path

FILE_NAME = "proxy-ca.pem"


class Authority:
    """Made when first needed, and kept, since containers outlast the bot's process."""

    def __init__(self, home: Path) -> None:
        self._file = home / FILE_NAME
        self._lock = threading.Lock()
        self._pem = b""  # Its certificate and its key.
        self._contexts = lru_cache(maxsize=256)(self._new_context)

    async def certificate(self) -> bytes:
        """For containers to trust."""
        pem = await asyncio.to_thread(self._load)
        return pem[: pem.index(b"-----BEGIN PRIVATE KEY")]

    async def context(self, host: str) -> ssl.SSLContext:
        """To answer as that host."""
        return await asyncio.to_thread(self._contexts, host, datetime.now(UTC).date())

    def _load(self) -> bytes:
        from selfwright_bot.proxy import certificates  # It is large, and most never need it.

        with self._lock:
            if not self._pem:
                if not (self._file.exists() and certificates.is_whole(self._file.read_bytes())):
                    self._file.touch(mode=0o600)
                    self._file.write_bytes(certificates.new_authority())
                self._pem = self._file.read_bytes()
            return self._pem

    def _new_context(self, host: str, day: date) -> ssl.SSLContext:
        from selfwright_bot.proxy import certificates

        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.set_alpn_protocols(["http/1.1"])
        context.num_tickets = 0
        with tempfile.NamedTemporaryFile() as file:  # `ssl` reads keys from files alone.
            file.write(certificates.issue(self._load(), host, day))
            file.flush()
            context.load_cert_chain(file.name)
        return context
