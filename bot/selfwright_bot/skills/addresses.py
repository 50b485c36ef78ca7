"""The address of a repository, as people paste it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from urllib.parse import unquote, urlsplit

from selfwright_bot.base.errors import Refused
from selfwright_bot.domain.hosts import Endpoint

_PAGE = re.compile(r"(/.+?)/-/(?:tree|blob)/(.+)|(/[^/]+/[^/]+)/(?:tree|blob)/(.+)")
_COMMIT = re.compile("[0-9a-f]{40}")


def is_address(source: str) -> bool:
    return re.match(r"[\w+.-]+:|[\w.-]+@|(www\.)?git(hub|lab)\.com/", source) is not None


@dataclass(frozen=True)
class Address:
    repository: str
    ref: str = ""
    is_page: bool = False  # Then a path follows in `ref`, and only the refs tell where it begins.

    @classmethod
    def parse(cls, source: str) -> "Address":
        try:
            url = urlsplit(source if ":" in source else f"https://{source}")
            if url.scheme != "https" or not source.isprintable() or " " in source:
                raise ValueError
            host = Endpoint.of(url).authority("https")
        except ValueError:
            raise Refused(
                "A skill's source is a folder in your workspace, or a git URL with https, "
                "such as https://example.com/team/skills.git#v2."
            ) from None
        if url.username is not None:
            raise Refused(
                "Leave the login out of the URL. For a private repository, first ask for its "
                "host, with the header Authorization: Basic user:${NAME}."
            )
        if page := _PAGE.fullmatch(path := url.path.rstrip("/")):
            return cls(f"https://{host}{page[1] or page[3]}", unquote(page[2] or page[4]), True)
        return cls(f"https://{host}{path}", unquote(url.fragment))

    def resolve(self, refs: Mapping[str, str]) -> tuple[str, str]:
        """The commit, and the path that the address names in it."""
        parts = (self.ref or "HEAD").split("/")
        for end in range(len(parts), 0, -1) if self.is_page else [len(parts)]:
            ref, path = "/".join(parts[:end]), "/".join(parts[end:])
            if _COMMIT.fullmatch(ref):
                return ref, path
            for name in (f"refs/tags/{ref}^{{}}", f"refs/tags/{ref}", f"refs/heads/{ref}", ref):
                if name in refs:
                    return refs[name], path
        named = (re.fullmatch(r"refs/(?:heads|tags)/([^^]{1,100})", name) for name in refs)
        known = ", ".join([each[1] for each in named if each][:20]) or "none"
        raise Refused(
            f"{self.repository} has no branch or tag {self.ref or 'HEAD'}. End the URL with "
            f"#REF, where REF is a commit's 40 digits, or a branch or tag. It has: {known}."
        )
