"""Lays out a container's skills in its link folder, from where the sandbox mounts /app/skills.

So no job carries their files. Each skill is unpacked once, and containers get hard links to that.
"""

import asyncio
import os
import shutil
from collections.abc import Collection
from pathlib import Path

from selfwright_bot.base.errors import Refused
from selfwright_bot.domain.skills import MANIFEST, SkillFile, SkillFiles
from selfwright_bot.store.skills import Skills
from selfwright_memory.document import built_in_skills
from selfwright_workers.folders import Folders
from selfwright_workers.jobs import JobFailed
from selfwright_workers.revision import Skill


class SkillFolders:
    def __init__(self, folders: Folders, skills: Skills) -> None:
        self._unpacked = folders.runtime / "skills"
        self._skills = skills
        self._unpacking = asyncio.Lock()

    async def lay_out(self, link_folder: Path, skills: Collection[Skill]) -> None:
        target = link_folder / "skills"
        await asyncio.to_thread(_with_built_ins_alone, target)
        async with self._unpacking:
            for skill in (each for each in skills if each.name not in built_in_skills()):
                if not (source := self._unpacked / skill.digest).is_dir():
                    try:
                        files = await self._skills.files(skill)
                    except Refused as damage:
                        raise JobFailed(str(damage)) from None
                    await asyncio.to_thread(_unpack, source, files)
                await asyncio.to_thread(
                    shutil.copytree, source, target / skill.name, copy_function=os.link
                )
            await asyncio.to_thread(self._remove_unused)

    def _remove_unused(self) -> None:
        for folder in self._unpacked.glob("*"):
            manifest = folder / MANIFEST
            if not manifest.exists() or manifest.stat().st_nlink == 1:
                folder.rename(gone := folder.with_suffix(".part"))
                shutil.rmtree(gone)


def _with_built_ins_alone(target: Path) -> None:
    """The folder itself stays, since a start that is repeated finds it mounted."""
    for folder in target.glob("*"):
        shutil.rmtree(folder)
    texts = built_in_skills().items()
    _write(target, {f"{name}/{MANIFEST}": SkillFile(text.encode()) for name, text in texts})


def _unpack(folder: Path, files: SkillFiles) -> None:
    part = folder.with_suffix(".part")
    shutil.rmtree(part, ignore_errors=True)
    _write(part, files)
    part.rename(folder)


def _write(folder: Path, files: SkillFiles) -> None:
    for path, file in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(file.data)
        (folder / path).chmod(0o755 if file.executable else 0o644)
        for parent in Path(path).parents:  # Whatever the bot's umask, the agent's user must get in.
            (folder / parent).chmod(0o755)
