"""The MCP SDK takes half a minute to fetch, so a test run's data folders share what one fetched."""

import json
import subprocess
import uuid
from contextlib import suppress

from selfwright_workers.sandboxes.servers import SDK_PACKAGE


class SdkShelf:
    def __init__(self, folder):
        self._folder = folder

    def lend(self, cache):
        for kept in self._folder.glob(f"{cache.name}-*"):
            self._link(kept, cache / "servers" / kept.name.partition("-")[2])

    def keep(self, cache):
        for contents in cache.glob("servers/*/contents.json"):
            with suppress(FileNotFoundError):
                if json.loads(contents.read_bytes())["package"] == SDK_PACKAGE.model_dump():
                    self._link(
                        contents.parent, self._folder / f"{cache.name}-{contents.parent.name}"
                    )

    def _link(self, source, target):
        """It appears whole or not at all, since workers and other tests may be looking."""
        if not target.exists():
            target.parent.mkdir(parents=True, exist_ok=True)
            self._folder.mkdir(exist_ok=True)
            subprocess.run(
                ["cp", "-al", source, copy := self._folder / uuid.uuid4().hex], check=True
            )
            with suppress(OSError):
                copy.rename(target)
