"""/selfwright and the Home tab: commands whose answers one person sees.

They run as if written in that person's DM. Slack tells neither in which thread /selfwright was
written, nor who else can read there.
"""

import logging
from collections.abc import Awaitable, Callable, Collection

import aiohttp
from slack_sdk.web.async_client import AsyncWebClient
from slack_sdk.webhook.async_client import AsyncWebhookClient

from selfwright_bot.base.types import Json
from selfwright_bot.domain.chat import MY_FAULT, Message, Person, Place
from selfwright_bot.platforms.adapter import Receiver, Undeliverable
from selfwright_bot.platforms.slack.api import call, unreachable
from selfwright_bot.platforms.slack.markup import first, plain
from selfwright_bot.platforms.slack.outgoing import respelled
from selfwright_bot.platforms.slack.parts import CONTEXT_LIMIT, plain_text, preview
from selfwright_bot.platforms.slack.splitting import split_plain

log = logging.getLogger(__name__)

_SECTIONS = {
    "Waiting": "/pending",
    "The assistant, and what it has installed": "/status",
    "Today's spend": "/usage",
}
_MOST_ANSWER, _MOST_SECTION = 6000, 2000  # Slack takes about 13,000, and may count one as two.
_CUT = "\n… That is only the start. Write the command in a message to me for all of it."
_STARTED = "That is under way. I report in your direct messages with me."
_FOR_A_THREAD = {"stop", "new"}
_NOT_HERE = "This would act on your DM with me. Write it where you mean, with a ! and a mention."


class Home:
    def __init__(
        self,
        client: AsyncWebClient,
        receiver: Receiver,
        commands: Collection[str],
        direct: Callable[[str], Awaitable[Place]],
    ) -> None:
        self._client = client
        self._receiver = receiver
        self._commands = commands
        self._direct = direct

    async def answer(self, payload: Json) -> None:
        """Through the address that comes with it, which works also where the app is no member."""
        words = plain(first(payload, "text"), ids=True).strip().lstrip("/!") or "help"
        sender = Person(f"slack:{payload['user_id']}", first(payload, "user_name", "user_id"))
        dm, spoken = (await self._direct(sender.id)).chat, words.lower().split() or [""]
        if payload["channel_id"] != dm and (spoken[0] in _FOR_A_THREAD or "here" in spoken):
            text = _NOT_HERE
        else:
            text = await self._run(f"/{words}", sender, dm, payload["trigger_id"]) or _STARTED
        text = respelled(text, self._commands, "/selfwright ")
        hook = AsyncWebhookClient(payload["response_url"], retry_handlers=[])
        try:
            sent = await hook.send(
                text=preview(text), blocks=_blocks(text, _MOST_ANSWER), response_type="ephemeral"
            )
        except (aiohttp.ClientError, OSError) as error:
            raise unreachable(error) from None
        if sent.status_code != 200:
            raise Undeliverable(f"Slack refused a command's answer (HTTP {sent.status_code}).")

    async def show(self, event: Json) -> None:
        """It is drawn anew each time that it is opened."""
        asker = Person(f"slack:{event['user']}", event["user"]), event["channel"], event["event_ts"]
        answers = [await self._run(each, *asker) for each in _SECTIONS.values()]
        blocks: list[Json] = []
        for heading, text in zip(_SECTIONS, answers, strict=True):
            blocks += [{"type": "header", "text": plain_text(heading)}]
            blocks += _blocks(respelled(text, self._commands), _MOST_SECTION)
        if len(set(answers)) == 1:  # A refusal, which is said once.
            blocks = _blocks(answers[0], _MOST_SECTION)
        view = {"type": "home", "blocks": blocks}
        await call(self._client.views_publish(user_id=event["user"], view=view))

    async def _run(self, command: str, sender: Person, dm: str, id: str) -> str:
        try:
            answer = self._receiver.command(Message(Place("slack", dm), id, sender, command, True))
            text = await answer if isinstance(answer, Awaitable) else answer
        except Exception:
            log.exception("A command of %s could not be run", sender.id)
            return MY_FAULT
        return text[: _MOST_ANSWER + 1]


def _blocks(text: str, most: int) -> list[Json]:
    text = text if len(text) <= most else text[: most - len(_CUT)] + _CUT
    pieces = split_plain(text, CONTEXT_LIMIT)
    return [{"type": "section", "text": plain_text(each)} for each in pieces if each.strip()]
