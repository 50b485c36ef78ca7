"""All that one post holds. Live messages and a thread's history are both read here."""

import re
from dataclasses import dataclass

from selfwright_bot.base.types import Json
from selfwright_bot.domain.chat import Attachment
from selfwright_bot.domain.text import clip
from selfwright_bot.platforms.slack.blocks import TOO_MUCH, BlockReader, joined, kind_of
from selfwright_bot.platforms.slack.markup import (
    as_dict,
    as_list,
    as_text,
    escaped,
    first,
    labels,
    link,
    plain,
)

LONGEST = 90_000  # Characters, of the author's own words and of those of others.
DEEPEST_FORWARD = 5
MOST_UNREAD = 10
UNNAMED = "file"
ADDRESSES = ("list_csv_download_url", "url_private_download", "url_private")  # Best first.

_FORWARD_KEYS = ("is_share", "is_msg_unfurl", "message_blocks")
_ORIGIN_KEYS = ("from_url", "original_url")
_OUT_OF_REACH = {
    "tombstone": "a file that was deleted",
    "file_not_found": "a file that was deleted",
    "hidden_by_limit": "a file that Slack hides, as it is past the plan's limit",
    "access_denied": "a file that Slack does not let this app open",
}


@dataclass(frozen=True)
class Content:
    own: str  # The author's words, in Slack's markup. Only these can command or mention.
    quoted: str  # Forwards, previews and apps' attachments, in the same markup.
    files: tuple[Attachment, ...]
    unread: tuple[str, ...]


def content_of(post: Json) -> Content:
    try:
        return _PostReader().read(post)
    except RecursionError:  # In what is compared or written out whole, such as a chart.
        return Content(first(post, "text")[:LONGEST], "", (), (TOO_MUCH,))


def full_text(content: Content) -> str:
    """As a thread's history shows it."""
    files = [f"[file: {file.name}]" for file in content.files]
    unread = [f"[could not be read: {what}]" for what in content.unread]
    return joined([plain(content.own), plain(content.quoted), *files, *unread])


def without_previews(post: Json) -> Json:
    """Slack may mark a page's preview as an edit, which must then bring nothing new."""
    kept = [each for each in as_list(post.get("attachments")) if not _is_preview(as_dict(each))]
    return post | {"attachments": kept}


class _PostReader:
    def __init__(self) -> None:
        self._blocks = BlockReader()
        self._unread = self._blocks.unread
        self._files: dict[str, Attachment] = {}
        self._seen: set[str] = set()  # Files, since a block can name one that is also attached.

    def read(self, post: Json) -> Content:
        own = [self._body(post, post.get("blocks"), composed=not post.get("bot_id"))]
        quoted = self._notes_on_files(post)
        for each in self._blocks.each(post.get("attachments")):
            attachment = as_dict(each) or {"text": each}
            if _is_pasted(attachment):
                own.append("\n" + self._attachment(attachment, 0))
            else:
                quoted.append(self._attachment(attachment, 0))
        quoted += [self._file(file) for file in self._blocks.files]
        texts = self._bounded(joined(own)), self._bounded(joined(quoted))
        unread = list(dict.fromkeys(self._unread))
        if len(unread) > MOST_UNREAD:
            unread[MOST_UNREAD:] = [f"{len(unread) - MOST_UNREAD} more things"]
        return Content(*texts, tuple(self._files.values()), tuple(unread))

    def _bounded(self, text: str) -> str:
        if len(text) > LONGEST:
            self._unread.append(TOO_MUCH)
        return text[:LONGEST].strip("\n")

    def _body(self, post: Json, blocks: object, *, composed: bool) -> str:
        """`text` mostly repeats the blocks, and is kept if it does not."""
        given = post.get("text")
        text = self._bounded(given if isinstance(given, str) else self._blocks.read(given))
        self._blocks.labels |= labels(text)
        if not (shown := self._bounded(self._blocks.read(blocks))).strip():
            return text
        words = _words(text)
        if text.endswith("…"):
            del words[-1:]  # A preview may end in half a word.
        new = set(words) - set(_words(shown))
        # Slack's editor makes the text from the rich text, and spells a few things differently.
        mirrored = composed and any(kind_of(as_dict(b)) == "rich_text" for b in as_list(blocks))
        if len(new) <= (len(set(words)) // 2 if mirrored else 0) and (words or text in shown):
            return shown
        return shown if mirrored and not words else joined([text, shown])

    def _attachment(self, attachment: Json, depth: int) -> str:
        if depth > DEEPEST_FORWARD:
            self._unread.append(TOO_MUCH)
            return ""
        known = len(self._files), len(self._blocks.files), len(self._unread)
        originals = [
            as_dict(as_dict(each).get("message"))
            for each in self._blocks.each(attachment.get("message_blocks"))
        ]
        forwarded = _is_forward(attachment)
        blocks = [as_list(each.get("blocks")) for each in (*originals, attachment)]
        source = next((each for each in (attachment, *originals) if each.get("text")), {})
        body = self._body(source, _once([b for some in blocks for b in some]), composed=forwarded)
        author = first(attachment, "author_name", "author_subname", "service_name")
        lines = [
            first(attachment, "pretext"),
            "" if forwarded else author,
            first(attachment, "title"),
            link(first(attachment, "title_link")),
            body,
            *(_field(as_dict(each)) for each in self._blocks.each(attachment.get("fields"))),
            self._blocks.read(as_list(attachment.get("actions"))),
            *(link(first(attachment, key)) for key in ("image_url", "video_url", "audio_url")),
        ]
        for post in (attachment, *originals):
            lines += self._notes_on_files(post)
            nested = self._blocks.each(post.get("attachments"))
            lines += [self._attachment(as_dict(each), depth + 1) for each in nested]
        text = joined(dict.fromkeys(lines)) or first(attachment, "fallback")
        address = link(first(attachment, *_ORIGIN_KEYS))
        if not text and known == (len(self._files), len(self._blocks.files), len(self._unread)):
            self._unread.append("a forwarded message" if forwarded else "an attachment")
        if forwarded:
            user = first(attachment, "author_id")
            text = f"{author or (f'<@{escaped(user)}>' if user else 'someone')}: {text}"
        return joined([text, first(attachment, "footer"), "" if address in lines else address])

    def _notes_on_files(self, post: Json) -> list[str]:
        files = [*as_list(post.get("files")), *as_list(post.get("file"))]
        return [self._file(as_dict(file)) for file in self._blocks.each(files)]

    def _file(self, file: Json) -> str:
        """Takes the file, and returns what Slack says of its content."""
        ref = first(file, *ADDRESSES, "id")  # One from another organisation comes as a bare id.
        keys = {first(file, key) for key in ("id", *ADDRESSES)} - {""}
        if keys & self._seen:
            return ""
        self._seen |= keys
        name, mode = file_name(file), first(file, "mode")
        if reason := _OUT_OF_REACH.get(mode) or _OUT_OF_REACH.get(first(file, "file_access")):
            self._unread.append(reason)
        elif file.get("is_external") or mode == "external":
            self._unread.append(f"{clip(name, 80)}, which is stored outside Slack")
            return link(first(file, "external_url", "url_private"), name)
        elif not ref:
            self._unread.append("a file with no address")
        else:
            self._files[ref] = Attachment(name, ref, first(file, "subtype") == "slack_audio")
        for each in map(as_dict, self._blocks.each(file.get("attachments"))):  # An email's.
            if url := first(each, "url"):
                self._files[url] = Attachment(first(each, "filename") or UNNAMED, url)
        preview = as_dict(as_dict(file.get("transcription")).get("preview"))
        if spoken := first(preview, "content"):
            return escaped(f"Slack's transcript of {name} begins: {spoken}")
        return escaped(first(as_dict(file.get("initial_comment")), "comment"))


def file_name(file: Json) -> str:
    name = clip(first(file, "name", "title"), 1000) or UNNAMED
    if file.get("list_csv_download_url"):
        return f"{first(file, 'title')[:200] or name}.csv"
    if first(file, "filetype") in ("quip", "canvas"):
        return f"{first(file, 'title')[:200] or name}.html"
    return name


def _is_forward(attachment: Json) -> bool:
    return any(map(attachment.get, _FORWARD_KEYS))


def _is_preview(attachment: Json) -> bool:
    return bool(first(attachment, *_ORIGIN_KEYS)) and not _is_forward(attachment)


def _is_pasted(attachment: Json) -> bool:
    """Cells from a spreadsheet come as an attachment that holds nothing but a table."""
    kinds = {kind_of(as_dict(block)) for block in as_list(attachment.get("blocks"))}
    others = (*_ORIGIN_KEYS, "text", "pretext", "title", "author_name", "author_subname")
    return kinds == {"table"} and not (_is_forward(attachment) or any(map(attachment.get, others)))


def _once(blocks: list[object]) -> list[object]:
    """A forward can have the same blocks in two places, under different ids."""
    keys = (repr(b | {"block_id": ""} if isinstance(b, dict) else b) for b in blocks)
    return list(dict(zip(keys, blocks, strict=True)).values())


def _field(field: Json) -> str:
    return ": ".join(filter(None, [as_text(field.get("title")), as_text(field.get("value"))]))


def _words(markup: str) -> list[str]:
    return re.findall(r"[^\W_]+", plain(markup))
