"""Talks to a provider directly, through the limiter."""

from functools import partial

import pytest

from selfwright_bot.model import limiter
from selfwright_bot.model.protocol import ModelError, Request

TOOLS = [{"name": "bash", "description": "Run it.", "input_schema": {"type": "object"}}]
ATTEMPTS = len(limiter.PAUSES) + 1


class Conversation:
    """A conversation that stores each step as it came, as the bot does."""

    def __init__(self, model):
        self.model = model
        self.limiter = limiter.Limiter()
        self.system = "Be brief."
        self.messages = []
        self.shown = []

    async def step(self):
        request = Request(self.messages, [self.system], TOOLS)
        attempt = partial(self.model.step, request, self.shown.append)
        step = await self.limiter.call("ana", attempt)
        if step.content:
            self.messages.append({"role": "assistant", "content": step.content})
        return step

    async def say(self, content):
        self.messages.append({"role": "user", "content": content})
        return await self.step()

    async def answer(self, result):
        ids = [block["id"] for block in self.messages[-1]["content"] if "id" in block]
        return await self.say(
            [{"type": "tool_result", "tool_use_id": i, "content": result} for i in ids]
        )

    async def error(self, kind=ModelError):
        with pytest.raises(ModelError) as caught:
            await self.say("hello")
        assert caught.type is kind
        sentence = str(caught.value)
        assert sentence.endswith(".") and "\n" not in sentence and ". " not in sentence
        return sentence


def kinds(step):
    return [block["type"] for block in step.content]
