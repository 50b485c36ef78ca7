"""Finds and deletes what the tables hold of an audience, of one message, or of the past.

A new table that holds people's words belongs here. tests/spaces/test_forgetting.py lists them all.
"""

from collections.abc import Callable, Collection

from selfwright_bot.base.pace import Pace
from selfwright_bot.store import texts
from selfwright_bot.store.database import Database, Tables, among
from selfwright_bot.store.forgettings import Said
from selfwright_bot.store.pruning import Pruning

_LISTED = "(SELECT value FROM json_each(?1))"
_IN_CONVERSATIONS = f"conversation IN {_LISTED}"
_IN_THEIR_CHATS = (
    f"(platform, chat) IN (SELECT platform, chat FROM conversations WHERE id IN {_LISTED})"
)
_BY_CONVERSATION = ("pending_messages", "transcript", "media", "chat_words", "said")


def _field(column: str, path: str) -> str:
    """Nothing if the row is damaged."""
    return f"iif(json_valid({column}), json_extract({column}, '$.{path}'), NULL)"


# A card is the admins', also where it is shown in an admin's direct messages. A call's has its
# arguments, and a draft's its builder's report, so those count as words once they are closed.
_IS_CLOSED_CALL = f"key GLOB 'call:*' AND NOT {_field('body', 'open')}"
_IS_WORDS = (
    f"body IS NOT NULL AND ({_field('body', 'kind')} IS NOT 'card' OR {_IS_CLOSED_CALL}"
    f" OR key GLOB 'draft:*' AND NOT {_field('body', 'open')})"
)


class Traces(Tables):
    def __init__(self, db: Database, pruning: Pruning) -> None:
        super().__init__(db)
        self._delete = pruning.delete

    def private_to(self, audience: str) -> list[int]:
        """Conversations. The terminal's are its one person's, though they use the team's space."""
        return self._db.values(
            "SELECT id FROM conversations WHERE audience = nullif(?1, '')"  # That means public.
            " OR audience IS NULL AND platform || ':' || chat = ?1"
            " OR platform = 'terminal' AND ?1 GLOB 'terminal:*'",
            audience,
        )

    def knows(self, id: str) -> bool:
        tables = ("said", "spending", "access_requests", "time_zones")
        found = (self._db.value(f"SELECT 1 FROM {t} WHERE person = ? LIMIT 1", id) for t in tables)
        return bool(self.private_to(id)) or any(found)

    def waking_messages(self) -> list[int]:
        return self._db.values("SELECT id FROM pending_messages WHERE wakes")

    def let_wake(self, messages: Collection[int]) -> None:
        sql = f"UPDATE pending_messages SET wakes = 1 WHERE id IN {_LISTED}"
        self._db.run(sql, among(messages))

    def drop_work(self, id: str, conversations: Collection[int]) -> None:
        """All that could start a turn for them."""
        self._drop_calls(f"{_IN_CONVERSATIONS} OR person = ?2", among(conversations), id)
        for table, sender in (
            ("schedules", _field("body", "cause.sender.id")),
            ("pending_messages", _field("cause", "sender.id")),
            ("background_commands", "person"),
            ("allowances", "person"),
        ):
            sql = f"DELETE FROM {table} WHERE {_IN_CONVERSATIONS} OR {sender} = ?2"
            self._db.run(sql, among(conversations), id)
        self._db.run(
            f"DELETE FROM assignments WHERE {_field('body', 'conversation')} IN {_LISTED}"
            f" OR {_field('body', 'cause.sender.id')} = ?2",
            *(among(conversations), id),
        )

    def _drop_calls(self, where: str, *parameters: object) -> None:
        """Those at the gate. Their cards are taken out of the chat."""
        self._db.run(
            "UPDATE posts SET body = NULL, version = version + 1"
            f" WHERE key IN (SELECT card FROM waiting_calls WHERE {where})",
            *parameters,
        )
        self._db.run(f"DELETE FROM waiting_calls WHERE {where}", *parameters)

    def drop_arrivals(self, id: str) -> None:
        """Those that wait. Their ids stay, so that a repeat is still known."""
        self._db.run(
            "UPDATE arrivals INDEXED BY arrivals_unhandled SET message = NULL"
            " WHERE message IS NOT NULL"
            f" AND ?1 IN (platform || ':' || chat, {_field('message', 'sender.id')})",
            id,
        )

    async def changes_mentioning(self, text: str) -> list[int]:
        rows = await self._db.read("SELECT id FROM changes WHERE instr(body, ?)", text)
        return [id for (id,) in rows]

    async def spoken_in(self, person: str) -> list[int]:
        """The conversations whose transcripts may have a message of theirs."""
        sql = "SELECT DISTINCT conversation FROM transcript WHERE instr(content, ?)"
        return [id for (id,) in await self._db.read(sql, f"({person}), ")]

    async def sent_files(self, conversations: Collection[int]) -> list[str]:
        sql = f"SELECT {_field('body', 'path')} FROM posts WHERE {_IN_THEIR_CHATS}"
        return [path for (path,) in await self._db.read(sql, among(conversations)) if path]

    def access_cards(self, person: str) -> list[str]:
        return self._db.values(
            "SELECT DISTINCT key FROM access_requests AS asked, posts"
            " WHERE person = ? AND key > 'person:' || asked.id || ':'"
            " AND key < 'person:' || asked.id || ';'",
            person,
        )

    async def delete_audience(self, id: str, conversations: Collection[int]) -> None:
        """The conversations' own rows stay, empty, since changes refer to them."""
        theirs = among(conversations)
        await self._delete("chat_words", "rowid IN (SELECT words FROM said WHERE person = ?)", id)
        for table in ("said", "access_requests", "time_zones", "names"):
            await self._delete(table, "person = ?", id)
        for table in ("note_copies", "notes", "memory_words", "memory_edits"):
            await self._delete(table, "audience = ?", id)
        for table in _BY_CONVERSATION:
            await self._delete(table, _IN_CONVERSATIONS, theirs)
        is_words = f"({_IS_WORDS} OR key GLOB 'draft:*')"  # Nobody is left to answer an open one.
        await self._delete("posts", f"{_IN_THEIR_CHATS} AND {is_words}", theirs)
        # A call's card may be with the admins. Its id starts with its conversation's.
        is_theirs = f"CAST(substr(key, 6) AS INTEGER) IN {_LISTED} OR "
        is_theirs += f"{_field('body', 'asked_by[0]')} = ?2"
        await self._delete("posts", f"{_IS_CLOSED_CALL} AND ({is_theirs})", theirs, id)
        await self._delete(
            "activity", f"{_IN_CONVERSATIONS} OR ?2 IN (person, audience)", theirs, id
        )
        with self._db.transaction():
            self._db.run(f"UPDATE arrivals SET digest = '' WHERE {_IN_THEIR_CHATS}", theirs)
            self._db.run(f"UPDATE conversations SET prompt = '' WHERE id IN {_LISTED}", theirs)
            # The amounts stay, or forgetting would lift the day's caps.
            self._db.run("UPDATE spending SET name = person WHERE person = ?", id)
            self._db.run("UPDATE agents SET name = id WHERE audience = ?", id)

    def drop_pending(self, conversation: int, message: str) -> None:
        """The message itself, and notes on what came of it. `message` is its id in the chat."""
        sql = f"DELETE FROM pending_messages WHERE conversation = ? AND {_field('cause', 'id')} = ?"
        self._db.run(sql, conversation, message)
        self._drop_calls(f"conversation = ? AND {_field('cause', 'id')} = ?", conversation, message)

    async def delete_answer(self, said: Said, end: int) -> None:
        """The search entries and posts of the turn that it began, up to that transcript entry."""
        await self._delete(
            "chat_words",
            "conversation = ?1 AND rowid > ?2 AND rowid < coalesce("
            " (SELECT min(words) FROM said WHERE conversation = ?1 AND words > ?2 AND entry != ?3),"
            " 1e18) AND rowid NOT IN (SELECT words FROM said WHERE conversation = ?1)",
            *(said.conversation, said.words, said.entry),
        )
        await self._delete(
            "posts",
            "key GLOB ?1 || '*' AND CAST(substr(key, length(?1) + 1) AS INTEGER) BETWEEN ?2 AND ?3",
            *(f"reply:{said.conversation}:", said.entry, end - 1),
        )

    async def delete_activity(
        self, message: str, conversations: Collection[int], since: float
    ) -> None:
        """What it led to goes. Later calls lose their details, which may hold a part of it."""
        await self._delete("activity", "message = ?", message)
        later = f"SELECT id FROM activity WHERE {_IN_CONVERSATIONS} AND at >= ?2"
        pace = Pace()
        for (id,) in await self._db.read(later, among(conversations), since):
            await pace.rest()
            self._db.run("UPDATE activity SET arguments = '', error = '' WHERE id = ?", id)

    async def rewrite_copies(
        self, conversations: Collection[int], edit: Callable[[str], str], but: Collection[int]
    ) -> None:
        """Search entries, apart from those listed, notes that wait, and commands that run."""
        pace = Pace()
        for table, column in (
            ("chat_words", "text"),
            ("pending_messages", "note"),
            ("background_commands", "command"),
            ("secret_requests", "reason"),
        ):
            sql = f"SELECT rowid, {column} FROM {table} WHERE {_IN_CONVERSATIONS}"
            for id, old in await self._db.read(sql, among(conversations)):
                await pace.rest()
                is_index = table == "chat_words"
                new = texts.spaced(edit(texts.unspaced(old))) if is_index else edit(old)
                if new != old and not (is_index and id in but):
                    sql = f"UPDATE {table} SET {column} = ? WHERE rowid = ? AND {column} = ?"
                    self._db.run(sql, new, id, old)

    async def rewrite_documents(
        self, conversations: Collection[int], edit: Callable[[str], str]
    ) -> None:
        """`edit` takes and returns the JSON of a post, a schedule, a task or a message."""
        pace = Pace()
        for table, column, where in (
            ("posts", "body", _IN_THEIR_CHATS),
            ("schedules", "body", _IN_CONVERSATIONS),
            ("assignments", "body", f"{_field('body', 'conversation')} IN {_LISTED}"),
            ("pending_messages", "cause", _IN_CONVERSATIONS),
            ("background_commands", "cause", _IN_CONVERSATIONS),
            ("conversations", "cause", f"id IN {_LISTED}"),
        ):
            sql = f"SELECT rowid, {column} FROM {table} WHERE {where} AND json_valid({column})"
            for id, old in await self._db.read(sql, among(conversations)):
                await pace.rest()
                if old and (new := edit(old)) != old:
                    sql = f"UPDATE {table} SET {column} = ? WHERE rowid = ? AND {column} = ?"
                    self._db.run(sql, new, id, old)

    def delete_said(self, said: Said) -> None:
        self._db.run("DELETE FROM chat_words WHERE rowid = ?", said.words)
        self._db.run("DELETE FROM said WHERE words = ?", said.words)
        sql = f"UPDATE arrivals SET digest = '' WHERE {_IN_THEIR_CHATS} AND id = ?2"
        self._db.run(sql, among([said.conversation]), said.message.split(":", 2)[2])

    async def older_than(self, before: float) -> list[int]:
        """The conversations that have such an entry."""
        rows = await self._db.read(
            "SELECT conversation FROM transcript"
            " WHERE id IN (SELECT min(id) FROM transcript GROUP BY conversation) AND at < ?",
            before,
        )
        return [id for (id,) in rows]

    async def expire(self, before: float) -> int:
        """All but transcripts. Returns the number of rows."""
        old = {
            "activity": "at < ?",
            "said": "at < ?",
            "chat_words": "at < ?",
            "pending_messages": "at < ? AND NOT wakes",
            "posts": f"touched < ? AND version = delivered AND NOT unfinished AND {_IS_WORDS}",
        }
        return sum([await self._delete(table, where, before) for table, where in old.items()])
