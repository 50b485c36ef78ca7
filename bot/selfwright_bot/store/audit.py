"""The audit log. Each entry's hash covers the one before, so none can change unnoticed."""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime

from selfwright_bot.store.database import Tables

ITSELF = "selfwright"


@dataclass(frozen=True)
class AuditEntry:
    number: int
    at: str
    who: str
    action: str
    subject: str
    content: str  # The SHA-256 of what was asked for, approved or applied.
    previous: str
    hash: str = ""

    def sealed(self) -> "AuditEntry":
        fields = {name: value for name, value in asdict(self).items() if name != "hash"}
        return replace(
            self, hash=_sha256(json.dumps(fields, sort_keys=True, separators=(",", ":")))
        )


def _sha256(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()


class Audit(Tables):
    def add(self, who: str, action: str, subject: str, content: str = "") -> None:
        """Call it in the transaction of the deed. Without `content`, the subject is hashed."""
        last = self._db.rows("SELECT number, hash FROM audit ORDER BY number DESC LIMIT 1")
        number, previous = last[0] if last else (0, "")
        at = datetime.now(UTC).isoformat(timespec="seconds")
        entry = AuditEntry(
            number + 1, at, who, action, subject, _sha256(content or subject), previous
        )
        self._db.run(
            "INSERT INTO audit VALUES (?, ?, ?, ?, ?, ?, ?, ?)", *asdict(entry.sealed()).values()
        )

    def who(self, action: str, subject: str, content: str) -> str | None:
        """Who did just that, if anyone did."""
        sql = "SELECT who FROM audit WHERE action = ? AND subject = ? AND content = ?"
        who: str | None = self._db.value(sql, action, subject, _sha256(content))
        return who

    def entries(self) -> Iterator[AuditEntry]:
        return (AuditEntry(**row) for row in self._db.each("SELECT * FROM audit ORDER BY number"))

    def first_broken(self) -> int | None:
        """The number of the first entry that was changed, or is missing."""
        previous = ""
        for number, entry in enumerate(self.entries(), start=1):
            if (entry.number, entry.previous) != (number, previous) or entry != entry.sealed():
                return number
            previous = entry.hash
        return None
