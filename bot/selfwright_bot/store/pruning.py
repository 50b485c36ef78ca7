"""Deletes the rows that nothing can need again. docs/storage.md says what stays, and why."""

import asyncio
import time
from datetime import UTC, datetime

from selfwright_bot.base.pace import Pace
from selfwright_bot.domain.change import MOVING, OPEN
from selfwright_bot.store.database import Database, Tables

REMEMBERED_SECONDS = 7 * 24 * 3600  # Longer than any platform delivers a message again.
_BATCH = 20
_WORTH_MERGING = 100  # Rows deleted from a word index.
_MERGED_PAGES = 50
_SMALL_INDEX = 30  # Pages.

_RETIRED = "(SELECT id FROM agents WHERE retired)"
_OF_RETIRED = f"conversation IN (SELECT id FROM conversations WHERE agent IN {_RETIRED})"
_MOVING, _OPEN = (tuple(state.value for state in states) for states in (MOVING, OPEN))
# No change names its trial's revision until that has ended. The newest stays, or its number would
# be given again.
_DEAD_REVISION = f"""
    id < (SELECT max(id) FROM revisions)
    AND NOT EXISTS (SELECT 1 FROM changes WHERE state IN {_MOVING})
    AND id NOT IN (
        SELECT revision FROM agents
        UNION SELECT json_extract(body, '$.base') FROM assignments WHERE json_valid(body)
        UNION SELECT value FROM changes, json_each(iif(
            json_valid(body),
            json_extract(body, '$.base', '$.candidate', '$.replaced', '$.revision'),
            '[]'
        )) WHERE value AND (state IN {_OPEN} OR json_extract(body, '$.revision'))
    )
"""
_DEAD_SOURCE = """
    digest NOT IN (
        WITH used AS (SELECT listing FROM revisions UNION SELECT listing FROM stocks)
        SELECT listing FROM used
        UNION SELECT value FROM used JOIN sources ON digest = listing, json_each(sources.text)
    )
"""
# One that was asked for a moment ago may be on its way into a change.
_DEAD_SKILL = f"""
    asked_at < ? - 3600
    AND NOT EXISTS (SELECT 1 FROM changes WHERE state IN {_OPEN} AND instr(body, skills.digest))
    AND NOT EXISTS (SELECT 1 FROM assignments WHERE instr(body, skills.digest))
    AND NOT EXISTS (SELECT 1 FROM revisions WHERE instr(content, skills.digest))
"""
_DEAD_TOOLS = """
    NOT EXISTS (
        SELECT 1 FROM agents JOIN revisions ON revisions.id = revision,
            json_each(content, '$.servers')
        WHERE agents.id = agent AND NOT retired AND json_extract(value, '$.name') = server
    )
"""
# As after a /new that no turn has followed. While its message is being read, that still waits.
_DEAD_MEDIA = """
    NOT EXISTS (SELECT 1 FROM transcript WHERE conversation = media.conversation)
    AND NOT EXISTS (SELECT 1 FROM pending_messages WHERE conversation = media.conversation)
"""
# A change's card stays, since an undo edits it however old it is.
_DEAD_POST = """
    version = delivered AND touched < ? AND (
        json_extract(body, '$.kind') IS NOT 'card'
        OR NOT (key GLOB 'change:*' OR json_extract(body, '$.open'))
    )
"""


class Pruning(Tables):
    def __init__(self, db: Database) -> None:
        super().__init__(db)
        self._erasing = asyncio.Lock()

    async def erase_deleted(self) -> None:
        """Leaves no byte of any row that was deleted or overwritten before this call.

        It goes through the whole store in small steps, so call it once, after the last deletion.
        """
        async with self._erasing:
            sql = "SELECT name FROM sqlite_schema WHERE sql LIKE 'CREATE VIRTUAL TABLE % fts5%'"
            for index in self._db.values(sql):
                await self._drop_deleted_words(index)
            await self._db.erase_unused()

    async def _drop_deleted_words(self, index: str) -> None:
        """A merge of parts that are all on one level may keep its notes of what was deleted.

        So a second one follows, with a new part on another level. A small index has one level.
        """
        await self._merge(index)
        if self._db.value(f"SELECT 1 FROM {index}_data LIMIT 1 OFFSET {_SMALL_INDEX}"):
            first = f"SELECT rowid FROM {index} LIMIT 1"
            self._db.run(f"UPDATE {index} SET rowid = rowid WHERE rowid = ({first})")
            await self._merge(index)
        if not self._db.value(f"SELECT 1 FROM {index}_data LIMIT 1 OFFSET {_SMALL_INDEX}"):
            self._db.run(f"INSERT INTO {index} ({index}) VALUES ('rebuild')")

    async def prune(self) -> None:
        before = time.time() - REMEMBERED_SECONDS
        day = datetime.fromtimestamp(before, UTC).date().isoformat()
        await self.delete("arrivals", "message IS NULL AND at < ?", before)
        await self.delete("posts", _DEAD_POST, before)
        await self.delete("chains", "at < ?", before)
        await self.delete("access_requests", "outcome != '' AND at < ?", before)
        await self.delete("instruction_reviews", "outcome != '' AND at < ?", before)
        await self.delete("day_caps", "day < ?", day)
        await self.delete("person_caps", "day < ?", day)
        await self.delete("server_tools", _DEAD_TOOLS)
        await self.delete("seen_tools", f"card = '' AND {_DEAD_TOOLS}")
        await self.delete("allowances", _OF_RETIRED)
        await self.delete("media", _DEAD_MEDIA)
        await self.delete("revisions", _DEAD_REVISION, still="TRUE")
        await self.delete("runner_tools", "listing NOT IN (SELECT listing FROM revisions)")
        await self.delete("skills", _DEAD_SKILL, time.time())
        for table in ("skill_files", "skill_reviews"):
            await self.delete(table, "digest NOT IN (SELECT digest FROM skills)")
        # A new revision may take up a source that was dead a moment ago.
        newest = self._db.value("SELECT coalesce(max(id), 0) FROM revisions")
        await self.delete(
            "sources", _DEAD_SOURCE, still=f"(SELECT max(id) FROM revisions) = {newest}"
        )
        await self.forget_retired()

    async def forget_retired(self) -> None:
        if self._db.value(f"SELECT EXISTS {_RETIRED}"):
            for table in ("notes", "note_copies", "memory_words", "memory_edits"):
                await self.delete(table, f"agent IN {_RETIRED}")
            for table in ("said", "chat_words", "transcript", "media", "pending_messages"):
                await self.delete(table, _OF_RETIRED)

    async def delete(self, table: str, dead: str, *parameters: object, still: str = "") -> int:
        """Finds rows off the event loop, and deletes a few at a time, if they are `still` dead."""
        rows = await self._db.read(f"SELECT rowid FROM {table} WHERE {dead}", *parameters)
        pace = Pace()
        for start in range(0, len(rows), _BATCH):
            await pace.rest()
            ids = ", ".join(str(id) for (id,) in rows[start : start + _BATCH])
            sql = f"DELETE FROM {table} NOT INDEXED WHERE rowid IN ({ids}) AND ({still or dead})"
            self._db.run(sql, *parameters)
        if table.endswith("_words") and len(rows) >= _WORTH_MERGING:
            await self._merge(table)
        return len(rows)

    async def _merge(self, index: str) -> None:
        """A word index gives back the space of what was deleted only as its parts are merged."""
        pace, pages = Pace(), -_MERGED_PAGES  # A negative number begins a merge of all parts.
        while True:
            await pace.rest()
            before = self._db.value("SELECT total_changes()")
            self._db.run(f"INSERT INTO {index} ({index}, rank) VALUES ('merge', ?)", pages)
            if self._db.value("SELECT total_changes()") - before < 2:  # It found nothing to do.
                return
            pages = _MERGED_PAGES
