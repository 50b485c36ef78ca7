"""The bot's side of the Telegram stand-in: the Bot API over HTTP."""

import asyncio
import contextlib
import itertools
import json
import threading
import time
from collections import Counter
from dataclasses import dataclass, field

from aiohttp import web
from telegram.constants import ReactionEmoji

from tests.standins import telegram_rules as rules
from tests.standins.server import StandIn
from tests.standins.telegram_rich import read_rich
from tests.standins.telegram_rules import ApiError, Bucket, bad_request

BOT = {"id": 7000001, "is_bot": True, "first_name": "Selfwright", "username": "selfwright_bot"}
JSON_FIELDS = {
    *("entities", "caption_entities", "reply_markup", "reply_parameters", "media"),
    *("link_preview_options", "allowed_updates", "commands", "scope", "reaction", "rich_message"),
}
ADMIN_RIGHTS = (
    *("is_anonymous", "can_be_edited", "can_manage_chat", "can_delete_messages"),
    *("can_manage_video_chats", "can_restrict_members", "can_promote_members", "can_change_info"),
    *("can_invite_users", "can_post_stories", "can_edit_stories", "can_delete_stories"),
)


@dataclass
class Posted:
    """One of the bot's messages."""

    thread: str
    text: str = ""
    entities: list = field(default_factory=list)
    buttons: dict = field(default_factory=dict)
    past_buttons: dict = field(default_factory=dict)
    file: tuple | None = None
    photo: bool = False
    preview: bool = False
    reply_to: int | None = None
    edits: int = 0
    silent: bool = False
    colours: dict = field(default_factory=dict)  # Of its buttons, by label.
    blocks: list = field(default_factory=list)  # If it is a rich message.


@dataclass
class Draft:
    id: int
    text: str
    entities: list
    can_stop: bool
    until: float = field(default_factory=lambda: time.monotonic() + 30)


class Chat:
    def __init__(self, chat_id, kind, **more):
        self.json = {"id": chat_id, "type": kind, **more}
        self.ids = itertools.count(2)
        self.messages = {}  # Everyone's, as the API gives them.
        self.posted = {}
        self.drafts = {}  # By topic.
        self.reactions = {}  # By message id.
        self.menus = {}  # By the id of the one member who has it, or None for all.
        self.topics = set()
        self.removed = False
        self.refusal = None  # For a user who has not pressed Start.
        self.bot_is_admin = False
        self.moved_to = None
        self.flood = Bucket(burst=4, per_second=1 if kind == "private" else 20 / 60)

    def add(self, sender, thread, **content):
        message = {"message_id": next(self.ids), "date": int(time.time()), "chat": self.json}
        message |= {"from": sender, **content}
        if thread:
            message |= {"message_thread_id": int(thread), "is_topic_message": True}
        self.messages[message["message_id"]] = message
        return message


class BotApi(StandIn):
    def __init__(self):
        super().__init__()
        self.token = f"{BOT['id']}:standin-Secret_for-tests"
        self.lock = threading.RLock()  # Never held while waiting or notifying.
        self.refusals = []
        self.failed_sends = 0
        self.failures = Counter()
        self.chats = {}
        self.files = {}
        self.updates = []  # Those not yet confirmed by an offset.
        self.answers = {}  # By callback query, None until it is answered.
        self.commands = {}  # The default menu.
        self.unknown_methods = set()  # As on an older server.
        self.typing = []
        self.webhook = False
        self.slow_line = None  # For uploads.
        self.rival_seconds = (
            0  # How much longer a poll that displaced another waits for its return.
        )
        self.privacy_mode = False  # Only reported: it withholds nothing here.
        self.calls = Counter()
        self.confirms_cards = asyncio.Event()  # While it is clear, their sender gets no answer.
        self.confirms_cards.set()
        self.allowed_updates = []
        self._update_ids = itertools.count(500)
        self._flood = Bucket(burst=30, per_second=30)
        self._poll = None
        self.app.router.add_route("*", "/bot{token}/{method}", self._call)
        self.app.router.add_get("/file/bot{token}/files/{id}", self._download)

    def push(self, **update):
        """Queue any update, as the API gives it."""
        with self.lock:
            if not self.allowed_updates or set(update) & set(self.allowed_updates):
                self.updates.append({"update_id": next(self._update_ids), **update})
        self.loop.call_soon_threadsafe(self._end_poll, "update")

    @property
    def polling(self):
        return self._poll is not None and not self._poll.done()

    async def _call(self, request):
        name = request.match_info["method"]
        self.calls[name] += 1
        try:
            if request.match_info["token"] != self.token:
                raise ApiError(401, "Unauthorized")
            given = await _parameters(request, self.slow_line)
            if name == "getUpdates":
                result = await self._get_updates(given)
            elif name in self.unknown_methods:
                raise ApiError(404, "Not Found: method not found", fault=False)
            elif method := getattr(self, f"api_{name}", None):
                with self.lock:
                    result = method(given)
                if "reply_markup" in given and not self.confirms_cards.is_set():
                    self.notify()
                    await self.confirms_cards.wait()
            else:
                raise ApiError(404, "Not Found")
            return web.json_response({"ok": True, "result": result})
        except ApiError as error:
            if error.fault:
                self.refusals.append(f"{name}: {error.description}")
            body = {"ok": False, "error_code": error.code, "description": error.description}
            body |= {"parameters": error.parameters} if error.parameters else {}
            return web.json_response(body, status=error.code)
        finally:
            self.notify()

    async def _download(self, request):
        content = self.files.get(request.match_info["id"])
        if request.match_info["token"] != self.token or content is None:
            raise web.HTTPNotFound
        if self._fails("download"):
            raise web.HTTPBadGateway
        return web.Response(body=content)

    def _fails(self, how):
        with self.lock:
            due = self.failures[how] > 0
            self.failures[how] -= due
            self.failed_sends += due and how in ("outage", "rate limit")
        return due

    def _gateway(self, how):
        if self._fails(how):
            page = f"<html>Bad gateway for /bot{self.token}/</html>"
            raise web.HTTPBadGateway(text=page, content_type="text/html")

    def _end_poll(self, why):
        if self.polling:
            self._poll.set_result(why)

    async def _get_updates(self, given):
        self._gateway("poll")
        if self.webhook:
            raise ApiError(409, "Conflict: can't use getUpdates method while webhook is active")
        had_rival = self.polling
        self._end_poll("displaced")
        with self.lock:
            self.allowed_updates = given.get("allowed_updates", self.allowed_updates)
            offset = int(given.get("offset", 0))
            self.updates = [each for each in self.updates if each["update_id"] >= offset]
        timeout = int(given.get("timeout", 0))
        # A short poll that no rival could interrupt ends at once, which keeps the suite quick.
        if not self.updates and (timeout > 5 or had_rival):
            timeout += self.rival_seconds if had_rival else 0
            self._poll = poll = self.loop.create_future()
            self.notify()
            with contextlib.suppress(TimeoutError):
                if await asyncio.wait_for(poll, timeout) == "displaced":
                    raise ApiError(409, "Conflict: terminated by other getUpdates request", False)
        with self.lock:  # What is pushed under it arrives together.
            return self.updates[: int(given.get("limit", 100))]

    def api_getMe(self, given):
        reads_all = not self.privacy_mode
        me = BOT | {"id": int(self.token.partition(":")[0])}
        return me | {"can_read_all_group_messages": reads_all, "has_topics_enabled": True}

    def api_getChatMember(self, given):
        if int(given["user_id"]) != BOT["id"]:
            raise bad_request("this stand-in knows only the bot's own membership")
        if not self._chat(given).bot_is_admin:
            return {"status": "member", "user": BOT}
        return {"status": "administrator", "user": BOT} | dict.fromkeys(ADMIN_RIGHTS, False)

    def api_deleteWebhook(self, given):
        self.webhook = False
        if given.get("drop_pending_updates") == "true":
            self.updates = []
        return True

    def api_setMyCommands(self, given):
        commands = {each["command"]: each["description"] for each in given["commands"]}
        rules.check_commands(commands)
        if "scope" in given:
            chat, member = self._scope(given["scope"])
            chat.menus[member] = commands
        else:
            self.commands = commands
        return True

    def api_deleteMyCommands(self, given):
        chat, member = self._scope(given["scope"])
        chat.menus.pop(member, None)
        return True

    def _scope(self, scope):
        chat = self._chat({"chat_id": str(scope["chat_id"])})
        if scope["type"] == "chat":
            return chat, None
        if scope["type"] != "chat_member" or chat.json["type"] == "private":
            raise bad_request("can't use specified scope in private chats")
        if chat.json["type"] == "channel":
            raise bad_request("can't change commands in channel chats", fault=False)
        return chat, scope["user_id"]

    def api_setMessageReaction(self, given):
        chat = self._chat(given)
        if int(given["message_id"]) not in chat.messages:
            raise bad_request("message to react not found", fault=False)
        emoji = [each["emoji"] for each in given.get("reaction", [])]
        if len(emoji) > 1 or not set(emoji) <= set(ReactionEmoji):
            raise bad_request("REACTION_INVALID")
        self._flood.take()
        chat.reactions[given["message_id"]] = emoji
        return True

    def api_sendMessageDraft(self, given):
        chat = self._chat(given)
        if chat.json["type"] != "private":
            raise bad_request("TEXTDRAFT_PEER_INVALID")
        if not int(given["draft_id"]):
            raise bad_request("RANDOM_ID_INVALID")
        words, thread = self._words(given), self._topic(chat, given)
        self._admit(chat)
        can_stop = given.get("can_stop") == "true"
        chat.drafts[thread] = Draft(
            int(given["draft_id"]), words["text"], words["entities"], can_stop
        )
        return True

    def api_sendRichMessage(self, given):
        return self._send(given, self._rich(given))

    def api_getFile(self, given):
        file_id = given["file_id"]
        if file_id not in self.files:
            raise bad_request("invalid file_id")
        if (size := len(self.files[file_id])) > 20 * 2**20:
            raise bad_request("file is too big", fault=False)
        ids = {"file_id": file_id, "file_unique_id": file_id}
        return ids | {"file_size": size, "file_path": f"files/{file_id}"}

    def api_answerCallbackQuery(self, given):
        if self.answers.get(given["callback_query_id"], "") is not None:
            raise bad_request("query is too old and response timeout expired", fault=False)
        if rules.units(given.get("text", "")) > 200:
            raise bad_request("MESSAGE_TOO_LONG")
        self.answers[given["callback_query_id"]] = given.get("text", "")
        return True

    def api_sendChatAction(self, given):
        chat = self._chat(given)
        self.typing.append((chat.json["id"], self._topic(chat, given)))
        return True

    def api_sendMessage(self, given):
        return self._send(given, self._words(given))

    def api_sendDocument(self, given):
        return self._send(given, self._file(given, given["document"]))

    def api_sendPhoto(self, given):
        return self._send(given, self._file(given, given["photo"], photo=True))

    def api_editMessageText(self, given):
        if "rich_message" in given and "sendRichMessage" in self.unknown_methods:
            raise bad_request("message text is empty", fault=False)
        content = self._rich(given) if "rich_message" in given else self._words(given)
        return self._edit(given, content)

    def api_editMessageMedia(self, given):
        upload = given[given["media"]["media"].removeprefix("attach://")]
        return self._edit(given, self._file(given["media"], upload))

    def api_deleteMessage(self, given):
        chat = self._chat(given)
        if not chat.messages.pop(int(given["message_id"]), None):
            raise bad_request("message to delete not found", fault=False)
        chat.posted.pop(int(given["message_id"]), None)
        return True

    def _chat(self, given):
        chat = self.chats.get(given.get("chat_id"))
        if chat is None:
            raise bad_request("chat not found", fault=False)
        if chat.refusal:
            raise ApiError(*chat.refusal, fault=False)
        if chat.moved_to:
            description = "group chat was upgraded to a supergroup chat"
            raise bad_request(description, fault=False, migrate_to_chat_id=chat.moved_to)
        if chat.removed:
            private = chat.json["type"] == "private"
            how = "blocked by the user" if private else "kicked from the supergroup chat"
            raise ApiError(403, f"Forbidden: bot was {how}", fault=False)
        return chat

    def _topic(self, chat, given):
        thread = given.get("message_thread_id", "")
        if thread and thread not in chat.topics:
            raise bad_request("message thread not found", fault=thread == "1")
        return thread

    def _checked(self, given, text, entities, caption):
        if "parse_mode" in given:
            raise bad_request("can't parse entities: this stand-in has no parse_mode")
        rules.check_text(text, entities, caption)
        if entities and self._fails("formatting"):
            raise bad_request("ENTITIES_TOO_LONG", fault=False)
        buttons = rules.check_buttons(given.get("reply_markup"))
        colours = rules.colours(given.get("reply_markup"))
        found = {"text": text, "entities": entities, "buttons": buttons, "colours": colours}
        return found | {"blocks": []}

    def _rich(self, given):
        text, entities = read_rich(given["rich_message"])
        blocks = given["rich_message"]["blocks"]
        return {"text": text, "entities": entities, "buttons": {}, "blocks": blocks}

    def _words(self, given):
        content = self._checked(given, given.get("text", ""), given.get("entities", []), False)
        return content | {"preview": not given.get("link_preview_options", {}).get("is_disabled")}

    def _file(self, given, upload, photo=False):
        rules.check_file(upload[1], photo)
        caption, entities = given.get("caption", ""), given.get("caption_entities", [])
        return self._checked(given, caption, entities, True) | {"file": upload, "photo": photo}

    def _admit(self, chat):
        self._gateway("outage")
        if self._fails("rate limit"):
            raise rules.too_many_requests(1, fault=False)
        self._flood.take()
        chat.flood.take()

    def _send(self, given, content):
        chat = self._chat(given)
        thread = self._topic(chat, given)
        reply = given.get("reply_parameters", {})
        reply_to = reply.get("message_id") if reply.get("message_id") in chat.messages else None
        if reply and not reply_to and not reply.get("allow_sending_without_reply"):
            raise bad_request("message to be replied not found")
        self._admit(chat)
        posted = Posted(thread, reply_to=reply_to, past_buttons=content["buttons"], **content)
        posted.silent = given.get("disable_notification") == "true"
        chat.drafts.pop(thread, None)
        message = chat.add(BOT, thread, **_as_json(posted))
        chat.posted[message["message_id"]] = posted
        return message

    def _edit(self, given, content):
        chat = self._chat(given)
        posted = chat.posted.get(int(given["message_id"]))
        if posted is None:
            raise bad_request("message to edit not found", fault=False)
        if posted.file and "file" not in content:
            raise bad_request("there is no text in the message to edit")
        self._admit(chat)
        if all(getattr(posted, name) == value for name, value in content.items()):
            raise bad_request("message is not modified: the content is the same", fault=False)
        vars(posted).update(content, edits=posted.edits + 1)
        posted.past_buttons = posted.past_buttons | posted.buttons
        message = chat.messages[int(given["message_id"])]
        message |= _as_json(posted)
        return message


def _as_json(posted):
    if posted.file:
        document = {"file_id": "sent", "file_unique_id": "sent", "file_name": posted.file[0]}
        return {"document": document, "caption": posted.text, "caption_entities": posted.entities}
    if posted.blocks:
        return {"rich_message": {"blocks": posted.blocks}}
    return {"text": posted.text, "entities": posted.entities}


async def _parameters(request, slow_line):
    given = {}
    if slow_line and request.content_type == "multipart/form-data":
        async for part in await request.multipart():
            content = bytearray()
            while chunk := await part.read_chunk(2**18):
                content += chunk
                slow_line.carry(request, chunk)
            value = (part.filename, bytes(content)) if part.filename else content.decode()
            given[part.name] = json.loads(value) if part.name in JSON_FIELDS else value
        return given
    for name, value in {**request.query, **await request.post()}.items():
        if isinstance(value, web.FileField):
            with value.file:
                given[name] = (value.filename, value.file.read())
        else:
            given[name] = json.loads(value) if name in JSON_FIELDS else value
    return given
