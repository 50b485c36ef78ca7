"""What people do around a login: approve the server, open the link, and paste the address."""

import re

import httpx2

from tests.standins.model import call
from tests.support.served import card, exchange

LINK = re.compile(r"https?://\S+selfwright-login%2F[^\s>]+")


def approve(served, request, asker=None):
    """Returns the card as it ends, live or failed."""
    chat = served.slack
    [receipt] = served.calls(chat, *(asker or (chat.admin, chat.dm(chat.admin))), request)
    number = re.search(r'"change": (\d+)', receipt)
    assert number, receipt
    text = f"Change: {number[1]}\n"
    chat.sees(chat.admin_channel, text, timeout=240)  # A first server takes a build.
    shown = card(chat, text)
    chat.tap(chat.admin, shown, "Approve")

    def ended():
        now = [each for each in chat.shown(shown.room) if each.id == shown.id]
        return [each.text for each in now if re.search("Live|Failed|failed", each.text)]

    return chat.wait_for(ended)[0]


def add_server(served, name, provider, asker=None, **more):
    request = call("add_mcp_server", name=name, url=f"{provider.url}/mcp", **more)
    return approve(served, request, asker)


def links(chat, user):
    shown = chat.shown(chat.dm(user))
    return [link for each in shown for link in LINK.findall(" ".join([*each.links, each.text]))]


def next_link(chat, user, known=()):
    return chat.wait_for(lambda: [each for each in links(chat, user) if each not in known])[0]


def browse(link, account="someone"):
    """Allow access, and return the address that the browser ends on."""
    answer = httpx2.get(link, headers={"Cookie": f"account={account}"}, trust_env=False)
    return answer.headers["Location"]


def start(chat, user, server):
    """Send /login, and return the new link."""
    known = links(chat, user)
    chat.say(user, chat.dm(user), f"!login {server}")
    return next_link(chat, user, known)


def log_in(chat, user, server, account):
    address = browse(start(chat, user, server), account)
    exchange(chat, user, chat.dm(user), address, f"You are logged in to {server}")
    return address
