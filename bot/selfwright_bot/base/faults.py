"""Puts the faults of a machine into words, for whoever runs a command."""

import errno
from pathlib import Path

from selfwright_bot.base.errors import CannotStart, Refused

_SPACE = "Free some space there."
_OWNER = "Run Selfwright as its owner, or mend its permissions with chown and chmod."
_IN_THE_WAY = "A file stands where a folder should be. Move it away."
_FIXES = {
    errno.EACCES: _OWNER,
    errno.EPERM: _OWNER,
    errno.EROFS: "Mount it for writing, or set SELFWRIGHT_HOME to a folder that you can write.",
    errno.ENOSPC: _SPACE,
    errno.EDQUOT: _SPACE,
    errno.ENOTDIR: _IN_THE_WAY,
    errno.EEXIST: _IN_THE_WAY,
    errno.EISDIR: "A folder stands where a file should be. Move it away.",
    errno.ELOOP: "A symbolic link there leads to itself. Remove it.",
    errno.EMFILE: "Raise the limit on open files, with ulimit -n.",
    errno.EIO: "Check the disk.",
}


def explain(error: BaseException) -> str | None:
    """What happened, and what to do. None for a bug, whose traceback is wanted."""
    if isinstance(error, BaseExceptionGroup):
        parts = [explain(each) for each in error.exceptions]
        return "\n".join(dict.fromkeys(filter(None, parts))) if all(parts) else None
    if isinstance(error, CannotStart | Refused):
        return str(error)
    if not isinstance(error, OSError):
        return None
    if not error.filename and not _has_working_folder():
        return "The folder that you are in has been deleted. Change to another, and try again."
    what = f"Cannot use {error.filename}" if error.filename else "The system refused"
    fix = _FIXES.get(error.errno or 0, "`selfwright doctor` may find the cause.")
    return f"{what}: {error.strerror or error}. {fix}"


def _has_working_folder() -> bool:
    try:
        return bool(Path.cwd())
    except OSError:
        return False
