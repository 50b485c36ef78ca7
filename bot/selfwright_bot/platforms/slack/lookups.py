"""What takes a call to find out: people's names, and what was said in a thread."""

import re
import time
from contextlib import suppress

from slack_sdk.web.async_client import AsyncWebClient

from selfwright_bot.base.types import Json
from selfwright_bot.domain.chat import Message
from selfwright_bot.domain.text import clip
from selfwright_bot.platforms.adapter import TryLater, Undeliverable
from selfwright_bot.platforms.slack.api import call
from selfwright_bot.platforms.slack.incoming import full_text

NAME_LIFETIME = 3600
MOST_NAMES = 20  # For each text.
PAGE, MOST_PAGES = 200, 10
MOST_POSTS, POST_LIMIT = 50, 4000

_USER = re.compile(r"(?<!\w)@([UW][A-Z0-9]{2,})\b")


class Lookups:
    def __init__(self, client: AsyncWebClient) -> None:
        self._client = client
        self._names: dict[str, tuple[str, float]] = {}
        self.zones: dict[str, str] = {}  # Of those whose names were looked up.

    async def name(self, user: str) -> str:
        """The id, if Slack won't tell."""
        name, expiry = self._names.get(user, (user, 0.0))
        if time.monotonic() >= expiry:
            with suppress(TryLater):
                with suppress(Undeliverable):
                    found = (await call(self._client.users_info(user=user)))["user"]
                    profile = found.get("profile", {})
                    name = profile.get("display_name") or profile.get("real_name") or found["name"]
                    self.zones[user] = found.get("tz") or ""
                self._names[user] = name, time.monotonic() + NAME_LIFETIME
        return name

    async def with_names(self, text: str) -> str:
        users = list(dict.fromkeys(_USER.findall(text)))[:MOST_NAMES]
        names = {user: await self.name(user) for user in users}
        return _USER.sub(lambda mention: "@" + names.get(mention[1], mention[1]), text)

    async def link(self, message: Message) -> str:
        with suppress(TryLater, Undeliverable):
            request = self._client.chat_getPermalink(
                channel=message.place.chat, message_ts=message.id
            )
            return str((await call(request))["permalink"])
        return message.link

    async def earlier(self, message: Message) -> list[str]:
        """Of a long thread: its first post, and the latest ones."""
        if message.place.thread in ("", message.id):
            return []
        posts, complete = await self._thread(message)
        left_out = max(len(posts) - MOST_POSTS, 0)
        lines = [await self._line(post) for post in posts[:1] + posts[1 + left_out :]]
        if left_out:
            lines.insert(1, f"[{left_out} messages are left out here]")
        return lines if complete else [*lines, "[the rest of this long thread is left out]"]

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
            posts |= {post["ts"]: post for post in page["messages"] if post["ts"] < message.id}
            if not (cursor := (page["response_metadata"] or {}).get("next_cursor")):
                break
        return list(posts.values()), not cursor

    async def _line(self, post: Json) -> str:
        if post.get("bot_id") or "user" not in post:
            app = post.get("username") or post.get("bot_profile", {}).get("name", "unnamed")
            author = f"{app} (app)"
        else:
            author = await self.name(post["user"])
        text = await self.with_names(clip(full_text(post), POST_LIMIT))
        # Indented, so that a line of one post can't pass for someone else's post.
        return "\n  ".join(f"{author}: {text}".splitlines())
