"""A request to the model, as a test or a script reads it."""

from dataclasses import dataclass

from tests.standins.model_rules import blocks_of

NEWS = "[Selfwright] The lists at the end of your system prompt have changed:"


def text_of(content):
    """Without news of the prompt, to which no script answers."""
    texts = (block for block in blocks_of(content) if block["type"] == "text")
    return "\n".join(block["text"] for block in texts if not _is_news(block))


def _is_news(block):
    return block.get("text", "").startswith(NEWS)


def _result(block):
    return text_of(block.get("content", []))


@dataclass(frozen=True)
class Request:
    body: dict

    @property
    def system(self):
        return text_of(self.body.get("system", []))

    @property
    def prompt(self):
        """The system prompt, with the news of it that the conversation holds worked in."""
        lines = self.system.split("\n")
        blocks = (b for message in self.body["messages"] for b in blocks_of(message["content"]))
        for news in (block["text"] for block in blocks if _is_news(block)):
            for line in news.split("\n")[1:]:
                if line.startswith("No longer: "):
                    gone = line.removeprefix("No longer: ")
                    lines = [each for each in lines if each.removeprefix("- ") != gone]
                else:
                    lines.append(line.replace("Now: ", "- ", 1))
        return "\n".join(lines) + "\n"

    @property
    def tools(self):
        return [tool["name"] for tool in self.body.get("tools", [])]

    @property
    def text(self):
        return text_of([m for m in self.body["messages"] if m["role"] == "user"][-1]["content"])

    @property
    def results(self):
        return [_result(block) for block in self._results]

    @property
    def errors(self):
        return [_result(block) for block in self._results if block.get("is_error")]

    @property
    def history(self):
        blocks = (b for message in self.body["messages"] for b in blocks_of(message["content"]))
        texts = (_result(b) if b["type"] == "tool_result" else b.get("text") for b in blocks)
        return "\n".join(filter(None, texts))

    @property
    def _results(self):
        last = blocks_of(self.body["messages"][-1]["content"])
        return [block for block in last if block["type"] == "tool_result"]
