"""What the file tools share: which files they may change, and how to change one safely."""

import codecs
import errno
import os
import stat
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from calls import ToolError

WORKSPACE = Path.cwd()
DRAFT = Path("/draft")
SOURCE = Path(__file__).resolve().parent
OWN_SOURCE = f"{SOURCE} is your own source, which only a builder can change: see create_agent."
READ_ONLY = (
    "System folders are read-only: write under /workspace or /tmp, "
    "and ask for packages with install_packages."
)
_COMPOSED = ("CLAUDE.md", "AGENTS.md")
_EDITABLE_BYTES = 20_000_000
_changing = threading.Lock()  # One for all files, since a change takes only a moment.
read_whole: set[Path] = set()  # A builder's container is new for each task, and so is this.


def locate(path: str) -> Path:
    """The path with every symlink and `..` resolved."""
    if not path.strip() or "\0" in path:
        raise ToolError(f"{path!r} is not a path. Give one such as notes.md or /tmp/notes.md.")
    return Path(os.path.realpath(WORKSPACE / os.path.expanduser(path)))  # noqa: PTH111


def read(file: Path, limit: int) -> bytes:
    _require_regular(file)
    with file.open("rb") as stream:
        return stream.read(limit)


def encoding_of(data: bytes) -> tuple[bytes, str]:
    """The byte order mark, if there is one, and the encoding of what follows it."""
    for mark, name in (
        (codecs.BOM_UTF8, "utf-8"),
        (codecs.BOM_UTF16_LE, "utf-16-le"),
        (codecs.BOM_UTF16_BE, "utf-16-be"),
    ):
        if data.startswith(mark):
            return mark, name
    return b"", "utf-8"


class Document:
    """A file's text. It is saved with the file's own encoding, and bytes we can't read are kept."""

    def __init__(self, file: Path) -> None:
        data = read(file, _EDITABLE_BYTES + 1)
        if len(data) > _EDITABLE_BYTES:
            raise ToolError(f"{file} is over {_EDITABLE_BYTES:,} bytes. Change it with bash.")
        self._file = file
        self._mark, self._encoding = encoding_of(data)
        self.text = data[len(self._mark) :].decode(self._encoding, "surrogateescape")

    def replace(self, start: int, end: int, new: str) -> None:
        if 2 * self.text.count("\r\n") > self.text.count("\n"):
            new = new.replace("\r\n", "\n").replace("\n", "\r\n")
        text = self.text[:start] + new + self.text[end:]
        save(self._file, self._mark + text.encode(self._encoding, "surrogateescape"))


@contextmanager
def changing(path: str) -> Iterator[Path]:
    """Gives the file, if it may be changed, and keeps other calls from changing it meanwhile."""
    file = locate(path)
    if any(file == locate(name) for name in _COMPOSED):
        raise ToolError(
            f"{' and '.join(_COMPOSED)} are composed anew at each start, so an edit would be lost. "
            "Put standing instructions in instructions.prepend.md, and facts in memory/."
        )
    if file.is_relative_to(SOURCE):
        raise ToolError(OWN_SOURCE)
    if file.is_relative_to(DRAFT) and file.exists() and file not in read_whole:
        raise ToolError(f"Read all of {file} with read_file before you change it.")
    try:
        with _changing:
            is_new = not file.exists()
            yield file
            if is_new:
                read_whole.add(file)
    except OSError as error:
        advice = READ_ONLY if error.errno == errno.EROFS else "The file is unchanged."
        raise ToolError(f"{file}: {error.strerror}. {advice}") from None


def save(file: Path, data: bytes) -> None:
    """Replace the file in one step. That needs only its folder to be ours, not the file."""
    mode = _require_regular(file) if file.exists() else None
    file.parent.mkdir(parents=True, exist_ok=True)
    draft = file.with_name(f".{os.urandom(6).hex()}.tmp")
    stream = draft.open("xb")
    try:
        with stream:
            if mode is not None:
                draft.chmod(stat.S_IMODE(mode))
            stream.write(data)
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)


def _require_regular(file: Path) -> int:
    try:
        mode = file.stat().st_mode
    except FileNotFoundError:
        raise ToolError(f"{file} does not exist. Look for it with bash.") from None
    if stat.S_ISDIR(mode):
        raise ToolError(f"{file} is a folder. List it with bash, or name a file in it.")
    if not stat.S_ISREG(mode):
        raise ToolError(f"{file} is a pipe, socket or device, not a file. Use bash for it.")
    return mode
