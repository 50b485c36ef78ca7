"""The schema. Its version is the number of migrations run. A released one is never edited.

Each is a numbered folder in `migrations/`, whose files run in order, in one transaction.
"""

from pathlib import Path

_FOLDERS = sorted(Path(__file__).with_name("migrations").glob("[0-9]*"), key=lambda f: int(f.name))

MIGRATIONS = [
    "".join(file.read_text("utf-8") for file in sorted(folder.glob("*.sql"))) for folder in _FOLDERS
]
