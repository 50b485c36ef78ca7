"""What other products fill in when they start a plugin, in the terms of a container."""

import posixpath
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from selfwright_bot.base.errors import Refused
from selfwright_memory.document import SKILLS_MOUNT

_ROOT = r"\$\{(?:CLAUDE_)?PLUGIN_ROOT\}"
IN_PLUGIN = re.compile(rf"{_ROOT}((?:/[\w.@+-]*)*)")
_PLACEHOLDER = re.compile(rf"{IN_PLUGIN.pattern}|\$\{{([\w.]+)(?::-((?:[^{{}}]|\{{\w+\}})*))?\}}")
# A server's working folder is its home, and lasts.
_PLACES = {"PLUGIN_DATA": ".", "CLAUDE_PLUGIN_DATA": ".", "CLAUDE_PROJECT_DIR": "/workspace"}


@dataclass
class Placeholders:
    skills: Mapping[str, str]  # The name of each, by its folder in the plugin.
    bundle: str  # The skill that carries the plugin's other files, if any of them is needed.
    secrets: Collection[str]  # Those that are set.
    needs_bundle: bool = False

    def place(self, path: str) -> str:
        """Where a path in the plugin is in a container."""
        inside = posixpath.normpath(path.lstrip("/") or ".")
        if inside.split("/")[0] == "..":
            raise Refused(f"{path[:100]!a} leads out of the plugin.")
        end = "/" * path.endswith("/")
        for folder, name in self.skills.items():
            if f"{inside}/".startswith(folder):
                return f"{SKILLS_MOUNT}/{name}/{inside[len(folder) :]}".rstrip("/") + end
        self.needs_bundle = True
        return posixpath.normpath(f"{SKILLS_MOUNT}/{self.bundle}/{inside}") + end

    def in_skill(self, text: str, name: str) -> str:
        text = text.replace("${CLAUDE_SKILL_DIR}", f"{SKILLS_MOUNT}/{name}")
        return IN_PLUGIN.sub(lambda found: self.place(found[1]), text)

    def in_server(self, text: str) -> str:
        """Any other ${NAME} stays, and so names a secret."""

        def filled(found: re.Match[str]) -> str:
            path, name, default = found.groups()
            if name is None:
                return self.place(path)
            if name.startswith("user_config."):
                name = name.removeprefix("user_config.").upper()
            if name in _PLACES:
                return _PLACES[name]
            is_secret = default is None or name in self.secrets
            return f"${{{name}}}" if is_secret else self.in_server(default)

        return _PLACEHOLDER.sub(filled, text)
