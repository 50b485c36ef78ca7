"""The runner and the Dockerfile that come with this version. The host never imports them."""

import hashlib
import json
from pathlib import Path

from selfwright_workers.revision import Revision


def shipped_revision() -> Revision:
    package = Path(__file__).parents[1]
    # A wheel holds the folder as data. A checkout has it at its top.
    root = (
        package / "container"
        if (package / "container").is_dir()
        else package.parents[1] / "container"
    )
    paths = [root / "Dockerfile", *sorted((root / "src").rglob("*.py"))]
    files = {path.relative_to(root).as_posix(): path.read_text(encoding="utf-8") for path in paths}
    return Revision(files=files, stock=hashlib.sha256(json.dumps(files).encode()).hexdigest()[:12])
