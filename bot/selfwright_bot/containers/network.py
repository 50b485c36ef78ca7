"""What one container may reach through the proxy, and its open connections."""

import asyncio
from collections import deque
from collections.abc import Collection, Mapping

from selfwright_bot.containers.activity import ActivityRecorder
from selfwright_bot.containers.host_logins import HostLogins
from selfwright_bot.domain.agents import Space
from selfwright_bot.domain.hosts import Endpoint
from selfwright_bot.proxy.server import NetworkPolicy, Proxy, RemoteServer
from selfwright_workers.revision import Host

_MOST_CONTACTS = 1000


class ContainerNetwork:
    def __init__(
        self, proxy: Proxy, activity: ActivityRecorder, logins: HostLogins, space: Space | None
    ) -> None:
        self.policy = NetworkPolicy()
        self._proxy = proxy
        self._activity = activity
        self._logins = logins
        self._space = space
        self._relayed: dict[asyncio.StreamWriter, Endpoint | None] = {}  # None until it asks.
        self._contacts: deque[Endpoint] = deque(maxlen=0 if space else _MOST_CONTACTS)

    def open(self, remotes: Mapping[str, RemoteServer], hosts: Collection[Host]) -> None:
        private = frozenset(host.name for host in hosts if host.private)
        names = frozenset(host.name for host in hosts)
        self.policy = NetworkPolicy(private, remotes, names, self._logins.inspection(hosts))

    def follow(self, servers: Collection[str], hosts: Collection[Host]) -> None:
        """Keep only these of its remote servers, and have these hosts. The rest is cut off now."""
        old = self.policy
        self.open({name: each for name, each in old.remotes.items() if name in servers}, hosts)
        for writer, endpoint in self._relayed.items():
            if _is_withdrawn(endpoint, old, self.policy):
                writer.transport.abort()

    async def lend_certificate(self) -> None:
        """Have it trust the proxy, if that has to open TLS for any of its hosts."""
        if self.policy.inspection:
            await self._logins.lend_certificate()

    def contacts(self) -> list[Endpoint]:
        """Where a trial's container has tried to connect, since this was last asked."""
        contacts = list(self._contacts)
        self._contacts.clear()
        return contacts

    async def relay(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        def note(endpoint: Endpoint) -> None:
            self._relayed[writer] = endpoint
            self._contacts.append(endpoint)

        self._relayed[writer] = None
        try:
            record = self._activity.connection(self._space, lambda: self._relayed[writer])
            await self._proxy.handle(reader, writer, self.policy, note, record)
        finally:
            del self._relayed[writer]


def _is_withdrawn(endpoint: Endpoint | None, old: NetworkPolicy, new: NetworkPolicy) -> bool:
    if endpoint is None:  # It has yet to ask, and would be judged by the old policy.
        loses_host = old.hosts - new.hosts or old.public_hosts - new.public_hosts
        loses_server = len(new.remotes) < len(old.remotes)
        return bool(loses_host) or loses_server or old.inspection != new.inspection
    loses_grant = old.grants(endpoint) - new.grants(endpoint)
    return bool(loses_grant) or old.inspected_for(endpoint) != new.inspected_for(endpoint)
