"""The files of skills, each skill once under its digest."""

import asyncio
import time

from selfwright_bot.base.errors import Refused
from selfwright_bot.base.pace import Pace
from selfwright_bot.domain.skills import SkillFile, SkillFiles, digest_of
from selfwright_bot.store.database import Tables
from selfwright_workers.revision import Skill


class Skills(Tables):
    async def put(self, skill: Skill, files: SkillFiles) -> None:
        """They are pruned after an hour, unless a change or a revision has the skill by then."""
        self._db.run("REPLACE INTO skills VALUES (?, ?)", skill.digest, time.time())
        pace = Pace()
        for path, file in files.items():
            sql = "INSERT OR IGNORE INTO skill_files VALUES (?, ?, ?, ?)"
            self._db.run(sql, skill.digest, path, file.executable, file.data)
            await pace.rest()

    async def files(self, skill: Skill) -> dict[str, SkillFile]:
        sql = "SELECT path, data, executable FROM skill_files WHERE digest = ? ORDER BY path"
        rows = await self._db.read(sql, skill.digest)
        files = {path: SkillFile(data, bool(executable)) for path, data, executable in rows}
        if await asyncio.to_thread(digest_of, files) != skill.digest:
            raise Refused(
                f"The stored files of the skill {skill.name} are damaged. "
                "Remove the skill and ask for it again, or restore a backup."
            )
        return files

    def review(self, skill: Skill, replaces: Skill | None) -> str | None:
        sql = "SELECT text FROM skill_reviews WHERE digest = ? AND replaces = ?"
        text: str | None = self._db.value(sql, skill.digest, replaces.digest if replaces else "")
        return text

    def keep_review(self, skill: Skill, replaces: Skill | None, text: str) -> None:
        sql = "REPLACE INTO skill_reviews VALUES (?, ?, ?)"
        self._db.run(sql, skill.digest, replaces.digest if replaces else "", text)
