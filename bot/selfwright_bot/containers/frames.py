"""What a runner may say on the link (docs/link.md). It is checked, as it goes on to the model."""

import json
import math
import re
from typing import Annotated, Literal, TypeVar

from pydantic import (
    AfterValidator,
    Base64Bytes,
    BaseModel,
    Field,
    StringConstraints,
    ValidationError,
)

from selfwright_bot.base.types import Json
from selfwright_bot.domain.text import mended

VERSION = 1
LARGEST_FRAME = 16 * 2**20
LARGEST_HELLO = 4096
_MOST_TEXT = 400_000  # Of a result. The model gets half as much at most.
ServerStatus = Literal["starting", "connected", "failed"]
Checked = TypeVar("Checked", bound=BaseModel)
_SURROGATE = re.compile(rb"\\u[dD][89a-fA-F]")


class BadFrame(Exception):
    """Says what is wrong with it, as a reason for ending the link."""


def checked(model: type[Checked], frame: Json) -> Checked:
    try:
        return model.model_validate(frame)
    except ValidationError as error:  # It holds the whole frame, too much to hand back.
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"]))
        raise BadFrame(f"It sent a bad {where}: {first['msg']}.") from None


def parse(line: bytes) -> Json:
    """Half characters and numbers such as NaN are mended: no request or store could hold them."""
    frame = json.loads(line.decode(), parse_float=_finite, parse_constant=_finite)
    if _SURROGATE.search(line):
        frame = mended(frame)
    if not isinstance(frame, dict):
        raise ValueError("a frame must be an object")
    return frame


def parse_large(line: bytes) -> Json:
    """For another process. It hands back only what is used, which is quick to take in."""
    frame = parse(line)
    if frame["type"] == "state":
        return {"type": "state", **checked(RunnerState, frame).model_dump()}
    if frame["type"] != "result" or not isinstance(frame["id"], str):
        return {"type": frame["type"] if frame["type"] == "pong" else None}
    result, room = checked(ToolResult, frame), _MOST_TEXT
    for block in result.content:
        if isinstance(block, TextBlock):
            block.text = block.text[:room]
            room -= len(block.text)
    return {"type": "result", "id": frame["id"], **result.model_dump()}


def _finite(text: str) -> float | None:
    return number if math.isfinite(number := float(text)) else None


def _plain_object(schema: Json) -> Json:
    if schema.get("type") != "object" or schema.keys() & {"oneOf", "anyOf", "allOf"}:
        raise ValueError("a tool's schema must be a plain object")
    return schema


class Hello(BaseModel):
    type: Literal["hello"]
    version: int
    boot: str


class RunnerTool(BaseModel):
    name: Annotated[str, StringConstraints(pattern=r"^[a-zA-Z0-9_-]{1,128}$")]
    description: str = ""
    input_schema: Annotated[Json, AfterValidator(_plain_object)]
    # Of a server's tool, for its rule. The model is not sent these.
    own_name: str = Field("", max_length=1000, exclude_if=lambda name: not name)
    hints: dict[str, bool] = Field({}, max_length=20, exclude_if=lambda hints: not hints)


class ServerState(BaseModel):
    name: str
    status: ServerStatus
    error: str | None = None
    tools: list[str] = []
    instructions: str = ""


class RunnerState(BaseModel):
    tools: list[RunnerTool]
    servers: list[ServerState] = []


class FilePiece(BaseModel):
    name: Annotated[str, StringConstraints(pattern=r"^[0-9]{1,24}\.[\w+.-]{1,24}$")]
    data: Base64Bytes


class TextBlock(BaseModel):
    type: Literal["text"] = "text"
    text: str


class ImageSource(BaseModel):
    type: Literal["base64"]
    media_type: Literal["image/jpeg", "image/png", "image/gif", "image/webp"]
    data: str


class ImageBlock(BaseModel):
    type: Literal["image"]
    source: ImageSource


class ToolResult(BaseModel):
    content: list[Annotated[TextBlock | ImageBlock, Field(discriminator="type")]] = Field(
        max_length=1000
    )
    is_error: bool = False

    @classmethod
    def of(cls, text: str, *, is_error: bool = False) -> "ToolResult":
        return cls(content=[TextBlock(text=text)], is_error=is_error)

    @property
    def text(self) -> str:
        return "\n".join(block.text for block in self.content if isinstance(block, TextBlock))


class Interrupted(ToolResult):
    """The link ended during the call. Only the bot makes one: no frame can."""

    is_a_servers: bool = False  # An isolated server's container went, and not the agent's.

    def __init__(self) -> None:
        text = "Interrupted, outcome unknown. Check what happened before you run it again."
        super().__init__(content=[TextBlock(text=text)], is_error=True)


class CutShort(ToolResult):
    """The bot itself stopped the container during the call, so that is no crash."""

    def __init__(self, why: str) -> None:
        text = f"Cut short, since {why}. Check how far it got before you run it again."
        super().__init__(content=[TextBlock(text=text)], is_error=True)


class Withheld(ToolResult):
    """The gate did not let the call through. Only the bot makes one."""

    outcome: Literal["waiting", "denied", "refused"] = "refused"

    def __init__(self, text: str, outcome: Literal["waiting", "denied", "refused"]) -> None:
        super().__init__(content=[TextBlock(text=text)], is_error=outcome != "waiting")
        self.outcome = outcome
