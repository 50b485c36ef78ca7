"""What the file tools share: which files they may change, and how to change one safely."""

import codecs
import errno
import math
import os
import stat
import sys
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
_LIBRARIES = "/run/link/libraries.zip"  # The bot puts it there.
_MARKED_OR_WINDOWS = ["utf_16", "utf_32", "cp1252"]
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
    name = "utf-8"
    # Offered UTF-16 for bytes with no NULs, the library takes a short "café" for Chinese.
    unmarked = b"\0" in data[:2] and b"\0" in data[2:]
    if unmarked or not _is_utf8(data):
        if _LIBRARIES not in sys.path:
            sys.path.append(_LIBRARIES)  # Last, so that a package that brings its own keeps it.
        from charset_normalizer import from_bytes

        order = "be" if data[0] in (0x00, 0xFE) else "le"
        match = from_bytes(
            data[: len(data) // 2 * 2 or 1],  # It may have been cut in the middle of a character.
            cp_isolation=[f"utf_16_{order}", f"utf_32_{order}"] if unmarked else _MARKED_OR_WINDOWS,
            threshold=math.inf,  # Keys and code look like noise to it.
        ).best()
        name = match.encoding if match else "cp1252"
        name = codecs.lookup(f"{name}_{order}" if match and match.bom else name).name
    mark = "\ufeff".encode(name, "ignore")
    return mark if data.startswith(mark) else b"", name


def _is_utf8(data: bytes) -> bool:
    """But for a few stray bytes. The library allows none, and misreads even a sound "£100"."""
    text = data.decode(errors="ignore")
    stray = len(data) - len(text.encode())
    return not stray or stray < len(text) - len(text.encode("ascii", "ignore"))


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
        try:
            data = text.encode(self._encoding, "surrogateescape")
        except UnicodeEncodeError as error:
            raise ToolError(
                f"{self._file} is saved as {self._encoding}, which has no {text[error.start]!r}. "
                "The file is unchanged. Leave that out, or first convert it to UTF-8 with iconv."
            ) from None
        save(self._file, self._mark + data)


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
