"""What takes a call to find out: people's names, and what was said in a thread."""

import asyncio
import re
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from slack_sdk.web.async_client import AsyncWebClient

from selfwright_bot.base.types import Json
from selfwright_bot.domain.chat import Attachment, History, Message
from selfwright_bot.platforms.adapter import TryLater, Undeliverable
from selfwright_bot.platforms.slack import files
from selfwright_bot.platforms.slack.api import call
from selfwright_bot.platforms.slack.content import UNNAMED, content_of, file_name, full_text
from selfwright_bot.platforms.slack.markup import as_dict, as_list, first

NAME_LIFETIME, MOST_PEOPLE = 3600, 2000
MOST_NAMES = 20  # For each text.
PAGE, MOST_PAGES = 200, 10
MOST_POSTS, MOST_FILES = 50, 20
POST_LIMIT, HISTORY_LIMIT = 40_000, 200_000  # Characters. The posts share the second evenly.

_USER = re.compile(r"(?<!\w)@([UW][A-Z0-9]{2,})\b", re.ASCII)  # Some scripts have no spaces.


@dataclass(frozen=True)
class Profile:
    name: str
    zone: str = ""
    expiry: float = 0


class Lookups:
    def __init__(self, client: AsyncWebClient) -> None:
        self._client = client
        self._profiles: dict[str, Profile] = {}  # The one that was fetched longest ago is first.

    async def profile(self, user: str) -> Profile:
        """The name is the id, if Slack won't tell."""
        known = self._profiles.get(user, Profile(user))
        if time.monotonic() >= known.expiry:
            with suppress(TryLater):
                with suppress(Undeliverable):
                    found = as_dict((await call(self._client.users_info(user=user)))["user"])
                    name = first(as_dict(found.get("profile")), "display_name", "real_name")
                    known = Profile(name or first(found, "name") or user, first(found, "tz"))
                self._profiles.pop(user, None)
                self._profiles[user] = replace(known, expiry=time.monotonic() + NAME_LIFETIME)
                if len(self._profiles) > MOST_PEOPLE:
                    del self._profiles[next(iter(self._profiles))]
        return known

    async def named(self, attachments: Sequence[Attachment]) -> tuple[Attachment, ...]:
        """A file from another organisation comes without its name."""
        result = list(attachments)
        for index, file in enumerate(result[:MOST_FILES]):
            if file.name == UNNAMED and file.ref.isalnum():
                with suppress(TryLater, Undeliverable):
                    name = file_name(await files.info(self._client, file.ref))
                    result[index] = replace(file, name=name)
        return tuple(result)

    async def with_names(self, text: str) -> str:
        users = list(dict.fromkeys(_USER.findall(text)))[:MOST_NAMES]
        names = {user: (await self.profile(user)).name for user in users}
        return _USER.sub(lambda mention: "@" + names.get(mention[1], mention[1]), text)

    async def link(self, message: Message) -> str:
        with suppress(TryLater, Undeliverable):
            request = self._client.chat_getPermalink(
                channel=message.place.chat, message_ts=message.id
            )
            return str((await call(request))["permalink"])
        return message.link

    async def earlier(self, message: Message) -> History:
        """Of a long thread: its first post, and the latest ones."""
        if message.place.thread in ("", message.id):
            return History()
        posts, complete = await self._thread(message)
        left_out = max(len(posts) - MOST_POSTS, 0)
        kept = posts[:1] + posts[1 + left_out :]
        lines: list[str] = []
        attachments: list[Attachment] = []
        for post in kept:
            await asyncio.sleep(0)  # One post is read quickly, but fifty may not be.
            content = content_of(post)
            attachments += content.files
            limit = min(POST_LIMIT, HISTORY_LIMIT // len(kept))
            lines.append(await self._line(post, full_text(content), limit))
        if left_out:
            lines.insert(1, f"[{left_out} messages are left out here]")
        if not complete:
            lines.append("[the rest of this long thread is left out]")
        newest = list(dict.fromkeys(attachments))[-MOST_FILES:]
        return History(tuple(lines), await self.named(newest))

    async def _thread(self, message: Message) -> tuple[list[Json], bool]:
        posts: dict[str, Json] = {}  # By id, since every page starts with the thread's parent.
        cursor = None
        for _ in range(MOST_PAGES):
            page = await call(
                self._client.conversations_replies(
                    channel=message.place.chat,
                    ts=message.place.thread,
                    latest=message.id,
                    limit=PAGE,
                    cursor=cursor,
                )
            )
            for post in map(as_dict, as_list(page["messages"])):
                if "" < (id := first(post, "ts")) < message.id:
                    posts[id] = post
            if not (cursor := first(as_dict(page["response_metadata"]), "next_cursor")):
                break
        return list(posts.values()), not cursor

    async def _line(self, post: Json, text: str, limit: int) -> str:
        if post.get("bot_id") or not (user := first(post, "user")):
            app = first(post, "username") or first(as_dict(post.get("bot_profile")), "name")
            author = f"{app or 'unnamed'} (app)"
        else:
            author = (await self.profile(user)).name
        if len(text) > limit:
            text = f"{text[:limit]}\n[the rest of this long message is left out]"
        text = await self.with_names(text)
        # Indented, so that a line of one post can't pass for someone else's post.
        return "\n  ".join(f"{author}: {text}".splitlines())
