"""The libraries that the runner imports, lent from the bot's own installation.

They travel in the link's folder, which every sandbox and every version of the workers mounts. So
no image is built for them, and they stay apart from the agent's own packages.
"""

from functools import cache
from importlib.util import find_spec
from io import BytesIO
from pathlib import Path
from zipfile import ZipFile


def lend_libraries(link_folder: Path) -> None:
    archive = link_folder / "libraries.zip"
    archive.write_bytes(_zipped())
    archive.chmod(0o644)


@cache
def _zipped() -> bytes:
    spec = find_spec("charset_normalizer")
    assert spec and spec.origin
    archive = BytesIO()
    with ZipFile(archive, "w", strict_timestamps=False) as zipped:
        # Only its source, as the container may have another Python.
        for file in sorted(Path(spec.origin).parent.glob("*.py")):
            zipped.write(file, f"{spec.name}/{file.name}")
    return archive.getvalue()
