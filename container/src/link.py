"""Our end of the link: answers the bot's messages, and runs each call in a thread."""

import json
import socket
import sys
import threading
import time
from contextlib import suppress
from typing import Any

import processes
import results
from calls import Tool, ToolError, this_call
from forwards import Forwards
from servers import Server

VERSION = 1
FRAME_BYTES = 16 * 1024 * 1024
PATIENCE_SECONDS = 600
PARTING_SECONDS = 2
_PIECE_BYTES = 300_000


class Link:
    def __init__(self, tools: list[Tool], forwards: Forwards | None = None) -> None:
        self._tools = tools
        self._forwards = forwards or Forwards("/run/link/proxy.sock")
        self._servers: list[Server] = []
        self._welcomed = False
        self._last_state: object = None
        self._socket: socket.socket | None = None
        self._sending = threading.RLock()
        self._calls: dict[str, tuple[threading.Thread, threading.Event]] = {}

    def run(self, path: str, boot: str) -> None:
        try:
            self._keep_connected(path, boot)
        finally:
            for server in self._servers:
                server.stop()
            _wait_briefly([server.thread for server in self._servers])

    def _keep_connected(self, path: str, boot: str) -> None:
        last_heard = time.monotonic()
        while (alone := time.monotonic() - last_heard) < PATIENCE_SECONDS:
            with socket.socket(socket.AF_UNIX) as connection, suppress(OSError):
                connection.connect(path)
                if self._converse(connection, boot):
                    last_heard = time.monotonic()
            time.sleep(min(0.02 + alone / 10, 0.5))
        sys.exit(f"No bot has answered on {path} for {PATIENCE_SECONDS} seconds.")

    def _converse(self, connection: socket.socket, boot: str) -> bool:
        """Serve one connection to its end. True if a bot spoke on it."""
        heard = False
        try:
            with self._sending:
                self._socket, self._welcomed = connection, False
                self._send(type="hello", version=VERSION, boot=boot)
            with connection.makefile("rb") as lines, suppress(OSError):
                while (line := lines.readline(FRAME_BYTES + 1)).endswith(b"\n"):
                    heard = True
                    self._handle(line)
        finally:
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)  # Frees a thread that is stuck sending.
            self._end_calls()
        return heard

    def _handle(self, line: bytes) -> None:
        try:
            message = json.loads(line)
        except (ValueError, RecursionError):
            return
        match message:
            case {"type": "ping"}:
                self._send(type="pong")
                self._forwards.listen()
            case {"type": "welcome"}:
                self._forwards.follow(message.get("forwards") or [])  # Before servers need them.
                self._welcome(message.get("servers") or [])
            case {"type": "call", "id": str(call_id)}:
                self._forwards.listen()
                conversation = str(message.get("conversation"))
                tool, arguments = message.get("tool"), message.get("input", {})
                self._begin(call_id, tool, arguments, conversation, message.get("files"))
            case {"type": "cancel", "id": str(call_id)} if call := self._calls.get(call_id):
                call[1].set()
            case {"type": "stop", "conversation": str(conversation)}:
                processes.end_conversation(conversation)
            case {"type": "refused"}:
                sys.exit(f"The bot refused this container: {message.get('reason')}")

    def _send(self, **message: Any) -> None:
        line = json.dumps(message).encode() + b"\n"
        with self._sending, suppress(OSError):  # The reader notices a lost connection.
            if self._socket:
                self._socket.sendall(line)

    def _welcome(self, specs: list[dict[str, Any]]) -> None:
        kept = [server for server in self._servers if server.spec in specs]
        for server in self._servers:
            if server not in kept:
                server.stop()
        known = [server.spec for server in kept]
        added = [Server(spec, self._send_state) for spec in specs if spec not in known]
        with self._sending:
            self._servers = sorted(kept + added, key=lambda server: specs.index(server.spec))
            self._welcomed, self._last_state = True, None
            self._send_state()
        for server in added:
            server.start()

    def _send_state(self) -> None:
        with self._sending:
            tools = {tool.name: tool.definition for tool in self._tools}
            servers = []
            for server in self._servers:
                status, error, offered = server.now
                tools |= {tool.name: tool.definition for tool in offered}
                names = [tool.name for tool in offered]
                servers.append(
                    {"name": server.spec["name"], "status": status, "error": error, "tools": names}
                    | ({"instructions": server.instructions} if server.instructions else {})
                )
            if self._welcomed and (tools, servers) != self._last_state:
                self._last_state = tools, servers
                self._send(type="state", tools=list(tools.values()), servers=servers)

    def _begin(
        self,
        call_id: str,
        name: object,
        arguments: object,
        conversation: str,
        folder: object = None,
    ) -> None:
        cancelled = threading.Event()

        def hand_over(file: str, data: bytes) -> str:
            import base64

            for start in range(0, len(data) or 1, _PIECE_BYTES):
                piece = base64.b64encode(data[start : start + _PIECE_BYTES]).decode()
                self._send(type="file", id=call_id, name=file, data=piece)
            return f"{folder}/{file}"

        def work() -> None:
            this_call.hand_over = hand_over if folder else None
            this_call.cancelled, this_call.conversation = cancelled, conversation
            this_call.progress = lambda line: self._send(type="progress", id=call_id, text=line)
            began = time.monotonic()
            result = results.of(lambda: self._find(name).run(arguments))
            result["content"] += map(results.text, self._forwards.news(conversation, began))
            with self._sending:
                del self._calls[call_id]
                if not cancelled.is_set():
                    self._send(type="result", id=call_id, **result)

        def start() -> None:
            thread = threading.Thread(target=work, daemon=True)
            self._calls[call_id] = thread, cancelled
            thread.start()

        if call_id in self._calls:
            return
        try:
            processes.patiently(start)
        except RuntimeError:
            del self._calls[call_id]
            self._send(type="result", id=call_id, **results.failure(results.NO_PROCESSES))

    def _find(self, name: object) -> Tool:
        for tool in self._tools + [tool for server in self._servers for tool in server.now[2]]:
            if tool.name == name:
                return tool
        for server in self._servers:
            status, error, _ = server.now
            if status != "connected" and str(name).startswith(f"mcp__{server.spec['name']}__"):
                starting = "is still starting. Try again in a moment."
                why = f"has failed, and will be restarted: {error}" if error else starting
                raise ToolError(f"Nothing was done. The server {server.spec['name']} {why}")
        raise ToolError(f"There is no tool named {name} now. Use one from your list.")

    def _end_calls(self) -> None:
        calls = list(self._calls.values())
        for _, cancelled in calls:
            cancelled.set()
        _wait_briefly([thread for thread, _ in calls])


def _wait_briefly(threads: list[threading.Thread]) -> None:
    """We may be about to exit, and these need a moment to end their processes."""
    deadline = time.monotonic() + PARTING_SECONDS
    for thread in threads:
        if thread.is_alive():
            thread.join(max(0, deadline - time.monotonic()))
