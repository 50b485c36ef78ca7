"""A builder's task."""

from enum import Enum

from pydantic import BaseModel

from selfwright_bot.domain.change import Part
from selfwright_bot.domain.chat import Message
from selfwright_bot.domain.edits import Edit
from selfwright_workers.revision import Check, Package


class Stage(Enum):
    QUEUED = "queued"
    WORKING = "working"
    PASSED = "passed"
    ENDED = "ended"  # With nothing to submit.


class Ending(BaseModel):
    """How a task ended with no report. Its status follows once the draft has been read."""

    how: str
    said: str = ""
    wakes: bool = True


class Rework(BaseModel):
    """Why a task is done again: an admin has asked for changes on its card."""

    change: int
    by: str
    words: str
    above: tuple[int, ...] = ()
    check: Check | None = None  # The request's. The builder may replace it, as after a rename.


class Assignment(BaseModel):
    id: int | None = None  # Once it is stored.
    builder: str
    conversation: int  # The builder's.
    cause: Message
    text: str
    scope: tuple[str, ...]  # Empty for the whole draft.
    base: int  # The revision that the draft is a copy of.
    deadline: float
    stage: Stage = Stage.WORKING
    refusals: int = 0
    ending: Ending | None = None
    frozen: list[Edit] = []  # Once it has passed.
    submitted: bool = False
    packages: list[Package] = []  # The draft is tested with these, and they go on its card.
    lacking: list[Edit] = []  # A draft that kept every rule, and failed for want of a package.
    change: int | None = None  # That it was submitted as.
    part: Part | None = None
    below: int | None = None  # The task of the part that it starts on.
    rework: Rework | None = None

    card: str = ""  # With which its person confirms it.
    confirm_by: float = 0
    confirmed: bool = False
    rejected: bool = False

    @property
    def number(self) -> int:
        return self.part.number if self.part else 1
