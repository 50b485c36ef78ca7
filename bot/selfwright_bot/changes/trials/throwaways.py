"""A trial's containers, which have no workspace, and what may start in one before approval."""

import asyncio
import secrets
from collections.abc import AsyncIterator, Collection, Mapping
from contextlib import asynccontextmanager, suppress

from selfwright_bot.containers.container import TRIAL, Container
from selfwright_bot.containers.link import Link
from selfwright_bot.containers.runtime import Runtime
from selfwright_bot.domain.secrets import secrets_of
from selfwright_bot.proxy.server import Proxy
from selfwright_bot.store.agents import StoredRevision
from selfwright_memory.folder import Folder, remove_tree
from selfwright_workers.folders import agent_owner
from selfwright_workers.jobs import JobFailed
from selfwright_workers.revision import Server


@asynccontextmanager
async def throwaway(
    runtime: Runtime,
    revision: StoredRevision,
    servers: Collection[Server],
    approved: bool,
    draft: Mapping[str, str] | None = None,
    *,
    for_checks: bool = False,
) -> AsyncIterator[tuple[Container, Link]]:
    """`for_checks`, a server starts at its first call, and the proxy sees each try at a host."""
    name, folders = f"{TRIAL}{secrets.token_hex(3)}", runtime.folders
    container = Container(runtime, name)
    container.expect(f"{revision.id}.0", servers, revision.content.hosts, approved=approved)
    if for_checks:
        container.dormant.update(server.name for server in servers)
        container.watch(revision.content.hosts)
    try:
        if draft:
            await asyncio.to_thread(Folder(folders.draft(name), agent_owner()).lay_out, draft)
        yield container, await container.start(revision, draft=bool(draft))
    finally:
        with suppress(JobFailed):  # The next start of the bot removes it.
            await container.stop()
        await container.close()
        await asyncio.to_thread(remove_tree, folders.agent(name))


async def waiting_servers(servers: Collection[Server], proxy: Proxy) -> dict[str, str]:
    """The servers that may not be started before approval, and why."""
    waiting = {}
    for server in servers:
        reasons = ["needs a secret"] if secrets_of(server) else []
        reasons += ["lists its tools only after a login"] if server.login else []
        if server.url and await proxy.needs_approval(server.url):
            asks = proxy.approved_hosts_only
            reasons.append(
                "is at a host that needs approval" if asks else "is at a private address"
            )
        if reasons:
            waiting[server.name] = " and ".join(reasons)
    return waiting
