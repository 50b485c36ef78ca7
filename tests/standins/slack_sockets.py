"""Slack's side of Socket Mode: one socket for each event, and again until it is acknowledged."""

import asyncio
import itertools
import json
import secrets
from contextlib import suppress

from aiohttp import WSMsgType, web


class Sockets:
    """Used on the stand-in's own loop, apart from reading what it holds."""

    def __init__(self, notify):
        self.open = []
        self.opened = 0
        self.lingering = 0  # How many more hellos count a connection that is long gone.
        self.accepting = True
        self.ack_seconds = 3
        self.unacknowledged = {}  # By envelope id.
        self.responses = {}  # What each interaction was acknowledged with, by envelope id.
        self.retries = 0
        self._notify = notify
        self._tickets = set()
        self._waiting = []
        self._sent_on = {}
        self._dead = set()
        self._turn = itertools.count()

    def ticket(self):
        self._tickets.add(ticket := secrets.token_hex(8))
        return ticket

    async def serve(self, request):
        if not self.accepting or len(self.open) >= 10:
            raise web.HTTPServiceUnavailable
        if request.query.get("ticket") not in self._tickets:
            raise web.HTTPUnauthorized
        self._tickets.remove(request.query["ticket"])
        socket = web.WebSocketResponse(autoping=False)
        await socket.prepare(request)
        connections = len(self.open) + 1 + bool(self.lingering)
        self.lingering = max(self.lingering - 1, 0)
        await socket.send_json({"type": "hello", "num_connections": connections})
        self.open.append(socket)
        self.opened += 1
        try:
            await self._flush()
            async for frame in socket:
                if socket in self._dead:
                    continue
                if frame.type is WSMsgType.PING:
                    await socket.pong(frame.data)
                elif frame.type is WSMsgType.TEXT:
                    ack = json.loads(frame.data)
                    envelope = self.unacknowledged.pop(ack["envelope_id"], None)
                    if envelope and envelope["type"] == "interactive":
                        self.responses[ack["envelope_id"]] = ack.get("payload", {})
                    self._notify()
        finally:
            self.open.remove(socket)
            for envelope_id in [id for id, used in self._sent_on.items() if used is socket]:
                self._retry(envelope_id)
            self._notify()
        return socket

    async def deliver(self, kind, payload):
        id = self._queue({"type": kind, "payload": payload, "retry_attempt": 0})
        await self._flush()
        return id

    async def send_raw(self, text):
        await self.open[-1].send_str(text)

    async def ask_to_reconnect(self):
        await self.open[-1].send_json({"type": "disconnect", "reason": "refresh_requested"})

    async def go_dead(self):
        self._dead.update(self.open)

    def _queue(self, envelope):
        envelope = {**envelope, "envelope_id": secrets.token_hex(8)}
        self.unacknowledged[envelope["envelope_id"]] = envelope
        self._waiting.append(envelope)
        return envelope["envelope_id"]

    async def _flush(self):
        while self._waiting and self.open:
            envelope = self._waiting.pop(0)
            socket = self.open[next(self._turn) % len(self.open)]
            self._sent_on[envelope["envelope_id"]] = socket
            loop = asyncio.get_running_loop()
            loop.call_later(self.ack_seconds, self._retry, envelope["envelope_id"])
            if socket not in self._dead:
                with suppress(ConnectionError):
                    await socket.send_json(envelope)
        self._notify()

    def _retry(self, envelope_id):
        """Events come three more times, though sooner than from Slack. Taps never do."""
        self._sent_on.pop(envelope_id, None)
        envelope = self.unacknowledged.get(envelope_id)
        if envelope and envelope["type"] == "events_api" and envelope["retry_attempt"] < 3:
            self.retries += 1
            attempt = envelope["retry_attempt"] + 1
            self._queue({**envelope, "retry_attempt": attempt, "retry_reason": "timeout"})
            del self.unacknowledged[envelope_id]
            self._flushing = asyncio.ensure_future(self._flush())
