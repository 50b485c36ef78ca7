"""A Slack workspace, as the people in it use it."""

import re
import time

from selfwright_bot.platforms.slack.manifest import MANIFEST
from tests.standins.chat import ChatStandIn, Room, Said, Shown, User
from tests.standins.slack_api import APP_TOKEN, BOT_ID, BOT_TOKEN, BOT_USER, TEAM, SlackApi
from tests.standins.slack_blocks import nodes, read

EMOJI = {"eyes": "👀", "hourglass_flowing_sand": "⏳"}


def bare(thing):
    return thing.id.removeprefix("slack:")


def marked_up(text, mention=False):
    text = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    text = re.sub(r"&lt;([@#][UC][A-Z0-9]+(?:\|[\w-]*)?)&gt;", r"<\1>", text)
    text = re.sub(r"https?://(?:(?!&[lg]t;)[^\s|])+", r"<\g<0>>", text)
    return f"<@{BOT_USER}> {text}" if mention else text


class SlackStandIn(SlackApi, ChatStandIn):
    platform = "slack"

    def __init__(self):
        super().__init__()
        self.mention_first = False  # Whether `app_mention` comes before `message`.
        self.bare_mentions = False  # Whether it lacks the files and attachments.
        self._buttons = {}  # By message and label. Kept, since a slow screen still shows them.

    @property
    def settings(self):
        return {
            "SLACK_BOT_TOKEN": BOT_TOKEN,
            "SLACK_APP_TOKEN": APP_TOKEN,
            "SELFWRIGHT_SLACK_API_URL": f"{self.url}/api/",
        }

    def user(self, name):
        self.people[id := self.new_id("U")] = name
        return User(f"slack:{id}", name)

    def dm(self, user):
        return Room(f"slack:{self.dm_with(bare(user))}")

    def channel(self, kind="channel"):
        """Or "group" for a private channel, or "mpim" for a group DM."""
        return Room(f"slack:{self.new_channel(kind)}")

    def thread(self):
        return self.say(self.user("starter"), self.channel(), "A new thread").answers_in

    def say(self, user, room, text, *, mention=False, files=(), reply_to=None):
        """Mentions such as <@U1> and <#C1|general> are sent as they are."""
        fields = {"user": bare(user), "text": marked_up(text, mention)}
        if files:
            fields |= {"subtype": "file_share", "files": [self.new_file(*each) for each in files]}
        if reply_to:
            room = Room(room.id, reply_to.room.thread or reply_to.id)
        return self.post(room, **fields)

    def voice(self, user, room, data):
        clip = self.new_file("audio_message.m4a", data) | {"subtype": "slack_audio"}
        return self.post(room, user=bare(user), text="", subtype="file_share", files=[clip])

    def paste(self, user, room, text, *, mention=False):
        """Slack's editor posts a long text in parts. Returns the first."""
        parts = [text[start : start + 4000] for start in range(0, len(text), 4000)]
        said = self.say(user, room, parts[0], mention=mention)
        for part in parts[1:]:
            self.say(user, room, part)
        return said

    def post(self, room, **fields):
        """A message with exactly these fields."""
        message = {"type": "message", "ts": self.new_ts(), **fields}
        if room.thread:
            message["thread_ts"] = room.thread
        self.messages[bare(room)].append(message)
        private = self.kinds[bare(room)] == "im"
        thread = room.thread or ("" if private else message["ts"])
        said = Said(message["ts"], room, Room(room.id, thread))
        self.redeliver(said)
        return said

    def redeliver(self, said):
        message = self._stored(said)
        self.run(self._publish_twins(said, [message, *self._mention(said, message)]))

    def alert(self, room, title, text):
        """Another bot's post, with all of its words in an attachment."""
        attachment = {"title": title, "text": text, "fallback": title}
        profile = {"name": "Monitor"}
        return self.post(
            room, user="U0MON", bot_id="B0MON", bot_profile=profile, attachments=[attachment]
        )

    def edit(self, said, text, *, mention=False):
        self.change(said, text=marked_up(text, mention), edited={"ts": self.new_ts()})

    def preview_link(self, said):
        """At worst, Slack marks this as an edit too."""
        preview = {"title": "A page", "from_url": "https://example.com"}
        self.change(said, attachments=[preview], edited={"ts": self.new_ts()})

    def change(self, said, **fields):
        """What is marked as an edit also repeats the mention."""
        message = self._stored(said)
        previous = dict(message)
        message |= fields
        change = {"type": "message", "subtype": "message_changed", "ts": self.new_ts()}
        change |= {"hidden": True, "message": dict(message), "previous_message": previous}
        events = [change, *(self._mention(said, message) if "edited" in fields else ())]
        self.run(self._publish_twins(said, events))

    def remove(self, shown):
        """Someone deletes a message of the bot's."""
        self.messages[bare(shown.room)].remove(self._stored(shown))

    def shown(self, room):
        return [
            self._shown(room, message)
            for message in list(self.messages[bare(room)])
            if message.get("bot_id") == BOT_ID and message.get("thread_ts", "") == room.thread
        ]

    def shows_work(self, room):
        return bool(self.statuses.get((bare(room), room.thread)))

    def reactions(self, said):
        return [EMOJI[name] for name in self._stored(said).get("bot_reactions", [])]

    def press_stop(self, user, room):
        self.wait_for(lambda: self.statuses.get((bare(room), room.thread)) == "processing")
        stopped = [each.id for each in self.shown(room) if each.is_streaming]
        self.streams |= dict.fromkeys(stopped, "stopped_by_user")
        event = {"type": "agent_session_stopped", "user": bare(user), "thread_ts": room.thread}
        event |= {"event_ts": self.new_ts(), "streaming_message_ts": stopped}
        self.run(self.publish(bare(room), event))

    def slash(self, user, room, text):
        """Write /selfwright with this text. Returns the answer, which nobody else may see."""
        assert "commands" in self.scopes
        [declared] = MANIFEST["features"]["slash_commands"]
        trigger = self.new_id("trigger")
        payload = {
            "command": declared["command"],
            "text": marked_up(text),
            "team_id": TEAM,
            "channel_id": bare(room),
            "user_id": bare(user),
            "user_name": user.name.lower(),
            "trigger_id": trigger,
            "response_url": f"{self.url}/respond/{trigger}",
        }
        self.run(self.sockets.deliver("slash_commands", payload))
        response = self.wait_for(lambda: self.responses.get(trigger))
        assert not response["to_all"] and not read(response).pings
        return read(response).text

    def open_home(self, user):
        self.homes.pop(bare(user), None)
        event = {"type": "app_home_opened", "tab": "home", "user": bare(user)}
        self.run(self.publish(self.dm_with(bare(user)), event | {"event_ts": self.new_ts()}))
        return read(self.wait_for(lambda: self.homes.get(bare(user)))).text

    def use_first_manifest(self):
        """As an app that was made for the first release."""
        self.scopes -= {"assistant:write", "commands", "reactions:write"}
        self.events -= {"agent_session_stopped", "app_home_opened"}

    def tap(self, user, shown, label, reason=""):
        before = len(self.whispers)

        def answer():
            return next((w for w in self.whispers[before:] if w["user"] == bare(user)), None)

        trigger = self.press(user, shown, label)
        self.wait_for(lambda: answer() or trigger in self.views)
        if view := self.views.get(trigger):
            values = {
                block["block_id"]: {block["element"]["action_id"]: {"value": reason or None}}
                for block in view["blocks"]
                if block["type"] == "input"
            }
            self._interact(user, "view_submission", view={**view, "state": {"values": values}})
        return read(self.wait_for(answer)).text

    def open_form(self, user, shown, label):
        trigger = self.press(user, shown, label)
        return self.wait_for(lambda: self.views.get(trigger))

    def submit(self, user, view, typed):
        """Fill in fields by label. Returns the errors that the form shows, or {} if it closes."""
        fields = {each["block_id"]: each for each in view["blocks"] if each["type"] == "input"}
        values = {}
        for id, field in fields.items():
            text, element = typed.get(field["label"]["text"]), field["element"]
            # Slack's client checks these itself, and sends nothing.
            assert text or field.get("optional"), "Please complete this required field."
            assert len(text or "") <= element.get("max_length", 3000)
            assert element.get("multiline") or "\n" not in (text or "")
            values[id] = {element["action_id"]: {"type": element["type"], "value": text or None}}
        sent = self._interact(user, "view_submission", view={**view, "state": {"values": values}})
        self.wait_for(lambda: sent in self.sockets.responses)
        if not (response := self.sockets.responses[sent]):
            return {}
        assert response["response_action"] == "errors"
        return {fields[id]["label"]["text"]: text for id, text in response["errors"].items()}

    def press(self, user, shown, label):
        """Only press the button, and return the trigger that may open a form."""
        self.wait_for(lambda: self.sockets.open)
        self._triggers[trigger := self.new_id("trigger")] = time.monotonic()
        thread = {"thread_ts": shown.room.thread} if shown.room.thread else {}
        self._interact(
            user,
            "block_actions",
            trigger_id=trigger,
            channel={"id": bare(shown.room)},
            message={"ts": shown.id, **thread},
            actions=[{"block_id": "made-up", **self._buttons[shown.id, label]}],
        )
        return trigger

    def fail(self, how, times=1):
        assert how in ("rate limit", "outage", "download")
        if how == "download":
            self._download_failures = times
        else:
            others = [each for each in self._send_failures if each != how]
            self._send_failures = others + [how] * times

    def remove_bot(self, room):
        self._left.add(bare(room))

    def remove_scope(self, scope):
        self.scopes.remove(scope)

    def ask_to_reconnect(self):
        """Returns once the bot has a new socket, and has closed the old one."""
        self.wait_for(lambda: self.sockets.open)
        before = self.sockets.opened
        self.run(self.sockets.ask_to_reconnect())
        self.wait_for(lambda: self.sockets.opened > before and len(self.sockets.open) == 1)

    def go_dead(self):
        """The sockets fall silent without closing, and no new one opens until `recover`."""
        self.sockets.accepting = False
        self.run(self.sockets.go_dead())

    def recover(self):
        self.sockets.accepting = True

    def all_acknowledged(self):
        self.wait_for(lambda: not self.sockets.unacknowledged)

    def summary(self):
        lines = [
            f"{channel} {each.get('thread_ts', '')} {each.get('user')}: {read(each).text[:300]!r}"
            for channel, messages in list(self.messages.items())
            for each in messages
        ]
        return "\n".join([*lines, *self.refusals])

    async def _publish_twins(self, said, events):
        """In one go, since the bot waits only a moment for the second."""
        for event in reversed(events) if self.mention_first else events:
            await self.publish(bare(said.room), event)

    def _stored(self, said):
        return next(each for each in self.messages[bare(said.room)] if each["ts"] == said.id)

    def _mention(self, said, message):
        if message.get("subtype") == "channel_join":
            return []
        if f"<@{BOT_USER}>" not in message.get("text", "") or self.kinds[bare(said.room)] == "im":
            return []
        lacks = {"subtype", "files", "attachments"} if self.bare_mentions else {"subtype"}
        return [{key: message[key] for key in message.keys() - lacks} | {"type": "app_mention"}]

    async def _post(self, channel, thread_ts, content):
        message = await super()._post(channel, thread_ts, content)
        self._keep_buttons(message)
        return message

    def _keep_buttons(self, message):
        for node in nodes(message.get("blocks", [])):
            if node.get("type") == "button":
                self._buttons[message["ts"], node["text"]["text"]] = node

    def _shown(self, room, message):
        is_streaming = self.streams.get(message["ts"]) == "open"  # First, as it may end meanwhile.
        reading = read(message)
        self._keep_buttons(message)
        file = next((self.files[each["id"]] for each in message.get("files", ())), None)
        return Shown(
            message["ts"],
            room,
            reading.text,
            reading.buttons,
            file and (file["name"], file["content"]),
            reading.links,
            reading.pings,
            message["edits"],
            is_streaming=is_streaming,
        )

    def _interact(self, user, kind, **fields):
        who = {"id": bare(user), "username": user.name, "name": user.name, "team_id": TEAM}
        payload = {"type": kind, "team": {"id": TEAM}, "user": who, **fields}
        return self.run(self.sockets.deliver("interactive", payload))
