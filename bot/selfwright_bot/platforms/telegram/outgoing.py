"""The calls that put a part into a chat, in a simpler form if Telegram refuses the first."""

import asyncio
import io
import random
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path

import telegram

from selfwright_bot.base.types import Json
from selfwright_bot.domain.chat import Place
from selfwright_bot.domain.text import units
from selfwright_bot.platforms.adapter import Undeliverable
from selfwright_bot.platforms.telegram.client import FILE_WAIT, Client, Refusal
from selfwright_bot.platforms.telegram.parts import Part, Upload, Words
from selfwright_bot.platforms.telegram.text import Piece

_DRAFT = "draft:"
_COLOURS = {"Approve": "success", "Reject": "danger", "Revert": "danger", "Update": "primary"}
_MAX_UPLOAD = 50 * 2**20
_MAX_PHOTO = 10 * 2**20
_PHOTO_SIGNATURES = (b"\xff\xd8\xff", b"\x89PNG\r\n\x1a\n")
# Telegram would fetch a link to preview it, and so pass on whatever a model put into the URL.
_NO_PREVIEW = telegram.LinkPreviewOptions(is_disabled=True)

Entities = list[telegram.MessageEntity]


def is_group(place: Place) -> bool:
    return not place.chat.isdecimal()


def topic(place: Place) -> int | None:
    return int(place.thread) if place.thread else None


def is_draft(message_id: str) -> bool:
    return message_id.startswith(_DRAFT)


async def send(client: Client, place: Place, part: Part, replacing: str = "") -> str:
    """`replacing` is a draft's id. A draft is no message: it goes when the next one comes."""
    if isinstance(part, Upload):
        return await _upload(client, place, part)
    if part.growing and not is_group(place):
        with suppress(Refusal):
            return await _draft(client, place, part.piece, replacing)
    reply = None
    if (above := place.under or (part.answering if is_group(place) else "")).isdecimal():
        reply = telegram.ReplyParameters(int(above), allow_sending_without_reply=True)
    if part.rich:
        with suppress(Refusal):
            sent = await client.call(
                "sendRichMessage",
                chat_id=place.chat,
                rich_message=_rich_message(part),
                message_thread_id=topic(place),
                reply_parameters=reply,
                disable_notification=part.silent or None,
            )
            return str(sent["message_id"])
    return await _styled_or_plain(
        client,
        part.piece,
        lambda text, styles: client.send_message(
            place.chat,
            text,
            entities=styles,
            message_thread_id=topic(place),
            reply_parameters=reply,
            disable_notification=part.silent or None,
            reply_markup=_buttons(part),
            link_preview_options=_NO_PREVIEW,
        ),
    )


async def edit(client: Client, place: Place, message_id: int, part: Part) -> None:
    if isinstance(part, Upload):
        content = await asyncio.to_thread(_read, part)
        await _styled_or_plain(
            client,
            part.caption,
            lambda text, styles: client.edit_message_media(
                telegram.InputMediaDocument(
                    _streamed(part, content, attach=True), text, caption_entities=styles
                ),
                place.chat,
                message_id,
                read_timeout=FILE_WAIT,
            ),
        )
        return
    if part.rich:
        try:
            which = {"chat_id": place.chat, "message_id": message_id}
            await client.call("editMessageText", **which, rich_message=_rich_message(part))
            return
        except Refusal as refusal:
            if refusal.mentions("not modified"):
                return
    # An edit that names no buttons removes them.
    await _styled_or_plain(
        client,
        part.piece,
        lambda text, styles: client.edit_message_text(
            text,
            place.chat,
            message_id,
            entities=styles,
            reply_markup=_buttons(part),
            link_preview_options=_NO_PREVIEW,
        ),
    )


async def _draft(client: Client, place: Place, piece: Piece, id: str) -> str:
    id = id or f"{_DRAFT}{random.randrange(1, 2**31)}"
    await client.call(
        "sendMessageDraft",
        chat_id=int(place.chat),
        message_thread_id=topic(place),
        draft_id=int(id.removeprefix(_DRAFT)),
        text=piece.text,
        entities=entities(piece),
        can_stop=True,
    )
    return id


def _rich_message(part: Words) -> Json:
    """With nothing detected, no @name pings and no command is a link."""
    return {"blocks": part.rich, "skip_entity_detection": True}


async def _upload(client: Client, place: Place, part: Upload) -> str:
    content = await asyncio.to_thread(_read, part)

    async def by(method: Callable[..., Awaitable[telegram.Message]]) -> str:
        return await _styled_or_plain(
            client,
            part.caption,
            lambda text, styles: method(
                place.chat,
                _streamed(part, content),
                read_timeout=FILE_WAIT,
                caption=text,
                caption_entities=styles,
                message_thread_id=topic(place),
            ),
        )

    if content.startswith(_PHOTO_SIGNATURES) and len(content) <= _MAX_PHOTO:
        try:
            return await by(client.send_photo)
        except Refusal as refusal:
            if not refusal.mentions("photo", "image"):
                raise
    return await by(client.send_document)


async def _styled_or_plain(
    client: Client,
    piece: Piece,
    call: Callable[[str, Entities], Awaitable[telegram.Message | bool]],
) -> str:
    async def attempt(form: Piece) -> str:
        with client.errors():
            sent = await call(form.text, entities(form))
        return str(sent.message_id) if isinstance(sent, telegram.Message) else ""

    for simpler in (piece.plain, piece.bare):
        try:
            return await attempt(piece)
        except Refusal as refusal:
            if not (piece.spans and refusal.mentions("entit", "url")):
                raise
        piece = simpler()
    return await attempt(piece)


def _streamed(part: Upload, content: bytes, attach: bool = False) -> telegram.InputFile:
    """Bytes would go in one write, under one time limit. A file goes a little at a time."""
    return telegram.InputFile(io.BytesIO(content), part.name, attach, read_file_handle=False)


def entities(piece: Piece) -> Entities:
    return [
        telegram.MessageEntity(
            style.kind,
            offset=units(piece.text[:start]),
            length=units(piece.text[start:end]),
            url=style.value if style.kind == "text_link" else None,
            language=(style.value or None) if style.kind == "pre" else None,
        )
        for start, end, style in piece.spans
    ]


def _buttons(part: Words) -> telegram.InlineKeyboardMarkup | None:
    if not part.card:
        return None
    rows = [list(zip(part.buttons, ("approve", "reject"), strict=False))]
    rows += [[(choice.label, f"+{choice.name}")] for choice in part.choices]
    return telegram.InlineKeyboardMarkup(
        [
            [
                telegram.InlineKeyboardButton(
                    label, callback_data=f"{answer}:{part.card}", style=_COLOURS.get(label)
                )
                for label, answer in row
            ]
            for row in rows
            if row
        ]
    )


def _read(part: Upload) -> bytes:
    content = part.content
    if isinstance(content, Path):
        try:
            with content.open("rb") as file:
                content = file.read(_MAX_UPLOAD + 1)
        except OSError as problem:
            raise Undeliverable(f"{part.name} cannot be read: {problem.strerror}.") from None
    if len(content) > _MAX_UPLOAD:
        raise Undeliverable(f"{part.name} is over Telegram's 50 MB limit. Compress or split it.")
    if not content:
        raise Undeliverable(f"{part.name} is empty, and Telegram takes no empty files.")
    return content
