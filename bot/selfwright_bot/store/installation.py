"""What holds for the whole data folder."""

from selfwright_bot.store.database import Tables
from selfwright_workers.jobs import SandboxKind


class Installation(Tables):
    def sandbox(self) -> SandboxKind | None:
        """The one in which its images were built."""
        kind: SandboxKind | None = self._db.value("SELECT sandbox FROM installation")
        return kind

    def set_sandbox(self, kind: SandboxKind | None) -> None:
        self._db.run("UPDATE installation SET sandbox = ?", kind)

    def is_running(self) -> bool:
        """It stays true through a crash, which is how the next start knows of one."""
        return bool(self._db.value("SELECT running FROM installation"))

    def set_running(self, running: bool) -> None:
        self._db.run("UPDATE installation SET running = ?", running)
