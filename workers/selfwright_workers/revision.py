"""A revision: all that defines an agent's environment."""

import hashlib
import re
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    ValidationInfo,
    field_validator,
    model_validator,
)

Manager = Literal["apt", "npm", "pip"]
Rule = Literal["allow", "ask", "admin", "deny"]

_PIP_WORD = r"[a-z0-9]+(?:-[a-z0-9]+)*"
_NAMES: dict[Manager, str] = {
    # To apt a trailing "-" means "remove". A trailing "+" is part of real names, such as g++, and
    # a "." would match any character, so a build also checks that apt knows the exact name.
    "apt": r"[a-z0-9][a-z0-9+.-]*[a-z0-9+]",
    "npm": r"(?:@[A-Za-z0-9][\w.-]*/[\w-]|[A-Za-z0-9])[\w.-]*",
    "pip": rf"{_PIP_WORD}(?:\[{_PIP_WORD}(?:,{_PIP_WORD})*\])?",
}
_VERSIONS: dict[Manager, str] = {
    "apt": r"(?:\d+:)?\d(?:[A-Za-z0-9.+~-]*[A-Za-z0-9~+])?",
    "npm": r"\d+(?:\.\d+(?:\.\d+(?:-[A-Za-z0-9.-]+)?(?:\+[A-Za-z0-9.-]+)?)?)?",
    "pip": r"(?:\d+!)?\d+(?:\.\d+)*(?:\.?(?:a|b|rc|post|dev)\d+)*(?:\+[a-z0-9]+(?:\.[a-z0-9]+)*)?",
}
# Each tool takes a name with such an ending for a file in the current folder.
_FILE_ENDINGS: dict[Manager, str] = {
    "apt": r"\.(?:u?deb|ddeb|dsc|changes)",
    "npm": r"\.(?:tgz|tar|tar.gz)",
    "pip": r"\.(?:whl|zip|egg|tgz|tbz|txz|tlz|tar|tar\.\w+)(?:\[.*)?",
}
_VERSION_SIGNS: dict[Manager, str] = {"apt": "=", "npm": "@", "pip": "=="}
_EXAMPLES: dict[Manager, str] = {
    "apt": "jq or jq=1.6-2",
    "npm": "prettier or @acme/report@2.4.1",
    "pip": "requests or requests==2.32.0",
}
_LONGEST_NAME = 214  # npm's own limit, and the highest of the three.
_PRIVATE = " (private)"
_SERVER_NAME = r"[a-z0-9](?:[a-z0-9-]{0,30}[a-z0-9])?"
_SOURCE_PATH = r"src(?:/(?!\.\.?(?:/|$))[\w.][\w.+-]{0,99})+"


def _matches(pattern: str, text: str) -> bool:
    return len(text) <= _LONGEST_NAME and re.fullmatch(pattern, text, re.ASCII) is not None


def _is_file(manager: Manager, text: str) -> bool:
    return _matches(f".*{_FILE_ENDINGS[manager]}", text.lower())


def _checked_name(manager: Manager, text: str) -> str:
    name = text.lower() if manager != "npm" and text.isascii() else text
    if manager == "pip":
        name = re.sub(r"[-_.]+", "-", name)
    if not _matches(_NAMES[manager], name) or _is_file(manager, text):
        raise ValueError(
            f"{text[:80]!r} is not the name of a package in {manager}'s registry; "
            f"write a name with an optional exact version, such as {_EXAMPLES[manager]}."
        )
    return name


def _checked_version(manager: Manager, text: str) -> str:
    if not _matches(_VERSIONS[manager], text) or _is_file(manager, text):
        raise ValueError(
            f"{text[:80]!r} is not an exact {manager} version; "
            f"give one or leave it out, as in {_EXAMPLES[manager]}."
        )
    return text


def _sent_if_set(default: object) -> Any:
    """A field that version 0.1.0 lacks. Its workers refuse it, and its hashes don't cover it."""
    return Field(default, exclude_if=lambda value: value == default)


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Package(Frozen):
    """A package from a registry. Its name and version can't be a flag, URL, path or shell text."""

    manager: Manager
    name: str  # For pip, with any extras: "httpx[http2]".
    version: str | None = None  # Exact once built.

    @classmethod
    def parse(cls, manager: Manager, text: str) -> Self:
        """Read a package as people type it, or raise `ValueError` with one plain sentence."""
        text = text.strip()
        # An npm scope begins with the sign that otherwise marks the version.
        rest, sign, version = text[1:].partition(_VERSION_SIGNS[manager])
        name = _checked_name(manager, text[:1] + rest)
        if not sign or version == "latest":
            return cls(manager=manager, name=name)
        return cls(manager=manager, name=name, version=_checked_version(manager, version))

    @field_validator("name", "version")
    @classmethod
    def _from_a_registry(cls, text: str | None, info: ValidationInfo) -> str | None:
        if text is None or "manager" not in info.data:
            return text
        check = _checked_name if info.field_name == "name" else _checked_version
        return check(info.data["manager"], text)

    @property
    def bare_name(self) -> str:
        return self.name.partition("[")[0]

    @property
    def key(self) -> str:
        return f"{self.manager} {self.bare_name}"

    @property
    def spec(self) -> str:
        """As its manager takes it, and as `parse` reads it."""
        if self.version is None:
            return self.name
        return f"{self.name}{_VERSION_SIGNS[self.manager]}{self.version}"


class Server(Frozen):
    """An MCP server: a command, or a URL. `env` and `headers` hold secrets by name only."""

    name: str  # Part of its tools' names, and a DNS label.
    command: str | None = None
    args: tuple[str, ...] = ()
    env: dict[str, str] = {}
    url: str | None = None
    headers: dict[str, str] = {}
    private: bool = False  # The url may lead to a private address, as it did when approved.
    tools: dict[str, Rule] = _sent_if_set({})  # By the server's own names for them.
    isolated: bool | None = _sent_if_set(None)  # None leaves it to the mode.
    login: Literal["shared", "personal"] | None = _sent_if_set(None)  # With OAuth.
    client_id: str | None = _sent_if_set(None)  # For a provider that registers no client itself.
    client_secret: str | None = _sent_if_set(None)  # By name only.
    # A build fills these in for `npx` and `uvx`: what was fetched, and the argv that runs it.
    package: Package | None = None
    dependencies: tuple[Package, ...] = ()
    launch: tuple[str, ...] = ()

    @field_validator("name")
    @classmethod
    def _plain_name(cls, name: str) -> str:
        if not _matches(_SERVER_NAME, name):
            raise ValueError(
                f"{name[:80]!r} can't be a server's name; use up to 32 lower-case letters, "
                "digits and inner hyphens, such as issue-tracker."
            )
        return name

    @model_validator(mode="after")
    def _one_way_to_reach_it(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError("Give a server either a command or a url, and not both.")
        return self

    @property
    def key(self) -> str:
        return f"server {self.name}"


class Host(Frozen):
    """A host that an admin has opened to an agent."""

    name: str  # "host:port", or "host" for all of its ports.
    # Part of what is approved, so that a public name can't later lead to a private address.
    private: bool = False
    headers: dict[str, str] = _sent_if_set({})  # The proxy adds them. Secrets go by name.
    methods: tuple[str, ...] = _sent_if_set(())  # If any, the proxy lets only these through.
    plain_http: bool = _sent_if_set(False)  # The headers may travel without TLS.

    @property
    def key(self) -> str:
        return f"host {self.name}"


def _read_host(value: object) -> object:
    if not isinstance(value, str):
        return value
    return Host(name=value.removesuffix(_PRIVATE), private=value.endswith(_PRIVATE))


def _write_host(host: Host) -> str | Host:
    return host if host.headers or host.methods else host.name + _PRIVATE * host.private


# In JSON a plain one is one string, which is what stored revisions and older workers have.
_HostAsText = Annotated[Host, BeforeValidator(_read_host), PlainSerializer(_write_host)]


class Skill(Frozen):
    """A folder with a SKILL.md. Its files are kept once, under their digest."""

    name: str = Field(pattern=r"^[a-z0-9][a-z0-9-]{0,63}$")
    description: str
    digest: str = Field(pattern=r"^[0-9a-f]{64}$")
    source: str = ""  # A git URL, unless the agent wrote it.
    path: str = ""  # In that repository.
    commit: str = ""

    @property
    def key(self) -> str:
        return f"skill {self.name}"


class Check(Frozen):
    """A shell command that shows that an ability works. Every later trial runs it again."""

    command: str

    @property
    def key(self) -> str:
        return f"check {hashlib.sha256(self.command.encode()).hexdigest()[:6]}"


class Instructions(Frozen):
    """Standing instructions that came with an import. The team's own are a note."""

    name: str  # The plugin's.
    text: str

    @property
    def key(self) -> str:
        return f"instructions {self.name}"


class Revision(Frozen):
    files: dict[str, str]  # "Dockerfile" and everything under "src/", by relative path.
    packages: tuple[Package, ...] = ()
    dependencies: tuple[Package, ...] = ()  # What came along with `packages`.
    servers: tuple[Server, ...] = ()
    hosts: tuple[_HostAsText, ...] = ()
    skills: tuple[Skill, ...] = _sent_if_set(())
    checks: tuple[Check, ...] = _sent_if_set(())
    instructions: tuple[Instructions, ...] = _sent_if_set(())
    stock: str = ""  # A digest of the shipped files that `files` began as, or was last merged with.

    @property
    def imported_instructions(self) -> list[str]:
        return [each.text for each in sorted(self.instructions, key=lambda each: each.name)]

    @field_validator("files")
    @classmethod
    def _only_its_own_files(cls, files: dict[str, str]) -> dict[str, str]:
        for path in files:
            if path != "Dockerfile" and not _matches(_SOURCE_PATH, path):
                raise ValueError(
                    f"{path[:80]!r} can't be part of a revision; keep to Dockerfile and paths "
                    "under src/ made of letters, digits, dots, hyphens and underscores."
                )
            if any(other.startswith(f"{path}/") for other in files):
                raise ValueError(f"{path!r} is both a file and a folder; rename one of them.")
        return files


def source_files(revision: Revision) -> dict[str, str]:
    """What its containers have in /app/src."""
    files = revision.files.items()
    return {path.removeprefix("src/"): text for path, text in files if path != "Dockerfile"}
