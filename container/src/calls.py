"""What a tool is, and what it can use while it is called."""

import threading
from collections.abc import Callable
from typing import Any, NamedTuple

Block = dict[str, Any]  # A text or image block of the Messages API.
Content = str | list[Block]


class Tool(NamedTuple):
    name: str
    description: str
    schema: dict[str, Any]
    run: Callable[[Any], Content]

    @property
    def definition(self) -> dict[str, Any]:
        return {"name": self.name, "description": self.description, "input_schema": self.schema}


class ToolError(Exception):
    """Ends a call with an error result. Say what went wrong and what to do next."""

    def __init__(self, content: Content) -> None:
        super().__init__(content)
        self.content = content


class _Call(threading.local):
    def __init__(self) -> None:
        self.cancelled = threading.Event()
        self.conversation = ""
        # Shows a line in the chat. The link has a rate limit, so once in 2 s is the most.
        self.progress: Callable[[str], None] = lambda line: None
        # In an isolated server's container: sends a file to the caller, and returns its path.
        self.hand_over: Callable[[str, bytes], str] | None = None


# Each call has a thread of its own. A tool that takes long should watch `this_call.cancelled`.
this_call = _Call()
