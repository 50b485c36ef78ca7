"""The address that a login ends at. It holds a code, so it is kept out of all that is stored."""

import re

# Nothing listens there. Providers have it on file, so it must never change.
REDIRECT = "http://127.0.0.1:47211/selfwright-login/{issuer_hash}"

# From its path on, since browsers hide the scheme. The link that leads to it has it escaped.
_ADDRESS = re.compile(r"/selfwright-login/\w*/?\?[^\s<>|\"`]*")
_EITHER = re.compile(r"selfwright-login(?:/\w*/?\?|%2F)\S*")


def mentions_login(text: str) -> bool:
    """Whether it holds a login's link, or the address that this ends at."""
    return _EITHER.search(text) is not None


def without_logins(text: str) -> str:
    return _EITHER.sub("[the rest of this login address is hidden]", text)


def address_in(text: str) -> str:
    """The longest, since a chat may show a shortened copy beside the whole one."""
    found = max(_ADDRESS.findall(text), key=len, default="")
    path = found.replace("&amp;", "&").partition("#")[0].rstrip(".,;:!?)]'*")
    return path and REDIRECT.partition("/selfwright")[0] + path


def has_other_words(text: str) -> bool:
    return any(re.search(r"\w", word) and "/selfw" not in word for word in text.split())
