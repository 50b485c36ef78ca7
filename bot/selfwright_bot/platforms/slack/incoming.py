"""Slack's messages as plain text, and its events as `Message`s."""

import re
from collections.abc import Iterator

from selfwright_bot.base.types import Json
from selfwright_bot.domain.chat import Attachment, Message, Person, Place

_MARKUP = re.compile(r"<([^<>|]+)(?:\|([^<>]*))?>")
_WRITTEN = {None, "file_share", "thread_broadcast", "me_message"}


def message_from(event: Json, bot_user: str) -> Message | None:
    """A post comes as both `message` and `app_mention`, so this reads only what both have."""
    user = event.get("user")
    if event.get("subtype") not in _WRITTEN or "edited" in event or event.get("bot_id"):
        return None
    if user in (None, bot_user, "USLACKBOT"):
        return None
    private = event["channel"].startswith("D")
    thread = event.get("thread_ts", "")
    text, mentions = re.subn(rf"<@{bot_user}(?:\|[^<>]*)?>[:,]? ?", "", event.get("text") or "")
    if not (private or mentions or thread):
        return None
    text = text.strip()
    forwarded = [each for each in event.get("attachments", ()) if each.get("is_share")]
    return Message(
        place=Place("slack", event["channel"], thread or ("" if private else event["ts"])),
        id=event["ts"],
        sender=Person(f"slack:{user}", str(user)),
        text=plain(text, ids=text.startswith(("!", "/"))),
        private=private,
        addressed=private or mentions > 0,
        attachments=tuple(_attachment(file) for file in event.get("files", ())),
        quote="\n".join(
            f"{each.get('author_name', 'someone')}: {plain(each.get('text', ''))}"
            for each in forwarded
        ),
    )


def plain(text: str, *, ids: bool = False) -> str:
    """With `ids`, people and channels are written as in the settings, for commands."""

    def readable(markup: re.Match[str]) -> str:
        target, label = markup[1], markup[2]
        sign, name = target[0], target[1:]
        if sign in "@#":
            return f"slack:{name}" if ids else sign + (label or name)
        if sign == "!":
            return label or f"@{name}"
        # Slack makes a link of whatever looks like an address, such as the package socket.io.
        if label and target in (label, f"http://{label}", f"mailto:{label}", f"tel:{label}"):
            return label
        return f"{label} ({target})" if label else target

    text = _MARKUP.sub(readable, text)
    return text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")


def full_text(post: Json) -> str:
    """All that a post shows. Apps put most of theirs in blocks and attachments."""
    lines = [plain(post.get("text") or "")]
    if post.get("bot_id"):
        blocks = _block_text(post.get("blocks", []))
        lines = [blocks] if lines[0].rstrip("…") in blocks else [*lines, blocks]
    for attachment in post.get("attachments", ()):
        lines += [line for line in _attachment_lines(attachment) if line] or [
            plain(attachment.get("fallback", ""))
        ]
    lines += [f"[file: {_attachment(file).name}]" for file in post.get("files", ())]
    return "\n".join(line for line in lines if line)


def _attachment(file: Json) -> Attachment:
    # A file from another organisation comes as a bare id.
    ref = file.get("url_private_download") or file.get("url_private") or file["id"]
    return Attachment(file.get("name") or file.get("title") or "file", ref)


def _attachment_lines(attachment: Json) -> Iterator[str]:
    for key in ("pretext", "author_name", "title", "title_link", "text"):
        yield plain(attachment.get(key) or "")
    for field in attachment.get("fields") or ():
        yield plain(f"{field.get('title', '')}: {field.get('value', '')}")
    yield _block_text(attachment.get("blocks", []))
    yield plain(attachment.get("footer") or "")


def _block_text(node: object, between: str = "\n") -> str:
    if isinstance(node, list):
        return between.join(text for each in node if (text := _block_text(each)))
    if not isinstance(node, dict):
        return ""
    match node:
        case {"type": "mrkdwn", "text": str(text)}:
            return plain(text)
        case {"type": "link", "url": url}:
            return f"{node['text']} ({url})" if node.get("text") else str(url)
        case {"type": "user", "user_id": user}:
            return f"@{user}"
        case {"type": "rich_text_section" | "rich_text_preformatted" | "rich_text_quote"}:
            return _block_text(node.get("elements"), between="")
        case {"text": str(text)}:
            return text
    return _block_text(list(node.values()))
