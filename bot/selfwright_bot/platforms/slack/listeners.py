"""The Bolt app: what happens on a message, a tap, and the reason for a rejection."""

import asyncio
import json
import logging
from collections.abc import Coroutine

from slack_bolt.async_app import AsyncAck, AsyncApp, AsyncBoltRequest
from slack_bolt.authorization import AuthorizeResult
from slack_sdk.web.async_client import AsyncWebClient

from selfwright_bot.base.types import Json
from selfwright_bot.domain.chat import Person, Tap
from selfwright_bot.platforms.adapter import Receiver, TryLater, Undeliverable
from selfwright_bot.platforms.slack.api import call
from selfwright_bot.platforms.slack.cards import reason_form
from selfwright_bot.platforms.slack.incoming import message_from
from selfwright_bot.platforms.slack.parts import NO_PINGS, escape

log = logging.getLogger(__name__)


class Listeners:
    """No listener waits for Slack: answers go out in tasks, so the next event is not held up."""

    def __init__(
        self, client: AsyncWebClient, bot_user: str, receiver: Receiver, tasks: asyncio.TaskGroup
    ) -> None:
        self._client = client
        self._bot_user = bot_user
        self._receiver = receiver
        self._tasks = tasks
        bolt_log = log.getChild("bolt")
        bolt_log.setLevel(logging.ERROR)  # Its warnings are about events that we ignore on purpose.
        self._app = AsyncApp(
            name="selfwright",
            logger=bolt_log,
            # Given a token, Bolt checks it on the first event, and drops that if the check fails.
            client=AsyncWebClient(base_url=client.base_url),
            authorize=_authorize,
            process_before_response=True,
            request_verification_enabled=False,
        )
        self._app.event("message")(self._message)
        self._app.event("app_mention")(self._message)
        self._app.action("approve")(self._approve)
        self._app.action("reject")(self._reject)
        self._app.view("reason")(self._reason)

    async def handle(self, payload: Json) -> bool:
        """False if a listener failed: left unacknowledged, the event comes again."""
        response = await self._app.async_dispatch(
            AsyncBoltRequest(mode="socket_mode", body=payload)
        )
        return response.status < 500

    async def _message(self, event: Json) -> None:
        if message := message_from(event, self._bot_user):
            self._receiver.message(message)

    async def _approve(self, ack: AsyncAck, body: Json, action: Json) -> None:
        line = self._receiver.tap(Tap(_sender(body), action["value"], approve=True))
        await ack()
        self._answer(self._whisper(_origin(body), line))

    async def _reject(self, ack: AsyncAck, body: Json, action: Json) -> None:
        refusal = self._receiver.refusal(Tap(_sender(body), action["value"], approve=False))
        await ack()
        if refusal is None:
            self._answer(self._ask_why(body, action["value"]))
        else:
            self._answer(self._whisper(_origin(body), refusal))

    async def _reason(self, ack: AsyncAck, body: Json, view: Json) -> None:
        card, origin = json.loads(view["private_metadata"])
        reason = view["state"]["values"]["reason"]["reason"].get("value") or ""
        line = self._receiver.tap(Tap(_sender(body), card, approve=False, reason=reason.strip()))
        await ack()
        self._answer(self._whisper(origin, line))

    async def _ask_why(self, body: Json, card: str) -> None:
        form = reason_form(json.dumps([card, _origin(body)]))
        try:
            await call(self._client.views_open(trigger_id=body["trigger_id"], view=form))
        except (TryLater, Undeliverable) as error:
            await self._whisper(_origin(body), f"Not rejected yet. {error} Tap Reject again.")

    async def _whisper(self, origin: Json, line: str) -> None:
        await call(self._client.chat_postEphemeral(text=escape(line), **origin, **NO_PINGS))

    def _answer(self, answer: Coroutine[None, None, None]) -> None:
        async def attempt() -> None:
            try:
                await answer
            except (TryLater, Undeliverable) as error:
                log.warning("A tap could not be answered. %s", error)

        self._tasks.create_task(attempt())


async def _authorize(enterprise_id: str | None, team_id: str | None) -> AuthorizeResult:
    return AuthorizeResult(enterprise_id=enterprise_id, team_id=team_id)


def _sender(body: Json) -> Person:
    user = body["user"]
    return Person(f"slack:{user['id']}", user.get("name") or user["id"])


def _origin(body: Json) -> Json:
    """Who tapped, and where they are looking."""
    message = body.get("message", {})
    thread = message.get("thread_ts")
    return {
        "channel": body["channel"]["id"],
        "user": body["user"]["id"],
        # A card that has replies is its own thread's parent, but is shown in the channel.
        "thread_ts": None if thread == message.get("ts") else thread,
    }
