"""Telegram as its users see it, on top of the stand-in Bot API."""

import copy
import itertools
import re
import time

from tests.standins import telegram_rules as rules
from tests.standins.chat import ChatStandIn, Room, Said, Shown, User
from tests.standins.telegram_api import BOT, BotApi, Chat

ANONYMOUS = {"id": 1087968824, "is_bot": True, "first_name": "Group"}


class TelegramStandIn(BotApi, ChatStandIn):
    platform = "telegram"

    def __init__(self):
        super().__init__()
        self._numbers = itertools.count(1001)
        self.date = None  # Set to give all that people send this one time.
        self._users = {}
        self._delivered = {}

    @property
    def settings(self):
        return {"TELEGRAM_BOT_TOKEN": self.token, "SELFWRIGHT_TELEGRAM_API_URL": self.url}

    def user(self, name, is_bot=False):
        """They have pressed Start, so the bot may write to them."""
        number = next(self._numbers)
        user = User(self._new_chat(number, "private", first_name=name).id, name)
        self._users[user.id] = {"id": number, "is_bot": is_bot, "first_name": name}
        return user

    def dm(self, user):
        return Room(user.id)

    def channel(self):
        return self._new_chat(-(10**12) - next(self._numbers), "supergroup", title="Team")

    def thread(self):
        forum = self.channel()
        self._chat_of(forum).json["is_forum"] = True
        return self.topic(forum)

    def say(self, user, room, text, *, mention=False, files=(), reply_to=None):
        """Files go as documents, which keep their names. Several make an album."""
        text = _with_mention(text) if mention else text
        if not files:
            return self.post(user, room, reply_to, text=text, entities=rules.detected(text))
        album = {"media_group_id": str(next(self._numbers))} if len(files) > 1 else {}
        parts = []
        with self.lock:
            for name, data in files:
                content = {"document": self.file(data, file_name=name)} | album
                parts.append(self.post(user, room, reply_to, **content, **_caption(text)))
                text = ""
        self._delivered[parts[0].room.id, parts[0].id] = [
            self._chat_of(room).messages[int(each.id)] for each in parts
        ]
        return parts[0]

    def redeliver(self, said):
        for message in self._delivered[said.room.id, said.id]:
            self.push(message=message)

    def shown(self, room):
        with self.lock:
            messages = [
                Shown(
                    id=str(number),
                    room=room,
                    text=each.text,
                    buttons=list(each.buttons),
                    file=each.file,
                    links=rules.links(each.text, each.entities),
                    pings=rules.pings(each.text, each.entities),
                    edits=each.edits,
                    rang=not each.silent,
                )
                for number, each in self._chat_of(room).posted.items()
                if each.thread == room.thread
            ]
            if not (draft := self._draft(room)):
                return messages
            pings = rules.pings(draft.text, draft.entities)
            id = f"draft {draft.id}"
            return [
                *messages,
                Shown(id, room, draft.text, pings=pings, rang=False, is_streaming=True),
            ]

    def reactions(self, said):
        return self._chat_of(said.room).reactions.get(said.id, [])

    def press_stop(self, user, room):
        draft = self.wait_for(lambda: self._draft(room))
        assert draft.can_stop and user.id == room.id
        chat = self._chat_of(room)
        with self.lock:
            chat.drafts.pop(room.thread, None)
        topic = {"message_thread_id": int(room.thread)} if room.thread else {}
        self.push(stopped_message_generation={"chat": chat.json, "draft_id": draft.id, **topic})

    def shows_work(self, room):
        return (self._chat_of(room).json["id"], room.thread) in self.typing

    def tap(self, user, shown, label, reason=""):
        if reason:
            assert label == "Reject", "Only a rejection takes a reason."
            self.say(user, shown.room, f"/reject {reason}", reply_to=shown)
            return ""
        return self.answer(self.press(user, shown, self.posted(shown).past_buttons[label]))

    def fail(self, how, times=1):
        """Also "poll", and "formatting" for the next messages that have any."""
        assert how in ("rate limit", "outage", "download", "poll", "formatting")
        with self.lock:
            self.failures[how] = times
        if how == "poll":
            self.loop.call_soon_threadsafe(self._end_poll, "outage")

    def remove_bot(self, room):
        self._chat_of(room).removed = True

    def summary(self):
        with self.lock:
            lines = [
                f"{chat_id}/{each.thread}: {each.text[:300]!r} {list(each.buttons)}"
                for chat_id, chat in self.chats.items()
                for each in chat.posted.values()
            ]
        return "\n".join([*lines, f"Refused: {self.refusals}", f"Unread: {len(self.updates)}"])

    # What only Telegram has.

    def menu(self, user, room):
        """The narrowest one that is set."""
        menus = self._chat_of(room).menus
        return menus.get(self._users[user.id]["id"]) or menus.get(None) or self.commands

    def tappable(self, shown):
        """The commands in a message of the bot's that one tap would send."""
        return rules.commands(shown.text, self.posted(shown).entities)

    def stranger(self, name, seen_in_a_group=False):
        """They have not pressed Start."""
        user = self.user(name)
        self._chat_of(self.dm(user)).refusal = (
            (403, "Forbidden: bot can't initiate conversation with a user")
            if seen_in_a_group
            else (400, "Bad Request: chat not found")
        )
        return user

    def broadcast(self, text):
        """A post in a new broadcast channel, of which the bot is an admin. Returns the room."""
        room = self._new_chat(-(10**12) - next(self._numbers), "channel", title="News")
        chat = self._chat_of(room)
        post = chat.add(None, "", sender_chat=chat.json, text=text, entities=rules.detected(text))
        del post["from"]
        self.push(channel_post=post)
        return room

    def paste(self, user, room, text, *, mention=False, pause=0.2):
        """As the apps send a long text: in parts, each cut at a line break if one is near."""
        rest, sent = _with_mention(text) if mention else text, []
        while rest:
            cut = rest.rfind("\n", 2048, 4096) + 1 if len(rest) > 4096 else 0
            part, rest = rest[: cut or 4096], rest[cut or 4096 :]
            sent.append(self.say(user, room, part.strip()))
            time.sleep(pause if rest else 0)
        return sent

    def forward(self, user, room, text, author="Stranger"):
        origin = {"type": "hidden_user", "date": 1, "sender_user_name": author}
        return self.post(
            user, room, text=text, entities=rules.detected(text), forward_origin=origin
        )

    def edit(self, said, text=None, *, mention=False, **content):
        """With nothing to change, it is what a reaction can cause."""
        if text is not None:
            text = _with_mention(text) if mention else text
            content |= {"text": text, "entities": rules.detected(text)}
        messages = self._chat_of(said.room).messages
        edited = messages[int(said.id)] | content | {"edit_date": int(time.time())}
        messages[int(said.id)] = edited
        self.push(edited_message=edited)

    def delete(self, shown):
        """Someone deletes a message of the bot's, which the bot is not told."""
        chat = self._chat_of(shown.room)
        with self.lock:
            del chat.posted[int(shown.id)], chat.messages[int(shown.id)]

    def become_another_bot(self):
        """With a new token, for which every chat's message ids start again."""
        with self.lock:
            number, _, secret = self.token.partition(":")
            self.token, self.updates = f"{int(number) + 1}:{secret}", []
            for chat in self.chats.values():
                chat.ids, chat.messages, chat.posted = itertools.count(2), {}, {}

    def make_bot_admin(self, room):
        self._chat_of(room).bot_is_admin = True

    def general(self, topic):
        """The General topic of the same forum."""
        return Room(topic.id)

    def topic(self, room):
        """A new topic in a forum or a DM. The bot opened it, so each post there answers the bot."""
        chat = self._chat_of(room)
        with self.lock:
            root = chat.add(BOT, "", forum_topic_created={"name": "Topic", "icon_color": 7322096})
            chat.topics.add(str(root["message_id"]))
        return Room(room.id, str(root["message_id"]))

    def delete_topic(self, room):
        chat = self._chat_of(room)
        with self.lock:
            chat.topics.remove(room.thread)
            chat.posted = {n: each for n, each in chat.posted.items() if each.thread != room.thread}

    def anonymous_admin(self):
        user = User(f"telegram:{ANONYMOUS['id']}", "Group")
        self._users[user.id] = ANONYMOUS
        return user

    def basic_group(self):
        return self._new_chat(-next(self._numbers), "group", title="Team")

    def migrate(self, group, announce=True):
        """Make a basic group a supergroup, whose message ids start afresh. Returns the new room."""
        room = self.channel()
        old, new = self._chat_of(group), self._chat_of(room)
        old.moved_to = new.json["id"]
        if announce:
            self.push(message=old.add(ANONYMOUS, "", migrate_to_chat_id=new.json["id"]))
            self.push(message=new.add(ANONYMOUS, "", migrate_from_chat_id=old.json["id"]))
        return room

    def photo(self, user, room, data, caption="", *, mention=False, **more):
        sizes = [
            self.file(b"thumbnail", width=90, height=60),
            self.file(data, width=1280, height=853),
        ]
        caption = _with_mention(caption) if mention else caption
        return self.post(user, room, photo=sizes, **_caption(caption), **more)

    def voice(self, user, room, data):
        return self.post(user, room, voice=self.file(data, duration=2, mime_type="audio/ogg"))

    def big_file(self, user, room, caption=""):
        return self.say(user, room, caption, files=[("big.zip", bytes(25 * 2**20))])

    def file(self, data, **more):
        file_id = f"file{next(self._numbers)}"
        self.files[file_id] = data
        return {"file_id": file_id, "file_unique_id": file_id, "file_size": len(data), **more}

    def post(self, user, room, reply_to=None, **content):
        """Send a message with any of the API's fields."""
        chat, sender = self._chat_of(room), self._users[user.id]
        with self.lock:
            chat.refusal = None
            if self.date:
                content.setdefault("date", self.date)
            if answered := (reply_to.id if reply_to else room.thread):
                original = copy.deepcopy(chat.messages[int(answered)])
                original.pop("reply_to_message", None)
                content["reply_to_message"] = original
                if chat.json["type"] == "supergroup":
                    content["message_thread_id"] = int(answered)  # Ordinary replies have one too.
            if sender is ANONYMOUS:
                content["sender_chat"] = chat.json
            message = chat.add(sender, room.thread, **content)
        self._delivered[room.id, str(message["message_id"])] = [message]
        self.push(message=message)
        return Said(str(message["message_id"]), room, room)

    def press(self, user, shown, data):
        """Send any data as a button press, without waiting. Returns the query's id."""
        query = str(next(self._numbers))
        self.answers[query] = None
        # As for an old message, of which the API gives only the id.
        message = {"message_id": int(shown.id), "date": 0, "chat": self._chat_of(shown.room).json}
        sent = {"id": query, "from": self._users[user.id], "chat_instance": "1", "data": data}
        self.push(callback_query=sent | {"message": message})
        return query

    def answer(self, query):
        self.wait_for(lambda: self.answers[query] is not None)
        return self.answers[query]

    def posted(self, shown):
        """All that the bot sent for this message, such as its entities."""
        return self._chat_of(shown.room).posted[int(shown.id)]

    def _draft(self, room):
        draft = self._chat_of(room).drafts.get(room.thread)
        return draft if draft and draft.until > time.monotonic() else None

    def _new_chat(self, number, kind, **more):
        with self.lock:
            self.chats[str(number)] = Chat(number, kind, **more)
        return Room(f"telegram:{number}")

    def _chat_of(self, room):
        return self.chats[room.id.removeprefix("telegram:")]


def _with_mention(text):
    name = f"@{BOT['username']}"
    if command := re.match(r"/\w+(?=\s|$)", text):
        return command[0] + name + text[command.end() :]
    return f"{name} {text}".strip()


def _caption(text):
    return {"caption": text, "caption_entities": rules.detected(text)} if text else {}
