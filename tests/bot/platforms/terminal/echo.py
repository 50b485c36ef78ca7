"""A program to test the terminal with: the adapter, and a bot that plays a scene for each word."""

import asyncio
import sys
from dataclasses import replace
from pathlib import Path

from selfwright_bot.domain.chat import Card, Notice, Reply
from selfwright_bot.platforms.terminal.adapter import PLACE, Terminal

CARD = Card(
    "card-1",
    "main wants apt ffmpeg",
    (("Asked by", "admin"), ("Reason", "to convert audio")),
    "+ apt ffmpeg 7:7.1.1-1",
    "Waiting for an admin",
    open=True,
)


class Echo:
    """A scene that stops halfway goes on at the message "go"."""

    def __init__(self, terminal):
        self.terminal = terminal
        self.cards = []
        self.scenes = []
        self.go = asyncio.Event()

    def message(self, message):
        if message.text == "crash":
            raise RuntimeError("the store is gone")
        if message.text == "go":
            self.go.set()
            return
        scenes = {"tall": self.tall, "card": self.card, "build": self.build}
        scene = scenes.get(message.text, lambda: self.send(Notice(f"got {message.text!a}")))
        self.scenes.append(asyncio.create_task(scene()))

    def tap(self, tap):
        self.cards.clear()
        return f"approve={tap.approve} reason={tap.reason!r}"

    def open_cards(self, place):
        return self.cards

    async def settled(self):
        self.go.set()
        await asyncio.gather(*self.scenes)

    async def send(self, post):
        return await self.terminal.send(PLACE, post)

    async def tall(self):
        reply = Reply("**row** 0.", done=False)
        message_id = await self.send(reply)
        for number in range(1, 60):
            reply = replace(reply, markdown=f"{reply.markdown}\n**row** {number}.")
            await self.terminal.edit(PLACE, message_id, reply)
        await self.go.wait()
        await self.terminal.edit(PLACE, message_id, replace(reply, done=True))
        await self.send(Notice("finished"))

    async def card(self):
        self.cards.append(CARD)
        await self.send(CARD)

    async def build(self):
        tool = await self.send(Notice("⚙ bash: ffmpeg -version", done=False))
        await self.terminal.delete(PLACE, tool)
        message_id = await self.send(Notice("Building\nUnpacking libavcodec", done=False))
        await self.go.wait()
        await self.terminal.edit(PLACE, message_id, Notice("ffmpeg is installed."))


async def main(history):
    terminal = Terminal(history, "Welcome.")
    await terminal.connect()
    await terminal.set_commands({"status": "Show what is running"}, [])
    await terminal.listen(Echo(terminal))
    await terminal.close()


if __name__ == "__main__":
    asyncio.run(main(Path(sys.argv[1])))
