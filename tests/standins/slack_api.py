"""Slack's Web API, for an app that was made from our manifest."""

import asyncio
import itertools
import json
import math
import time
from collections import Counter, defaultdict

from aiohttp import web

from selfwright_bot.platforms.slack.manifest import MANIFEST
from tests.standins.server import StandIn
from tests.standins.slack_blocks import ApiError, check_blocks, check_replacement, check_view, units
from tests.standins.slack_sockets import Sockets

BOT_TOKEN, APP_TOKEN = "xoxb-stand-in", "xapp-stand-in"
BOT_USER, BOT_ID, TEAM = "U0BOT", "B0BOT", "T0TEAM"
KINDS = {"channel": "channels", "group": "groups", "im": "im", "mpim": "mpim"}
SCOPES = {
    "agents.sessions.setStatus": "chat:write",
    "assistant.threads.setStatus": "chat:write",
    "chat.appendStream": "chat:write",
    "chat.delete": "chat:write",
    "chat.postEphemeral": "chat:write",
    "chat.postMessage": "chat:write",
    "chat.startStream": "chat:write",
    "chat.stopStream": "chat:write",
    "chat.update": "chat:write",
    "conversations.open": "im:write",
    "files.completeUploadExternal": "files:write",
    "files.delete": "files:write",
    "files.getUploadURLExternal": "files:write",
    "files.info": "files:read",
    "reactions.add": "reactions:write",
    "reactions.remove": "reactions:write",
    "users.info": "users:read",
}
SENDS = ("chat.postMessage", "chat.update", "files.completeUploadExternal")
SENDS += ("chat.startStream", "chat.appendStream", "chat.stopStream")
PER_MINUTE = {"chat.update": 50, "chat.delete": 50, "conversations.replies": 50, "users.info": 100}
PER_MINUTE |= {"chat.startStream": 20, "chat.appendStream": 100, "chat.stopStream": 20}
PER_MINUTE |= {"reactions.add": 50, "reactions.remove": 20, "views.publish": 100}
BURST = 4
# These say how things stand. The caller broke no rule.
NO_FAULT = {"not_in_channel", "message_not_found", "file_not_found", "user_not_found"}
NO_FAULT |= {"block_mismatch", "edit_window_closed", "already_reacted", "no_reaction"}
NO_FAULT |= {"message_not_in_streaming_state", "stopped_by_user", "streaming_state_conflict"}


class RateLimited(ApiError):
    def __init__(self, seconds):
        super().__init__("ratelimited")
        self.seconds = math.ceil(seconds)


class SlackApi(StandIn):
    def __init__(self):
        super().__init__()
        self.refusals = []
        self.failed_sends = 0
        self.calls = Counter()
        self.scopes = set(MANIFEST["oauth_config"]["scopes"]["bot"])
        self.events = set(MANIFEST["settings"]["event_subscriptions"]["bot_events"])
        self.sockets = Sockets(self.notify)
        self.people = {BOT_USER: "Selfwright"}
        self.kinds = {}  # Of each channel.
        self.messages = defaultdict(list)  # By channel.
        self.files = {}
        self.statuses = {}  # By channel and thread.
        self.whispers = []
        self.views = {}  # By trigger.
        self.homes = {}  # By user.
        self.responses = {}  # To slash commands, by trigger.
        self.streams = {}  # By message: "open", or the error that an append gets.
        self.trigger_seconds = self.patience  # Slack gives 3, which a busy machine can miss.
        self.edit_refusal = None  # The error that every edit gets.
        self.files_stall = False
        self.slow_line = None  # For uploads.
        self._triggers = {}
        self._dms = {}
        self._left = set()
        self._send_failures = []
        self._download_failures = 0
        self._numbers = itertools.count(1)
        self._recent = defaultdict(list)
        self._busy_until = defaultdict(float)
        self.app.router.add_route("*", "/api/{method}", self._answer)
        self.app.router.add_get("/link", self.sockets.serve)
        self.app.router.add_post("/upload/{id}", self._upload)
        self.app.router.add_get("/files/{id}", self._download)
        self.app.router.add_post("/respond/{trigger}", self._respond)
        self.app.router.add_get("/login", self._login)

    def new_id(self, letter):
        return f"{letter}{next(self._numbers):08}"

    def new_ts(self):
        return f"1800000000.{next(self._numbers):06}"

    def new_channel(self, kind):
        self.kinds[channel := self.new_id("D" if kind == "im" else "C")] = kind
        return channel

    def dm_with(self, user):
        if user not in self._dms:
            self._dms[user] = self.new_channel("im")
        return self._dms[user]

    def new_file(self, name, content):
        id = self.new_id("F")
        url = f"{self.url}/files/{id}"
        self.files[id] = {"name": name, "content": content, "shares": {}}
        return {"id": id, "name": name, "url_private": url, "url_private_download": url}

    async def publish(self, channel, event):
        """Send an event, if the manifest asks for it and the token may see it."""
        kind = self.kinds[channel]
        name = event["type"]
        scope = "app_mentions:read" if name == "app_mention" else None
        if name == "message":
            name, scope = f"message.{KINDS[kind]}", f"{KINDS[kind]}:history"
            event = {**event, "channel_type": kind}
        if name in self.events and scope in (None, *self.scopes) and channel not in self._left:
            payload = {"type": "event_callback", "team_id": TEAM, "event_id": self.new_id("Ev")}
            payload["event"] = {**event, "channel": channel}
            await self.sockets.deliver("events_api", payload)

    async def _answer(self, request):
        method = request.match_info["method"]
        given = await (request.json() if request.content_type.endswith("json") else request.post())
        arguments = {**request.query, **given}
        self.calls[method] += 1
        failure = self._send_failures.pop(0) if method in SENDS and self._send_failures else None
        self.failed_sends += bool(failure)
        headers = {"x-oauth-scopes": ",".join(sorted(self.scopes))}
        try:
            if failure == "outage":
                return web.Response(status=503, text="<h1>Unavailable", content_type="text/html")
            if failure == "rate limit":
                raise RateLimited(1)
            self._admit(method, request.headers.get("Authorization", ""))
            answer = await getattr(self, "_" + method.replace(".", "_"))(**arguments)
            return web.json_response({"ok": True, **(answer or {})}, headers=headers)
        except ApiError as error:
            if not failure and str(error) not in NO_FAULT:
                self.refusals.append(f"{method}: {error.answer}")
            if isinstance(error, RateLimited):
                wait = {"Retry-After": str(error.seconds)}
                return web.json_response(error.answer, status=429, headers=wait)
            return web.json_response(error.answer, headers=headers)
        finally:
            self.notify()

    def _admit(self, method, authorization):
        token = authorization.removeprefix("Bearer ")
        if not hasattr(self, "_" + method.replace(".", "_")):
            raise ApiError("unknown_method")
        if token not in (BOT_TOKEN, APP_TOKEN):
            raise ApiError("invalid_auth" if token else "not_authed")
        if (token == APP_TOKEN) != (method == "apps.connections.open"):
            raise ApiError("not_allowed_token_type")
        if method in SCOPES:
            self._need(SCOPES[method])
        now = time.monotonic()
        recent = self._recent[method] = [at for at in self._recent[method] if at > now - 60]
        if len(recent) >= PER_MINUTE.get(method, 600):
            raise RateLimited(recent[0] + 60 - now)
        recent.append(now)

    def _need(self, scope):
        if scope not in self.scopes:
            raise ApiError("missing_scope", needed=scope)

    def _enter(self, channel):
        if channel not in self.kinds:
            raise ApiError("channel_not_found")
        if channel in self._left:
            raise ApiError("not_in_channel")

    def _find(self, channel, ts, error="message_not_found"):
        self._enter(channel)
        for message in self.messages[channel]:
            if message["ts"] == ts:
                return message
        raise ApiError(error)

    def _content(self, text="", blocks=(), markdown_text="", link_names=False, parse="none", **_):
        if markdown_text and (text or blocks):
            raise ApiError("markdown_text_conflict")
        blocks = json.loads(blocks) if isinstance(blocks, str) else list(blocks)
        blocks = [{"type": "markdown", "text": markdown_text}] if markdown_text else blocks
        if not text and not blocks:
            raise ApiError("no_text")
        check_blocks(blocks)
        link_names = link_names not in (False, "0") or parse == "full"
        return {"text": text[:40_000], "blocks": blocks, "link_names": link_names}

    async def _post(self, channel, thread_ts, content):
        message = {"type": "message", "ts": self.new_ts(), "user": BOT_USER, "bot_id": BOT_ID}
        message |= {"bot_profile": {"name": "Selfwright"}, "edits": 0, **content}
        if thread_ts:
            message["thread_ts"] = thread_ts
        self.messages[channel].append(message)
        if self.statuses.get((channel, thread_ts)) != "processing":  # A session's stays up.
            self.statuses.pop((channel, thread_ts), None)
        await self.publish(channel, message)
        self.notify()
        return message

    async def _auth_test(self, **_):
        return {"user": "selfwright", "user_id": BOT_USER, "bot_id": BOT_ID, "team_id": TEAM}

    async def _apps_connections_open(self, **_):
        return {"url": f"{self.url.replace('http', 'ws')}/link?ticket={self.sockets.ticket()}"}

    async def _chat_postMessage(self, channel, thread_ts=None, **rest):
        self._enter(channel)
        content = self._content(**rest)
        now = time.monotonic()
        busy_until = max(self._busy_until[channel], now) + 1
        if busy_until - now > BURST:
            raise RateLimited(busy_until - now - BURST)
        self._busy_until[channel] = busy_until
        content["unfurls"] = rest.get("unfurl_links", True) or rest.get("unfurl_media", True)
        return {"channel": channel, "ts": (await self._post(channel, thread_ts, content))["ts"]}

    async def _chat_update(self, channel, ts, **rest):
        message = self._find(channel, ts)
        if message.get("bot_id") != BOT_ID:
            raise ApiError("cant_update_message")
        self._require_no_stream(ts)
        if self.edit_refusal:
            raise ApiError(self.edit_refusal)
        if units(rest.get("text", "")) > 4000:
            raise ApiError("msg_too_long")
        content = self._content(**rest)
        check_replacement(message.get("blocks", ()), content["blocks"])
        message |= content | {"edits": message["edits"] + 1}
        change = {"type": "message", "subtype": "message_changed", "ts": self.new_ts()}
        await self.publish(channel, {**change, "message": dict(message)})
        return {"channel": channel, "ts": ts}

    async def _chat_delete(self, channel, ts, **_):
        self._require_no_stream(ts)
        self.messages[channel].remove(self._find(channel, ts))
        change = {"type": "message", "subtype": "message_deleted", "ts": self.new_ts()}
        await self.publish(channel, {**change, "deleted_ts": ts})

    def _require_no_stream(self, ts):
        if self.streams.get(ts) == "open":
            raise ApiError("streaming_state_conflict")

    async def _chat_startStream(
        self, channel, thread_ts, markdown_text, recipient_team_id="", recipient_user_id="", **_
    ):
        self._find(channel, thread_ts, "invalid_thread_ts")
        if self.kinds[channel] != "im" and recipient_team_id != TEAM:
            raise ApiError("missing_recipient_team_id")
        if self.kinds[channel] != "im" and recipient_user_id not in self.people:
            raise ApiError("missing_recipient_user_id")
        content = self._content(markdown_text=markdown_text) | {"unfurls": False}
        self.streams[ts := self.new_ts()] = "open"  # Before a test can see the message.
        await self._post(channel, thread_ts, content | {"ts": ts})
        if "assistant:write" in self.scopes:
            self.statuses[channel, thread_ts] = "processing"
        return {"channel": channel, "ts": ts}

    async def _chat_appendStream(self, channel, ts, markdown_text, **_):
        message = self._find(channel, ts)
        if (state := self.streams.get(ts, "message_not_in_streaming_state")) != "open":
            raise ApiError(state)
        message |= self._content(markdown_text=message["blocks"][0]["text"] + markdown_text)

    async def _chat_stopStream(self, channel, ts, markdown_text="", **_):
        await self._chat_appendStream(channel, ts, markdown_text)
        del self.streams[ts]
        self.statuses.pop((channel, self._find(channel, ts)["thread_ts"]), None)

    async def _reactions_add(self, channel, timestamp, name, **_):
        if name in (names := self._find(channel, timestamp).setdefault("bot_reactions", [])):
            raise ApiError("already_reacted")
        names.append(name)

    async def _reactions_remove(self, channel, timestamp, name, **_):
        if name not in (names := self._find(channel, timestamp).get("bot_reactions", [])):
            raise ApiError("no_reaction")
        names.remove(name)

    async def _agents_sessions_setStatus(self, channel_id, status, thread_ts="", **_):
        if "assistant:write" not in self.scopes:
            raise ApiError("not_authorized")
        if status not in ("processing", "active", "suspended", "closed"):
            raise ApiError("invalid_arguments")
        await self._assistant_threads_setStatus(
            channel_id, thread_ts, status if status == "processing" else ""
        )

    async def _views_publish(self, user_id, view, **_):
        if user_id not in self.people or view["type"] != "home":
            raise ApiError("invalid_arguments")
        check_view(view)
        self.homes[user_id] = view

    async def _respond(self, request):
        given = await request.json()
        try:
            content = self._content(**given) | {
                "to_all": given.get("response_type") == "in_channel"
            }
        except ApiError as error:
            self.refusals.append(f"response_url: {error.answer}")
            raise web.HTTPBadRequest from None
        self.responses[request.match_info["trigger"]] = content
        self.notify()
        return web.Response(text="ok")

    async def _chat_postEphemeral(self, channel, user, thread_ts="", **rest):
        self._enter(channel)
        where = {"channel": channel, "user": user, "thread_ts": thread_ts}
        self.whispers.append(where | self._content(**rest))

    async def _chat_getPermalink(self, channel, message_ts, **_):
        self._find(channel, message_ts)
        return {"permalink": f"{self.url}/archives/{channel}/p{message_ts.replace('.', '')}"}

    async def _assistant_threads_setStatus(self, channel_id, thread_ts, status, **_):
        self._enter(channel_id)
        if not thread_ts:
            raise ApiError("invalid_thread_ts")
        self.statuses[channel_id, thread_ts] = status

    async def _conversations_open(self, users, **_):
        if users not in self.people:
            raise ApiError("user_not_found")
        return {"channel": {"id": self.dm_with(users)}}

    async def _conversations_history(self, channel, limit=100, **_):
        self._enter(channel)
        self._need(f"{KINDS[self.kinds[channel]]}:history")
        return {"messages": self.messages[channel][::-1][: int(limit)]}

    async def _conversations_replies(self, channel, ts, latest="9", limit=1000, cursor=0, **_):
        parent = self._find(channel, ts, "thread_not_found")
        self._need(f"{KINDS[self.kinds[channel]]}:history")
        replies = [
            each
            for each in self.messages[channel]
            if each.get("thread_ts") == ts and each["ts"] < latest
        ]
        start = int(cursor)
        end = start + min(int(limit), 100)  # A page may hold fewer than were asked for.
        more = {"next_cursor": str(end) if end < len(replies) else ""}
        return {"messages": [parent, *replies[start:end]], "response_metadata": more}

    async def _users_info(self, user, **_):
        if user not in self.people:
            raise ApiError("user_not_found")
        profile = {"display_name": "", "real_name": self.people[user]}
        found = {"id": user, "name": self.people[user].lower(), "profile": profile}
        return {"user": found | {"tz": "Europe/Lisbon"}}

    async def _views_open(self, trigger_id, view, **_):
        if trigger_id in self.views:
            raise ApiError("exchanged_trigger_id")
        if trigger_id not in self._triggers:
            raise ApiError("invalid_trigger_id")
        if time.monotonic() - self._triggers[trigger_id] > self.trigger_seconds:
            raise ApiError("expired_trigger_id")
        check_view(view)
        self.views[trigger_id] = view

    async def _files_getUploadURLExternal(self, filename, length, **_):
        if int(length) < 1:
            raise ApiError("invalid_arguments")
        id = self.new_file(filename, None)["id"]
        self.files[id]["length"] = int(length)
        return {"file_id": id, "upload_url": f"{self.url}/upload/{id}"}

    async def _files_completeUploadExternal(
        self, files, channel_id, thread_ts=None, initial_comment="", **_
    ):
        self._enter(channel_id)
        [id] = [each["id"] for each in json.loads(files)]
        if self._file(id)["content"] is None:
            raise ApiError("file_not_found")

        async def share():
            await asyncio.sleep(0.05)  # Slack answers first, and posts the file afterwards.
            content = {"text": initial_comment, "subtype": "file_share", "link_names": True}
            content["files"] = [{"id": id, "name": self.files[id]["name"]}]
            message = await self._post(channel_id, thread_ts, content)
            self.files[id]["shares"] = {"public": {channel_id: [{"ts": message["ts"]}]}}

        self.files[id]["sharing"] = asyncio.ensure_future(share())
        return {"files": [{"id": id}]}

    def _file(self, id):
        if id not in self.files:
            raise ApiError("file_not_found")
        return self.files[id]

    async def _files_info(self, file, **_):
        known = {key: self._file(file)[key] for key in ("name", "shares")}
        return {"file": known | {"url_private_download": f"{self.url}/files/{file}"}}

    async def _files_delete(self, file, **_):
        for channel, [share] in self._file(file)["shares"].get("public", {}).items():
            self.messages[channel].remove(self._find(channel, share["ts"]))
        del self.files[file]

    async def _take_time(self):
        await asyncio.sleep(3600 if self.files_stall else 0)

    async def _upload(self, request):
        file, chunks = self.files[request.match_info["id"]], []
        if request.content_length != file["length"]:
            raise web.HTTPBadRequest
        async for chunk in request.content.iter_any():
            chunks.append(chunk)
            if self.slow_line:
                self.slow_line.carry(request, chunk)
            await self._take_time()
        file["content"] = b"".join(chunks)
        return web.Response(text="OK")

    async def _download(self, request):
        if self._download_failures:
            self._download_failures -= 1
            raise web.HTTPServiceUnavailable
        allowed = request.headers.get("Authorization") == f"Bearer {BOT_TOKEN}"
        if not allowed or "files:read" not in self.scopes:
            raise web.HTTPFound("/login")
        if not (file := self.files.get(request.match_info["id"])):
            raise web.HTTPNotFound
        await self._take_time()
        kind = "text/html" if file["name"].endswith(".html") else "application/octet-stream"
        headers = {"Content-Disposition": "attachment"}
        return web.Response(body=file["content"], content_type=kind, headers=headers)

    async def _login(self, _):
        return web.Response(text="<!DOCTYPE html><title>Sign in</title>", content_type="text/html")
