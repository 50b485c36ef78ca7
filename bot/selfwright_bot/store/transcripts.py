"""What the model has seen and said in each conversation."""

import json
from collections.abc import Callable

from selfwright_bot.model.protocol import Json
from selfwright_bot.store.database import Tables

_MEDIA_GONE = {"type": "text", "text": "[An image or a PDF was here. Read the file to see it.]"}


class Transcripts(Tables):
    def append(self, conversation: int, role: str, content: list[Json]) -> None:
        if content:
            self._db.run(
                "INSERT INTO transcript (conversation, role, content) VALUES (?, ?, ?)",
                conversation,
                role,
                json.dumps(content),
            )

    def messages(self, conversation: int) -> list[Json]:
        """In the API's form: neighbours of one role, such as a step's results, are one message."""
        messages: list[Json] = []
        for role, content in self._db.rows(
            "SELECT role, content FROM transcript WHERE conversation = ? ORDER BY id", conversation
        ):
            if not messages or messages[-1]["role"] != role:
                messages.append({"role": role, "content": []})
            messages[-1]["content"] += json.loads(content)
        return messages

    def position(self, conversation: int) -> int:
        """Rises with every entry. 0 while there is none."""
        sql = "SELECT max(id) FROM transcript WHERE conversation = ?"
        return self._db.value(sql, conversation) or 0

    def open_calls(self, conversation: int) -> list[str]:
        """The ids of the last step's tool calls that have no result."""
        contents = self._db.values(
            "SELECT content FROM transcript WHERE conversation = ? AND id >= ("
            "  SELECT id FROM transcript WHERE conversation = ? AND role = 'assistant'"
            "  ORDER BY id DESC LIMIT 1)",
            conversation,
            conversation,
        )
        blocks = [block for content in contents for block in json.loads(content)]
        answered = {block["tool_use_id"] for block in blocks if block["type"] == "tool_result"}
        calls = [block["id"] for block in blocks if block["type"] == "tool_use"]
        return [id for id in calls if id not in answered]

    def clear(self, conversation: int) -> None:
        self._db.run("DELETE FROM transcript WHERE conversation = ?", conversation)

    def forget_thinking(self, conversation: int) -> bool:
        """A thinking block holds only under the prompt and the history that it was made with."""
        return self._rewrite(conversation, _without_thinking)

    def forget_media(self, conversation: int) -> bool:
        changed = self._rewrite(conversation, _without_media)
        if changed:
            self.forget_thinking(conversation)
        return changed

    def _rewrite(self, conversation: int, edit: Callable[[list[Json]], list[Json]]) -> bool:
        changed = False
        with self._db.transaction():
            sql = "SELECT id, content FROM transcript WHERE conversation = ?"
            for id, content in self._db.rows(sql, conversation):
                old = json.loads(content)
                if (new := edit(old)) == old:
                    continue
                changed = True
                if new:
                    sql = "UPDATE transcript SET content = ? WHERE id = ?"
                    self._db.run(sql, json.dumps(new), id)
                else:
                    self._db.run("DELETE FROM transcript WHERE id = ?", id)
        return changed


def _without_thinking(blocks: list[Json]) -> list[Json]:
    return [block for block in blocks if block["type"] not in ("thinking", "redacted_thinking")]


def _without_media(blocks: list[Json]) -> list[Json]:
    def strip(block: Json) -> Json:
        if block["type"] == "tool_result":
            return block | {"content": _without_media(block["content"])}
        return _MEDIA_GONE if block["type"] in ("image", "document") else block

    return [strip(block) for block in blocks]
