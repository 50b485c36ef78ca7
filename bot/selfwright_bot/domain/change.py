"""A change, and the states that it passes through."""

from enum import Enum

from selfwright_bot.base.errors import Refused
from selfwright_bot.domain.chat import Message, Person
from selfwright_bot.domain.checks import CheckResult
from selfwright_bot.domain.edits import Edit, FileDiff, RunnerVersion, is_source
from selfwright_bot.domain.rules import ListedTool
from selfwright_workers.revision import Frozen, Package

OPERATOR = Person("terminal:you", "the operator")


class State(Enum):
    ON_TRIAL = "on trial"
    AWAITING = "awaiting approval"
    APPLYING = "applying"
    LIVE = "live"
    REFUSED = "refused"
    REJECTED = "rejected"
    EXPIRED = "expired"
    WITHDRAWN = "withdrawn"
    FAILED = "failed"
    ROLLED_BACK = "rolled back"
    UNDONE = "undone"


MOVING = (State.ON_TRIAL, State.APPLYING)
OPEN = (State.AWAITING, *MOVING)


class AlreadyThere(Refused):
    """A part of a request needs no change."""


class Asker(Frozen):
    conversation: int
    cause: Message
    resumes: bool  # Whether the outcome starts a turn. It does not if a command asked.
    withdrew: bool = False  # It stays open for another space.


class Findings(Frozen):
    """What a trial found."""

    brings: tuple[Package, ...] = ()
    added_bytes: int = 0
    commands: tuple[str, ...] = ()
    tools: dict[str, list[str]] = {}  # By server: names alone, from before tools had rules.
    listed: dict[str, list[ListedTool]] = {}  # By server.
    skipped: tuple[str, ...] = ()  # What may not run before approval, and so is tried after it.
    tests: str = ""  # How many passed, if any were run.
    rewritten_tests: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()  # About its packages.
    looked_up: tuple[str, ...] = ()  # What the registries told of them, and what they did not.
    checks: tuple[CheckResult, ...] = ()
    team_mode: bool = False  # It decides where servers run.


class Reversal(Frozen):
    of: int
    automatic: bool


class Part(Frozen):
    """A task's place in a feature of several."""

    number: int
    of: int

    def __str__(self) -> str:
        return f"{self.number} of {self.of}"


class Reworked(Frozen):
    """What an admin asked for on the last card, and what the builder changed for it."""

    by: str
    words: str
    since: list[Edit]


class Authorship(Frozen):
    """The builder's task that a change of source comes from."""

    builder: str
    name: str
    scope: tuple[str, ...]
    task: int | None = None
    part: Part | None = None
    follows: int | None = None  # The change of the part below, which has to be live first.
    reworked: Reworked | None = None


class Import(Frozen):
    """The folder that a change comes from. The operator asked for it, in no conversation."""

    name: str
    left_out: tuple[str, ...] = ()  # Each part, and why.
    pins: tuple[Package, ...] = ()  # Of what comes along.


class Change(Frozen):
    """Its state is set by `transitions.transition` alone."""

    id: int
    agent: str
    audience: str = ""  # Its agent's, if that was private. Outside it, only the card shows this.
    state: State = State.ON_TRIAL
    at: float
    askers: list[Asker]
    reason: str
    asked: list[Edit]
    reverses: Reversal | None = None
    authorship: Authorship | None = None
    imported: Import | None = None

    diffs: dict[str, FileDiff] = {}  # Of its files: see `edits.compare`.

    # From its trial. An approval is of exactly this.
    edits: list[Edit]
    findings: Findings = Findings()
    base: int | None = None  # The revision that it was tried on top of.
    candidate: int | None = None
    card: str = ""
    remind_at: float | None = None
    expires_at: float = 0

    approvers: list[Person] = []
    revisers: list[str] = []  # Admins who tapped Request changes, and have yet to say which.
    found_later: Findings = Findings()  # After approval, which leaves the card's own as they are.
    outcome: str = ""  # Who ended it, or why it failed.

    # Once live.
    applied: list[Edit] = []
    replaced: int | None = None  # The revision that ran before.
    revision: int | None = None
    live_at: float = 0  # For its age alone. The store numbers changes as they go live.

    @property
    def content(self) -> str:
        """What it does, as the audit log hashes it."""
        return "\n".join(edit.model_dump_json() for edit in self.edits)

    @property
    def people(self) -> list[Person]:
        """Who asked for it."""
        return [OPERATOR] if self.imported else [each.cause.sender for each in self.askers]

    @property
    def follows(self) -> int | None:
        return self.authorship.follows if self.authorship else None

    @property
    def listed(self) -> dict[str, list[ListedTool]]:
        """The tools of each new server, from before approval or after."""
        return self.found_later.listed | self.findings.listed

    @property
    def checks(self) -> tuple[CheckResult, ...]:
        """As they last ran."""
        return self.found_later.checks or self.findings.checks

    @property
    def is_upgrade(self) -> bool:
        return not self.reverses and any(
            isinstance(edit.after, RunnerVersion) for edit in self.asked
        )

    @property
    def named_tests(self) -> list[str] | None:
        """The test files that it may rewrite. None if no tests are to run."""
        if self.is_upgrade:
            return [edit.key for edit in self.asked]
        if self.imported:
            return [edit.key for edit in self.asked if is_source(edit)] or None
        return list(self.authorship.scope) if self.authorship else None
