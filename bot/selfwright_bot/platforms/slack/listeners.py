"""What happens on a message, a tap, a form that is submitted, and Slack's other events."""

import asyncio
import json
import logging
import re
from collections.abc import Coroutine

from slack_bolt.async_app import AsyncAck, AsyncApp, AsyncBoltRequest
from slack_bolt.authorization import AuthorizeResult
from slack_sdk.web.async_client import AsyncWebClient

from selfwright_bot.base.types import Json
from selfwright_bot.domain.chat import Choice, Message, Person, Place, Tap
from selfwright_bot.platforms.adapter import Receiver, TryLater, Undeliverable
from selfwright_bot.platforms.slack.api import call
from selfwright_bot.platforms.slack.cards import ENTER, choice_form, reason_form
from selfwright_bot.platforms.slack.home import Home
from selfwright_bot.platforms.slack.incoming import Ignored, message_from, stop_from
from selfwright_bot.platforms.slack.markup import as_dict, first
from selfwright_bot.platforms.slack.parts import NO_PINGS, inert
from selfwright_bot.platforms.slack.pastes import LongPastes
from selfwright_bot.platforms.slack.secret_form import entered, errors, secret_form
from selfwright_bot.platforms.slack.status import Status

log = logging.getLogger(__name__)


class Listeners:
    """No listener waits for Slack: answers go out in tasks, so the next event is not held up."""

    def __init__(
        self,
        client: AsyncWebClient,
        bot_user: str,
        receiver: Receiver,
        home: Home,
        status: Status,
        tasks: asyncio.TaskGroup,
    ) -> None:
        self._client = client
        self._bot_user = bot_user
        self._receiver = receiver
        self._home = home
        self._status = status
        self._tasks = tasks
        self._pastes = LongPastes()
        bolt_log = log.getChild("bolt")
        # Its warnings are about taps that we ignore on purpose, and a payload can hold a secret.
        bolt_log.setLevel(logging.ERROR)
        self._app = AsyncApp(
            name="selfwright",
            logger=bolt_log,
            # Given a token, Bolt checks it on the first event, and drops that if the check fails.
            client=AsyncWebClient(base_url=client.base_url),
            authorize=_authorize,
            process_before_response=True,
            request_verification_enabled=False,
        )
        self._app.action("approve")(self._approve)
        self._app.action("reject")(self._reject)
        self._app.action(re.compile("^choice:"))(self._choose)
        self._app.view("reason")(self._reason)
        self._app.action("secrets")(self._ask_for_secrets)
        self._app.view("secrets")(self._set_secrets)

    async def handle(self, payload: Json, last_try: bool) -> Json | None:
        """None if it could not be stored: left unacknowledged, an event comes again."""
        try:
            if "event" in payload:  # Not through Bolt, which fails on a field of the wrong type.
                return {} if self._event(payload, last_try) else None
            if "command" in payload:  # Slack never sends one again, so there is nothing to lose.
                self._answer(self._home.answer(payload))
                return {}
            request = AsyncBoltRequest(mode="socket_mode", body=payload)
            response = await self._app.async_dispatch(request)
            if response.status == 200 and response.body:  # A form's errors.
                return as_dict(json.loads(response.body))
            return {} if response.status < 500 else None
        except Exception:
            log.exception("Something from Slack could not be read, and is skipped")
            return {}

    def _event(self, payload: Json, last_try: bool) -> bool:
        message: Message | Ignored
        match event := as_dict(payload["event"]):
            case {"type": "app_home_opened", "tab": "home"}:
                self._answer(self._home.show(event))
                return True
            case {"type": "agent_session_stopped"}:
                message = stop_from(event)
                self._status.end(message.place, also_unknown=True)
            case _:
                message = message_from(event, self._bot_user)
        if isinstance(message, Ignored):
            level = logging.WARNING if message is Ignored.MALFORMED else logging.DEBUG
            id = first(payload, "event_id")
            log.log(level, "Slack's event %r is ignored: %s.", id, message.value)
            return True
        try:
            for each in self._pastes.heard(message):
                self._receiver.message(each)
        except Exception as error:
            log.error("The message %s could not be stored: %r", message.key, error)
            if last_try and message.addressed and not message.partial:
                self._answer(self._apologise(message))
            return False
        return True

    async def _apologise(self, message: Message) -> None:
        """Not through the outbox, which needs the store too."""
        place = message.place
        origin = {
            "channel": place.chat,
            "user": message.sender.id.removeprefix("slack:"),
            "thread_ts": None if place.thread in ("", message.id) else place.thread,
        }
        await self._whisper(origin, "I could not store your message. Please send it again later.")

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

    async def _choose(self, ack: AsyncAck, body: Json, action: Json) -> None:
        name, _, asks = action["action_id"].removeprefix("choice:").partition(":")
        tap = Tap(_sender(body), action["value"], approve=False, choice=name)
        line = self._receiver.refusal(tap) if asks else self._receiver.tap(tap)
        await ack()
        if line is None:
            choice = Choice(name, as_dict(action.get("text")).get("text") or name.title(), asks)
            form = choice_form(json.dumps([tap.card, _origin(body), name]), choice)
            self._answer(self._open(body, form, "Not done yet.", choice.label))
        else:
            self._answer(self._whisper(_origin(body), line))

    async def _reason(self, ack: AsyncAck, body: Json, view: Json) -> None:
        card, origin, *choice = json.loads(view["private_metadata"])
        reason = view["state"]["values"]["reason"]["reason"].get("value") or ""
        line = self._receiver.tap(Tap(_sender(body), card, False, reason.strip(), *choice))
        await ack()
        self._answer(self._whisper(origin, line))

    async def _ask_for_secrets(self, ack: AsyncAck, body: Json, action: Json) -> None:
        id, origin = action["value"], _origin(body)
        refusal = self._receiver.refusal(Tap(_sender(body), id, approve=False))
        await ack()
        cards = [] if refusal else self._receiver.open_cards(Place("slack", origin["channel"]))
        if card := next((each for each in cards if each.id == id and each.secrets), None):
            form = secret_form(json.dumps([id, origin]), card)
            self._answer(self._open(body, form, "The form did not open.", ENTER))
        else:
            self._answer(self._whisper(origin, refusal or "This card asks for no secret."))

    async def _set_secrets(self, ack: AsyncAck, body: Json, view: Json) -> None:
        card, origin = json.loads(view["private_metadata"])
        tap = Tap(_sender(body), card, approve=False, secrets=entered(view))
        try:
            if not (problem := self._receiver.refusal(tap)):
                self._answer(self._whisper(origin, self._receiver.tap(tap)))
        except Exception as error:  # Only its kind is logged, since its text could hold a value.
            log.error("A secret from a form could not be stored: %s", type(error).__name__)
            problem = "I could not store that. Try again, or use the command on the card."
        await (ack(response_action="errors", errors=errors(view, problem)) if problem else ack())

    async def _ask_why(self, body: Json, card: str) -> None:
        form = reason_form(json.dumps([card, _origin(body)]))
        await self._open(body, form, "Not rejected yet.", "Reject")

    async def _open(self, body: Json, form: Json, otherwise: str, button: str) -> None:
        try:
            await call(self._client.views_open(trigger_id=body["trigger_id"], view=form))
        except (TryLater, Undeliverable) as error:
            await self._whisper(_origin(body), f"{otherwise} {error} Tap {button} again.")

    async def _whisper(self, origin: Json, line: str) -> None:
        await call(self._client.chat_postEphemeral(text=inert(line), **origin, **NO_PINGS))

    def _answer(self, answer: Coroutine[None, None, None]) -> None:
        async def attempt() -> None:
            try:
                await answer
            except Exception as error:  # It would end the task group, and with it the bot.
                log.warning("Someone in Slack could not be answered: %r", error)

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
