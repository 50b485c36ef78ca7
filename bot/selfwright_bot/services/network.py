"""This machine's own way out: its proxy variables, and the certificates that it trusts."""

import os
import re
import ssl
import urllib.request
from urllib.parse import urlsplit

from selfwright_bot.base.errors import CannotStart
from selfwright_bot.base.settings import Settings
from selfwright_workers.socks import bridge_to, is_socks, socks_settings

_SCHEMES = ("http", "https", "socks", "socks4", "socks4a", "socks5", "socks5h")
_PROXY_VARIABLE = re.compile(r"(https?|all)_proxy", re.IGNORECASE)
_replaced: dict[str, str | None] = {}  # The variables that `prepare_network` changed, as they were.


def check_network(settings: Settings) -> None:
    for kind, url in urllib.request.getproxies_environment().items():
        if kind in ("http", "https", "all") and not _is_proxy_url(url):
            name = f"{kind}_proxy" if f"{kind}_proxy" in os.environ else f"{kind.upper()}_PROXY"
            raise CannotStart(
                f"{name} is not a proxy's address. Unset it, or set it to one such as "
                "http://HOST:3128 or socks5://USER:PASSWORD@HOST:1080, with a password's "
                "punctuation written as in a URL (%23 for #)."
            )
    bundles = {
        "SELFWRIGHT_CA_BUNDLE": settings.ca_bundle,
        "SSL_CERT_FILE": os.environ.get("SSL_CERT_FILE"),
    }
    for name, file in bundles.items():
        try:
            if file:
                ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(file)
        except OSError:
            raise CannotStart(
                f"No certificates can be read from {file}. Set {name} to a file of PEM "
                "certificates, or unset it. `openssl x509 -inform der` converts a DER file."
            ) from None


def prepare_network(settings: Settings) -> None:
    """Call this before any client is made. All of them read the variables that it sets."""
    check_network(settings)
    given = urllib.request.getproxies_environment()
    changes: dict[str, str | None] = {
        name: None
        for name, url in os.environ.items()
        if _PROXY_VARIABLE.fullmatch(name) and is_socks(url)
    }
    bare = {kind: url for kind in ("http", "https") if "://" not in (url := given.get(kind, "://"))}
    usable = {kind: f"http://{url}" for kind, url in bare.items()}
    usable |= {kind: bridge_to(url) for kind, url in socks_settings().items()}
    for kind, url in usable.items():
        changes |= {f"{kind}_proxy": url, f"{kind.upper()}_PROXY": url}
    for name, value in changes.items():
        _replaced.setdefault(name, os.environ.pop(name, None))
        if value:
            os.environ[name] = value


def environment_as_given() -> dict[str, str]:
    """For other processes, whose containers can't reach our loopback."""
    return {name: value for name, value in (os.environ | _replaced).items() if value is not None}


def _is_proxy_url(text: str) -> bool:
    try:
        url = urlsplit(text if "://" in text else f"http://{text}")
        named = re.fullmatch(r"[\w.:%-]+", url.hostname or "") and url.port != 0
    except ValueError:
        return False
    return bool(named and url.scheme in _SCHEMES and re.fullmatch(r"\S+", text))
