"""The stand-ins, made to hold the clock and to cost next to nothing while it runs."""

import json
import re
import time
import uuid
from collections import deque
from concurrent.futures import Future
from dataclasses import dataclass, field

from aiohttp import web

from tests.installation import PATIENCE
from tests.standins import model_rules
from tests.standins.chat import User
from tests.standins.model import ModelStandIn, Request, call, events
from tests.standins.telegram import TelegramStandIn
from tests.standins.telegram_rules import ApiError, Bucket

ASKED = "I have asked an admin."


def answer_to(number):
    return f"This is the whole answer {number}."


class Model(ModelStandIn):
    """Answers from the last message alone, in one write, and with no thinking.

    Judging a long history takes longer than a whole turn, so `check` does that afterwards.
    """

    def __init__(self):
        super().__init__()
        self.prefixes = set()  # Each different system prompt with its tools, as JSON.
        self.history = 0  # How many messages the last request held.
        self.once_live = "true"  # The command to run on hearing that a change is live.
        self.asked_at = 0
        self.scripts = {}  # By the words that start each: its calls, and then its answer.
        self._rest = {}  # By a call's id: the steps that follow it.
        self._unchecked = deque()

    def check(self):
        while self._unchecked:
            headers, raw, last = self._unchecked.popleft()
            body = model_rules.read(headers, raw, self.key)
            model_rules.check(body, self.context_limit, set())
            assert body["messages"][-1] == last, "The model answered the wrong message."
            fixed = {name: body.get(name) for name in ("system", "tools")}
            self.prefixes.add(json.dumps(fixed, ensure_ascii=False))
            self.history = len(body["messages"])

    async def _messages(self, http):
        raw = await http.read()
        self.asked_at = time.perf_counter()
        start = max(raw.rfind(b'{"role":"user"'), raw.rfind(b'{"role": "user"'))
        last = json.JSONDecoder().raw_decode(raw[start:].decode())[0]
        self._unchecked.append((http.headers, raw, last))
        reply, *rest = self._steps(last)
        if isinstance(reply, str):
            block, stop_reason = {"type": "text", "text": reply}, "end_turn"
        else:
            block, stop_reason = {"id": f"toolu_{uuid.uuid4().hex}", **reply}, "tool_use"
            self._rest[block["id"]] = rest
        usage = {"input_tokens": len(raw) // 4, "output_tokens": 1}
        stream = events("claude-sonnet-5-5", [block], stop_reason, usage, None)
        text = "".join(f"event: {each['type']}\ndata: {json.dumps(each)}\n\n" for each in stream)
        return web.Response(text=text, content_type="text/event-stream")

    def _steps(self, last):
        request = Request({"messages": [last]})
        if rest := self._rest.pop(
            model_rules.blocks_of(last["content"])[0].get("tool_use_id"), None
        ):
            assert not request.errors, request.errors
            return rest
        started = next((words for words in self.scripts if words in request.text), None)
        return self.scripts[started] if started else [self._reply(request)]

    def _reply(self, request):
        if "about to be shortened" in request.text:
            return "Numbers were asked for, and given."
        if "You were restarted with it" in request.text:
            return call("bash", command=self.once_live)
        if request.results:
            result = request.results[0].strip()
            return ASKED if '"change"' in result else f"It printed {result}"
        match re.findall(r"^(say|run|install) (.+)", request.text, re.M)[-1:]:
            case [("say", number)]:
                return answer_to(number)
            case [("run", command)]:
                return call("bash", command=command)
            case [("install", what)]:
                manager, name = what.split()
                return call("install_packages", **{manager: [name]})
        return f"I did not expect this: {request.text}"


@dataclass
class Exchange:
    """From Telegram having a person's message, to its having accepted the whole answer's text."""

    person: User
    text: str
    answer: str
    began: float = 0
    ended: float = 0
    own_cost: float = 0  # The processor time that this process, with the stand-ins, took meanwhile.
    done: Future = field(default_factory=Future)

    @property
    def seconds(self):
        return self.ended - self.began


class Unenforced(Bucket):
    """Counts the sends that it would have refused."""

    excess = 0

    def take(self):
        try:
            super().take()
        except ApiError:
            self.excess += 1


class Telegram(TelegramStandIn):
    """Both clock points are read in the server's own thread, and nothing polls."""

    def __init__(self):
        super().__init__()
        self._awaited = {}  # By chat.
        self._unchecked = []

    def lift_overall_limit(self):
        self._flood = Unenforced(self._flood.burst, self._flood.per_second)
        return self._flood

    def begin(self, *exchanges):
        """They all write in the same instant."""

        def write():
            for each in exchanges:
                self._awaited[each.person.id] = each
                each.own_cost, each.began = -time.process_time(), time.perf_counter()
                self.say(each.person, self.dm(each.person), each.text)

        self.loop.call_soon_threadsafe(write)

    def finish(self, *exchanges):
        for each in exchanges:
            try:
                each.done.result(PATIENCE)
            except TimeoutError:
                raise AssertionError(f"No {each.answer!r} in:\n{self.summary()[-3000:]}") from None
        self._unchecked += exchanges

    def check(self):
        assert not self.refusals, f"Telegram refused: {self.refusals}"
        while self._unchecked:
            each = self._unchecked.pop()
            texts = [shown.text for shown in self.shown(self.dm(each.person))]
            assert texts.count(each.answer) == 1, f"Not one {each.answer!r} in {texts[-5:]}"

    def api_sendMessage(self, given):
        return self._noted(super().api_sendMessage(given))

    def api_editMessageText(self, given):
        return self._noted(super().api_editMessageText(given))

    def _noted(self, message):
        chat = f"telegram:{message['chat']['id']}"
        if (awaited := self._awaited.get(chat)) and awaited.answer in message["text"]:
            awaited.ended = time.perf_counter()
            awaited.own_cost += time.process_time()
            self._awaited.pop(chat).done.set_result(None)
        return message
