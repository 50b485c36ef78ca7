"""How a turn shows in its chat: the typing sign, the streamed reply, and what is being done."""

import asyncio
import itertools
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any

from selfwright_bot.base.types import Json
from selfwright_bot.chat.outbox import Outbox
from selfwright_bot.domain.agents import Conversation
from selfwright_bot.domain.chat import Notice, Reply, ScheduleRun
from selfwright_bot.domain.text import clip
from selfwright_bot.platforms.adapter import TOOL_MARK, Adapter, TryLater, Undeliverable

NOTHING = "NOTHING"  # With this answer, a schedule's run or an overheard message gets no post.
_LATE_SECONDS = 300
_STREAM_SECONDS = 0.08
_TYPING_DELAY_SECONDS = 0.3  # A quicker answer needs no sign.
_TYPING_SECONDS = 4
_LONGEST_ACTIVITY = 100
_LONGEST_STREAMED = 20_000  # Each update stores and renders all of it. The rest shows at the end.
_WAITING = "The model is busy, so this is waiting in line. /stop leaves the line."


def is_nothing(text: str, *, so_far: bool = False) -> bool:
    bare = text.strip("*_`. \n")
    return NOTHING.startswith(bare) if so_far else bare in ("", NOTHING)


def activity_of(call: Json) -> str:
    given = next((value for value in call["input"].values() if isinstance(value, str)), "")
    return f"{call['name']}: {given}"


class TurnPresenter:
    def __init__(self, outbox: Outbox, adapter: Adapter[Any], conversation: Conversation) -> None:
        self.answering = ""
        self.asker = ""
        self.may_be_silent = False  # Nobody asked the agent, which only overhears.
        self._has_begun = False  # The model has started to answer.
        self._outbox = outbox
        self._adapter = adapter
        self._conversation = conversation
        self._is_resumed = conversation.cause is not None
        self._place = conversation.place
        self._activity = f"activity:{conversation.id}"
        self._shows_work = False
        self._is_waiting = False
        self._reply = ""
        self._streamed = ""
        self._shown_at = 0.0
        self._flush: asyncio.TimerHandle | None = None

    @property
    def awaits_first_word(self) -> bool:
        """The model has been asked, and nothing is said or done yet."""
        return bool(self._reply) and not self._has_begun

    @asynccontextmanager
    async def at_work(self) -> AsyncIterator[None]:
        typing = asyncio.create_task(self._keep_typing())
        try:
            yield
        finally:
            typing.cancel()
            self._adapter.end_typing(self._place)
            if self._streamed:
                self.finish(f"{self._streamed} …", interim=True)
            self._outbox.remove(self._activity)

    def begin(self, position: int) -> None:
        """A reply is keyed by its place in the transcript, so a step that is redone rewrites it."""
        replies = f"reply:{self._conversation.id}"
        is_first, self._reply = not self._reply, f"{replies}:{position}"
        if is_first and self._is_resumed:  # One that a crash cut short may have another place.
            self._outbox.remove_unfinished(replies, but=self._reply)

    def stream(self, text: str) -> None:
        self.stop_waiting()
        if self.may_be_silent and is_nothing(text, so_far=True):
            return
        self._streamed, self._has_begun = text, True
        if not self._flush:
            wait = self._shown_at + _STREAM_SECONDS - time.monotonic()
            self._flush = asyncio.get_running_loop().call_later(max(wait, 0.01), self._put_streamed)

    def finish(self, text: str, *, interim: bool = False) -> None:
        if self._flush:
            self._flush.cancel()
        self._flush, self._streamed, self._has_begun = None, "", True
        if text.strip():
            reply = Reply(text, answering=self.answering, interim=interim)
            self._outbox.put(self._reply, self._place, reply)
            self.answering = ""
        else:
            self._outbox.remove(self._reply)

    def end(self, said: str, trouble: str) -> None:
        """The turn is over. `said` is its answer, as far as it got, which `finish` has had."""
        if trouble:
            self.say(trouble)

    async def calling(self, call: Json) -> None:
        self._has_begun = True
        self.doing(activity_of(call))
        await asyncio.sleep(0)  # The terminal lists every call, also one that takes no time.

    def doing(self, line: str) -> None:
        self._show_progress(
            clip(" ".join(f"{TOOL_MARK}{line}".split()).removesuffix(":"), _LONGEST_ACTIVITY)
        )

    def waiting(self) -> None:
        if not self.may_be_silent:
            self._show(_WAITING)
            self._is_waiting = True

    def stop_waiting(self) -> None:
        if self._is_waiting:
            self._is_waiting = False
            self._outbox.remove(self._activity)

    def held_up(self, why: str) -> None:
        self._show(why)

    def say(self, text: str) -> None:
        self._outbox.say(self._place, text, under=self._conversation.root)

    def tell_admins(self, text: str, once: str = "") -> None:
        self._outbox.tell_admins(text.strip(), once=once)

    def say_once(self, subject: str, text: str) -> None:
        key = f"once:{self._conversation.id}:{subject}"
        self._outbox.say(self._place, text, once=key, under=self._conversation.root)

    def _show_progress(self, line: str) -> None:
        if self._adapter.posts_progress:
            self._show(line)

    def _show(self, activity: str) -> None:
        self._shows_work = True
        post = Notice(activity, done=False)
        self._outbox.put(self._activity, self._place, post, under=self._conversation.root)

    def _put_streamed(self) -> None:
        self._flush, self._shown_at = None, time.monotonic()
        if (start := self._streamed[:_LONGEST_STREAMED]).strip():
            self._shows_work = True
            reply = Reply(start, False, self.answering, self.asker)
            self._outbox.put(self._reply, self._place, reply)

    async def _keep_typing(self) -> None:
        if not self._is_resumed:  # Or its sign may still be up, and has to be ours to take down.
            await asyncio.sleep(_TYPING_DELAY_SECONDS)
        for beat in itertools.count():
            try:
                with suppress(TryLater):
                    await self._adapter.typing(self._place)
            except Undeliverable:
                # This place has no such sign, so a long silence gets a line in its stead.
                if beat and not self._shows_work and not self.may_be_silent:
                    self._show_progress("Working…")
            await asyncio.sleep(_TYPING_SECONDS)


class SchedulePresenter(TurnPresenter):
    """Of a schedule's run, for which nobody waits: its last words alone, if it has any."""

    def __init__(
        self,
        outbox: Outbox,
        adapter: Adapter[Any],
        conversation: Conversation,
        run: ScheduleRun,
        is_follow_up: bool,
    ) -> None:
        super().__init__(outbox, adapter, conversation)
        self._run = run
        is_late = run.failures > 0 or time.time() - run.due > _LATE_SECONDS
        self._is_late = is_late and not is_follow_up

    def stream(self, text: str) -> None:
        pass

    def finish(self, text: str, *, interim: bool = False) -> None:
        pass

    def end(self, said: str, trouble: str) -> None:
        if not is_nothing(said):
            late = f"*Late: this was due {self._run.due_in_words}.*\n\n" if self._is_late else ""
            self._outbox.put(self._reply, self._place, Reply(late + said))
        if trouble:
            self.say(f"Schedule {self._run.schedule} did not finish. {trouble}")

    def _show(self, activity: str) -> None:
        pass

    async def _keep_typing(self) -> None:
        pass


class ChildPresenter(TurnPresenter):
    """Of an agent that another one asked: its progress. `AgentMessenger` posts its answer."""

    def __init__(
        self, outbox: Outbox, adapter: Adapter[Any], conversation: Conversation, name: str
    ) -> None:
        super().__init__(outbox, adapter, conversation)
        self._name = name

    def stream(self, text: str) -> None:
        pass

    def finish(self, text: str, *, interim: bool = False) -> None:
        pass

    def doing(self, line: str) -> None:
        super().doing(f"{self._name} · {line}")

    def say(self, text: str) -> None:
        super().say(f"{self._name}: {text}")


class BuilderPresenter(ChildPresenter):
    """Its progress shows in the one message of its task."""

    def _show_progress(self, line: str) -> None:
        self._show(line)  # An edit rings no phone.

    def _show(self, activity: str) -> None:
        self._shows_work = True
        self._outbox.show_step(self._conversation.root, self._place, activity)
