"""From a model's arguments to a host that can go on a card."""

from selfwright_bot.base.errors import Refused
from selfwright_bot.domain.hosts import hostname, parse_host
from selfwright_bot.domain.tools import Arguments
from selfwright_bot.proxy.server import REMOTE_SUFFIX, Proxy
from selfwright_workers.revision import Host


class NewHost(Arguments):
    host: str


async def wanted_host(given: NewHost, proxy: Proxy) -> tuple[Host, str]:
    """With a note for the model, if there is something that it should know."""
    host = parse_host(given.host)
    if hostname(host).endswith(REMOTE_SUFFIX):
        raise Refused("That name stands for an MCP server. Use add_mcp_server.")
    found = await proxy.look_up(hostname(host))
    # A name may resolve only later, as on a VPN. Where public hosts are open anyway, all that
    # an approval can add is its private addresses.
    private = found.private or not (found.resolves or proxy.approved_hosts_only)
    host = Host(name=host.name, private=private)
    if not (host.private or proxy.approved_hosts_only):
        raise Refused(
            f"{host.name} has no private address, so it needs no approval. "
            "If you can't reach it, check its spelling."
        )
    if hostname(host) in ("localhost", "127.0.0.1", "::1"):
        return host, "Unset no_proxy and NO_PROXY to use it, or it means your container."
    if not found.resolves:
        return host, (
            f"{hostname(host)} does not resolve on the bot's machine, and an approval won't "
            "change that. Say so. If it is misspelt, withdraw this request."
        )
    return host, ""
