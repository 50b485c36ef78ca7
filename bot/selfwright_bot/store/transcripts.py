"""What the model has seen and said in each conversation."""

import itertools
import json
import time
from collections.abc import AsyncIterator, Callable, Mapping
from dataclasses import dataclass, field

from selfwright_bot.base.pace import Pace
from selfwright_bot.base.types import Json
from selfwright_bot.store.database import Database, Tables
from selfwright_bot.store.entries import DAMAGED, blocks_of, paired
from selfwright_bot.store.media import Media, length_of, with_media

# As bytes, since damage may leave something that is not text.
_ENTRIES = "SELECT id, role, CAST(content AS BLOB) FROM transcript WHERE conversation = ?"
_SPAN = f"{_ENTRIES} AND id > ? AND id <= ? ORDER BY id"
_IS_RESULT = "iif(json_valid(content), json_extract(content, '$[0].type'), '') IS 'tool_result'"
_SHORT_CHARACTERS = 20_000
_KEPT_CHARACTERS = 2_000_000
_BATCH_SIZE = 6000  # No more than an image, which the first release kept in the entry itself.
_LAST = 2**63 - 1

Span = tuple[int, int]  # The entries after one id, up to and with another.
Edit = Callable[[list[Json]], list[Json]]


@dataclass
class _Parsed:
    """A conversation up to one of its entries."""

    messages: list[Json] = field(default_factory=list)
    last: int = 0
    characters: int = 0
    is_damaged: bool = False


class Transcripts(Tables):
    def __init__(self, db: Database) -> None:
        super().__init__(db)
        self.media = Media(db)
        self._parsed: dict[int, _Parsed] = {}  # The latest last. Parsing a long one is slow.
        self._redactions = 0

    def append(self, conversation: int, role: str, content: list[Json]) -> None:
        """Images and PDFs go through `Media.put` first."""
        if content:
            self._db.run(
                "INSERT INTO transcript (conversation, role, size, content, at)"
                " VALUES (?, ?, ?, ?, ?)",
                conversation,
                role,
                _size(content),
                json.dumps(content),
                time.time(),
            )

    def messages(self, conversation: int) -> list[Json]:
        """In the API's form: neighbours of one role, such as a step's results, are one message.

        Later calls return the same messages, so change none. Call it outside a transaction.
        """
        parsed = self._parsed.pop(conversation, None) or _Parsed()
        self._parse(conversation, parsed, (parsed.last, _LAST))
        return self._kept(conversation, parsed)

    async def read(self, conversation: int) -> list[Json]:
        """The same as `messages`, for the turn itself: others get theirs meanwhile."""
        parsed = self._parsed.pop(conversation, None) or _Parsed()
        redactions = self._redactions
        async for span in self._batches(conversation, parsed.last):
            self._parse(conversation, parsed, span)
        if redactions != self._redactions:  # What was parsed may be what has to go.
            return await self.read(conversation)
        return self._kept(conversation, parsed)

    async def _batches(self, conversation: int, after: int = 0) -> AsyncIterator[Span]:
        sql = "SELECT id, size FROM transcript WHERE conversation = ? AND id > ? ORDER BY id"
        batch, pace = 0, Pace()
        for id, size in self._db.rows(sql, conversation, after):
            if (batch := batch + size) >= _BATCH_SIZE:
                yield after, id
                after, batch = id, 0
                await pace.rest()
        yield after, _LAST

    def _parse(self, conversation: int, parsed: _Parsed, span: Span) -> None:
        for id, role, content in self._db.rows(_SPAN, conversation, *span):
            is_known = role in ("user", "assistant")
            blocks = blocks_of(content) if is_known else [DAMAGED]
            add_message(parsed.messages, role if is_known else "user", blocks)
            parsed.is_damaged |= blocks == [DAMAGED]
            parsed.last, parsed.characters = id, parsed.characters + len(content)

    def _kept(self, conversation: int, parsed: _Parsed) -> list[Json]:
        if parsed.characters > _SHORT_CHARACTERS:
            self._parsed[conversation] = parsed
        while sum(each.characters for each in self._parsed.values()) > _KEPT_CHARACTERS:
            del self._parsed[next(iter(self._parsed))]
        return paired(parsed.messages) if parsed.is_damaged else list(parsed.messages)

    def position(self, conversation: int) -> int:
        """Rises with every entry. 0 while there is none."""
        sql = "SELECT max(id) FROM transcript WHERE conversation = ?"
        return self._db.value(sql, conversation) or 0

    def open_calls(self, conversation: int) -> list[str]:
        """The ids of the last step's tool calls that have no result."""
        rows = self._db.rows(
            f"{_ENTRIES} AND id >= ("
            "  SELECT id FROM transcript WHERE conversation = ? AND role = 'assistant'"
            "  ORDER BY id DESC LIMIT 1)",
            conversation,
            conversation,
        )
        blocks = [block for _, _, content in rows for block in blocks_of(content)]
        answered = {block["tool_use_id"] for block in blocks if block["type"] == "tool_result"}
        calls = [block["id"] for block in blocks if block["type"] == "tool_use"]
        return [id for id in calls if id not in answered]

    def size(self, conversation: int) -> int:
        """Roughly in characters."""
        sql = "SELECT total(size) FROM transcript WHERE conversation = ?"
        return int(self._db.value(sql, conversation))

    def extent(self, conversation: int, up_to: int = _LAST) -> tuple[int, int, int]:
        """The last entry, and the number and size of all so far. Any rewrite shows in these."""
        sql = (
            "SELECT coalesce(max(id), 0), count(*), coalesce(sum(size), 0) FROM transcript"
            " WHERE conversation = ? AND id <= ?"
        )
        last, count, size = self._db.rows(sql, conversation, up_to)[0]
        return last, count, size

    def raise_size(self, conversation: int, size: int) -> None:
        """Where it proves larger than estimated, the largest entry since the last step is why."""
        if (more := size - self.size(conversation)) > 0:
            self._db.run(
                "UPDATE transcript SET size = size + ?2 WHERE id = ("
                "  SELECT id FROM transcript WHERE conversation = ?1 AND id > ("
                "    SELECT coalesce(max(id), 0) FROM transcript"
                "    WHERE conversation = ?1 AND role = 'assistant')"
                "  ORDER BY size DESC LIMIT 1)",
                *(conversation, more),
            )

    def step_times(self, conversation: int, most: int) -> list[float]:
        """Of the latest, the oldest first."""
        sql = (
            "SELECT at FROM transcript WHERE conversation = ? AND role = 'assistant'"
            " ORDER BY id DESC LIMIT ?"
        )
        return self._db.values(sql, conversation, most)[::-1]

    async def share_of_results(self, conversation: int, *, longer_than: int) -> float:
        [[share]] = await self._db.read(
            f"SELECT total(iif(size > ? AND {_IS_RESULT}, size, 0)) / total(size)"
            " FROM transcript WHERE conversation = ?",
            *(longer_than, conversation),
        )
        return float(share or 0)

    async def edit_old_results(
        self, conversation: int, edit: Callable[[Json], Json], spared: int
    ) -> None:
        """Those of the turns that have ended, but for the last `spared` of them."""
        sql = (
            "SELECT id FROM transcript WHERE conversation = ? AND role = 'assistant'"
            ' AND content NOT LIKE \'%"type": "tool_use"%\' ORDER BY id DESC LIMIT 1 OFFSET ?'
        )
        end, changed = self._db.value(sql, conversation, spared) or 0, False

        def edited(blocks: list[Json]) -> list[Json]:
            return [edit(block) if block["type"] == "tool_result" else block for block in blocks]

        async for after, up_to in self._batches(conversation):
            if after < end:
                changed |= self._rewrite(conversation, edited, (after, min(up_to, end)))
        if changed:
            await self.forget_thinking(conversation)

    def can_shorten(self, conversation: int) -> bool:
        return bool(self._cuts(conversation))

    async def shorten(self, conversation: int, keep: int, instead: list[Json]) -> None:
        """Keep about the last `keep` characters, and at least the last message or step."""
        await self.forget_thinking(conversation)
        cuts = self._cuts(conversation)
        first_kept = next((id for id, size in cuts if size <= keep), cuts[-1][0])
        self._replace_start(conversation, first_kept, instead)

    def expire(self, conversation: int, before: float, instead: list[Json]) -> None:
        """Drop what is older, with the results of its calls. Forget its thinking first."""
        kept = self._db.rows(
            f"SELECT id, at FROM transcript WHERE conversation = ? AND at >= ? AND NOT {_IS_RESULT}"
            " ORDER BY id LIMIT 1",
            *(conversation, before),
        )
        if kept:
            self._replace_start(conversation, kept[0]["id"], instead, kept[0]["at"])
        else:
            self.clear(conversation)

    def _replace_start(
        self, conversation: int, first_kept: int, instead: list[Json], at: float | None = None
    ) -> None:
        """Without `at` it is as old as what it stands for, so that no summary outlives that."""
        self._parsed.pop(conversation, None)
        with self._db.transaction():
            sql = "DELETE FROM transcript WHERE conversation = ? AND id < ? RETURNING id, at"
            if gone := self._db.rows(sql, conversation, first_kept):
                id, oldest = min(map(tuple, gone))
                self._db.run(
                    "INSERT INTO transcript VALUES (?, ?, 'user', ?, ?, ?)",
                    *(id, conversation, _size(instead), json.dumps(instead), at or oldest),
                )

    def _cuts(self, conversation: int) -> list[tuple[int, int]]:
        """The entries at which it could start, each with the size from there on.

        Never at a result, which needs its call, and past the second, or a cut would gain nothing.
        """
        rows = self._db.rows(
            "SELECT id, iif(json_valid(content), json_extract(content, '$[0].type'), ''),"
            " total(size) OVER (ORDER BY id DESC)"
            " FROM transcript WHERE conversation = ? ORDER BY id",
            conversation,
        )
        return [(id, size) for id, kind, size in rows[2:] if kind != "tool_result"]

    def clear(self, conversation: int) -> None:
        self._parsed.pop(conversation, None)
        self._db.run("DELETE FROM transcript WHERE conversation = ?", conversation)

    async def forget_thinking(self, conversation: int) -> bool:
        """A thinking block holds only under the prompt and the history that it was made with."""
        spans = self._batches(conversation)
        changed = [self._rewrite(conversation, without_thinking, span) async for span in spans]
        return any(changed)

    async def replace_media(self, conversation: int, instead: Mapping[int, Json]) -> None:
        """`instead` has a block for some of its images and PDFs, which are numbered from 0."""
        numbers = itertools.count()

        def edit(blocks: list[Json]) -> list[Json]:
            return with_media(without_thinking(blocks), lambda it: instead.get(next(numbers), it))

        async for span in self._batches(conversation):
            self._rewrite(conversation, edit, span)

    async def redact(self, conversation: int, edit: Edit) -> None:
        """Edit each entry, even while a turn is under way."""
        async for span in self._batches(conversation):
            self._rewrite(conversation, lambda blocks: edit(without_thinking(blocks)), span)
        self._redactions += 1

    def entry(self, conversation: int, id: int) -> list[Json]:
        """Empty if it is gone."""
        rows = self._db.rows(_SPAN, conversation, id - 1, id)
        return blocks_of(rows[0][2]) if rows else []

    def end_of_turn(self, conversation: int, entry: int) -> int:
        """The next entry that is neither a step nor a result, or a number past all."""
        sql = (
            "SELECT id FROM transcript WHERE conversation = ? AND id > ? AND role = 'user'"
            f" AND NOT {_IS_RESULT} ORDER BY id LIMIT 1"
        )
        return self._db.value(sql, conversation, entry) or _LAST

    def cut_turn(self, conversation: int, entry: int, instead: list[Json]) -> None:
        """Replace a message's entry, and delete the steps that answered it."""
        self._redactions += 1
        sql = "DELETE FROM transcript WHERE conversation = ? AND id > ? AND id < ?"
        self._db.run(sql, conversation, entry, self.end_of_turn(conversation, entry))
        self._rewrite(conversation, lambda _: instead, (entry - 1, entry))

    def take_back(self, conversation: int, start: str) -> None:
        """Remove the text that starts so, if the model has not answered to it."""

        def edit(blocks: list[Json]) -> list[Json]:
            return [block for block in blocks if not block.get("text", "").startswith(start)]

        last = self.position(conversation)
        if self._db.value("SELECT role FROM transcript WHERE id = ?", last) == "user":
            self._rewrite(conversation, edit, (last - 1, last))

    def _rewrite(self, conversation: int, edit: Edit, span: Span) -> bool:
        self._parsed.pop(conversation, None)
        changed = False
        with self._db.transaction():
            for id, _, content in self._db.rows(_SPAN, conversation, *span):
                old = blocks_of(content)
                if (new := edit(old)) == old:
                    continue
                changed = True
                if new:
                    sql = "UPDATE transcript SET size = ?, content = ? WHERE id = ?"
                    self._db.run(sql, _size(new), json.dumps(new), id)
                else:
                    self._db.run("DELETE FROM transcript WHERE id = ?", id)
        return changed


def add_message(messages: list[Json], role: str, blocks: list[Json]) -> None:
    earlier = messages.pop()["content"] if messages and messages[-1]["role"] == role else []
    messages.append({"role": role, "content": earlier + blocks})


def _size(blocks: list[Json]) -> int:
    """An image costs about the same whatever its bytes, and a signature nothing."""
    size = 0
    for block in blocks:
        match block["type"]:
            case "tool_result":
                size += _size(block["content"]) + 50
            case "image":
                size += 6000
            case "document":
                size += min(length_of(block) // 4, 100_000)
            case _:
                size += len(
                    json.dumps(block | {"signature": ""}, ensure_ascii=False).encode(
                        errors="replace"
                    )
                )
    return size


def without_thinking(blocks: list[Json]) -> list[Json]:
    return [block for block in blocks if block["type"] not in ("thinking", "redacted_thinking")]
