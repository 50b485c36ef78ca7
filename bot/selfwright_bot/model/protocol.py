"""The seam between a turn and the model. Messages and tools have the Messages API's shape."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Protocol

from selfwright_bot.base.types import Json
from selfwright_bot.domain.usage import Usage


class ModelError(Exception):
    """The step failed for good. The message is one plain sentence, for the chat."""

    is_outage = True  # It is no fault of the request, which another model or a later try may take.


class Transient(ModelError):
    """Another attempt may not meet it. A provider raises it, and `Limiter` tries again."""

    def __init__(self, sentence: str, retry_after: float = 0) -> None:
        super().__init__(sentence)
        self.retry_after = retry_after


class Busy(Transient):
    """The model has more calls than it takes."""


class StaleThinking(ModelError):
    """The thinking blocks belong to another prompt. The same step works without them."""

    is_outage = False


class Unacceptable(ModelError):
    """Something in the request is at fault, such as an image."""

    is_outage = False

    def __init__(self, sentence: str, reason: str) -> None:
        super().__init__(sentence)
        self.reason = reason  # For an image or a PDF that is left out because of this.
        # Of the blocks at fault: the message, the block, and the one in that.
        self.paths: Collection[tuple[int, ...]] = ()
        self.most_images = 0  # Set if it would do to send no more than these.


class ContextFull(Unacceptable):
    """The conversation no longer fits."""


class StopReason(Enum):
    DONE = auto()
    TOOLS = auto()  # Run the calls in the content.
    PAUSED = auto()  # Ask again, adding nothing.
    CUT_OFF = auto()  # Out of output tokens.
    FULL = auto()  # Out of context.
    DECLINED = auto()


@dataclass(frozen=True)
class Request:
    messages: list[Json]
    system: Sequence[str] = ()  # In parts. Other conversations have the first one too.
    tools: Sequence[Json] = ()
    keep_an_hour: bool = False  # In the prompt cache, where there is a choice.


@dataclass(frozen=True)
class Step:
    # Safe to store and send back: no blank text, and no call unless `stop` is TOOLS. May be empty.
    content: list[Json]
    stop: StopReason
    usage: Usage = field(default_factory=Usage)
    searches: Sequence[object] = ()  # For each that the server made itself: pages, or an error.

    @property
    def calls(self) -> list[Json]:
        return [block for block in self.content if block["type"] == "tool_use"]

    @property
    def text(self) -> str:
        return "".join(block["text"] for block in self.content if block["type"] == "text")


class Model(Protocol):
    name: str  # As in the settings.

    async def step(self, request: Request, on_text: Callable[[str], None]) -> Step:
        """One attempt. `on_text` gets all of the text so far."""


def is_claude(name: str) -> bool:
    """Only Claude takes marks for the cache, and binds its thinking to the prompt."""
    return "claude" in name.lower()
