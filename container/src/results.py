"""Turns whatever a tool returns or raises into a result that the link and the model accept."""

import json
import re
from collections.abc import Callable
from typing import Any

import processes
from calls import Block, Content, ToolError, this_call
from output import shortened

_IMAGES_BYTES = 12_000_000  # With the text, this stays under the link's frame.
_IMAGES = 20
NO_PROCESSES = (
    "The container has reached its limit on processes or memory, so nothing new can start. "
    "End the processes that you no longer need, or wait for them, and try again."
)


def out_of_processes() -> str:
    """Makes room if it can, and says what happened."""
    processes.end_flood()
    return processes.untold.pop(this_call.conversation, NO_PROCESSES)


def of(call: Callable[[], object]) -> dict[str, Any]:
    try:
        return {"content": _blocks(call()), "is_error": False}
    except ToolError as error:
        return failure(error.content)
    except OSError as error:
        return failure(f"{error.filename}: {error.strerror}." if error.filename else str(error))
    except BaseException as error:  # Even a tool that calls sys.exit() must get its answer.
        import traceback

        return failure("The tool failed:\n" + "".join(traceback.format_exception(error, limit=-3)))


def failure(content: Content) -> dict[str, Any]:
    return {"content": _blocks(content), "is_error": True}


def text(words: str) -> Block:
    return {"type": "text", "text": words}


def well_formed(words: str) -> str:
    """Lone surrogates have no UTF-8 form, so the model's API refuses them."""
    return re.sub("[\ud800-\udfff]", "\ufffd", words)


def _blocks(content: object) -> list[Block]:
    blocks: list[Block] = []
    room, count = _IMAGES_BYTES, _IMAGES
    for part in content if isinstance(content, list) else [content]:
        match part:
            case {"type": "image", "source": {"data": str(data)} as source}:
                if len(data) <= room and count:
                    blocks.append({"type": "image", "source": source})
                    room, count = room - len(data), count - 1
                    continue
                words = "[An image was left out: the result is too large.]"
            case {"type": "text", "text": str(words)} | str(words):
                pass
            case _:
                words = "" if part is None else json.dumps(part, ensure_ascii=False, default=str)
        if words.strip():
            blocks.append(text(well_formed(words)))

    whole = "\n".join(block["text"] for block in blocks if "text" in block)
    if (short := shortened(whole)) != whole:
        return [text(short), *(block for block in blocks if "text" not in block)]
    return blocks or [text("(no output)")]
