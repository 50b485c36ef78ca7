"""What a container needs for its hosts with headers or methods."""

import asyncio
from collections.abc import Collection
from pathlib import Path

from selfwright_bot.domain.secrets import secrets_of
from selfwright_bot.proxy.authority import Authority
from selfwright_bot.proxy.inspection import Inspection
from selfwright_bot.store.audit import Audit
from selfwright_bot.store.vault import Vault
from selfwright_workers.revision import Host


class HostLogins:
    def __init__(
        self, agent: str, vault: Vault, audit: Audit, authority: Authority, link_folder: Path
    ) -> None:
        self._certificate_file = link_folder / "proxy-ca.crt"
        self._agent = agent
        self._vault = vault
        self._audit = audit
        self._authority = authority
        self._audited: list[Host] = []
        self._lending = asyncio.Lock()
        self._has_lent = False

    def inspection(self, hosts: Collection[Host]) -> Inspection | None:
        inspected = [host for host in hosts if host.headers or host.methods]
        return Inspection(inspected, self._secrets, self._authority) if inspected else None

    async def lend_certificate(self) -> None:
        """The runner looks for it before each call."""
        async with self._lending:
            if not self._has_lent:
                certificate = await self._authority.certificate()
                await asyncio.to_thread(_put, self._certificate_file, certificate)
                self._has_lent = True

    def _secrets(self, host: Host) -> dict[str, str]:
        """Read for each request, so that a new value is used at once."""
        values = {name: self._vault.fill(f"${{{name}}}") for name in secrets_of(host)}
        if host not in self._audited:
            for name in values:
                used = f"{name}, for the host {host.name}"
                self._audit.add(self._agent, "secret used", used, host.model_dump_json())
            self._audited.append(host)
        return values


def _put(file: Path, content: bytes) -> None:
    scratch = file.with_suffix(".new")
    scratch.write_bytes(content)
    scratch.chmod(0o644)
    scratch.replace(file)
