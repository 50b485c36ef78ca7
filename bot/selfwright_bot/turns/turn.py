"""One turn: ask the model, run its calls, and again, until it has answered.

Each step is stored before it is acted on, and the transcript is all the state there is. So a turn
that a crash cut short simply runs again, from where the transcript ends.
"""

from dataclasses import dataclass, replace
from typing import assert_never

from selfwright_bot.base.types import Json
from selfwright_bot.containers.frames import Interrupted, TextBlock, ToolResult
from selfwright_bot.containers.memory import Memory
from selfwright_bot.containers.supervisor import Supervisor
from selfwright_bot.domain.agents import title
from selfwright_bot.domain.chat import Message
from selfwright_bot.domain.events import Publish, TurnEnded
from selfwright_bot.domain.tools import Caller
from selfwright_bot.model.protocol import ModelError, Step, StopReason
from selfwright_bot.store.store import Store
from selfwright_bot.turns.background import awaits_background
from selfwright_bot.turns.intake import MOST_INTERRUPTIONS, Intake, close_open_calls
from selfwright_bot.turns.presenter import TurnPresenter, is_nothing
from selfwright_bot.turns.reader import note_block
from selfwright_bot.turns.steps import Outdated, Prompt, StepRunner
from selfwright_bot.turns.toolbox import Toolbox, result_block
from selfwright_memory.document import Document
from selfwright_workers.jobs import JobFailed

MOST_STEPS = 100
_MOST_CUTS = 2
_NOT_RUN = "Not run, since the container could not start. It has now, so call it again."
_GO_ON = "You ran out of output, and any call in it was dropped. Go on, in smaller pieces."


@dataclass
class Turn:
    store: Store
    steps: StepRunner
    supervisor: Supervisor
    toolbox: Toolbox
    memory: Memory
    presenter: TurnPresenter
    caller: Caller
    intake: Intake
    publish: Publish
    _cuts: int = 0
    _is_paused: bool = False  # The model needs its own last words back, with nothing after them.
    _said: str = ""
    _unfinished: str = ""  # The start of an answer that the next step goes on with.

    def __post_init__(self) -> None:
        self._id = self.caller.conversation.id
        self._space = self.caller.space
        self._answer_to(self.caller.cause)

    def _answer_to(self, cause: Message) -> None:
        self.caller, origin = replace(self.caller, cause=cause), self.caller.conversation.origin
        self.presenter.answering, self.presenter.asker = cause.id, cause.sender.id
        self.presenter.may_be_silent = not (cause.addressed or cause.run or origin)

    async def run(self) -> None:
        close_open_calls(self.store, self._id)
        removals, system = self.memory.removals(), await self._system_prompt()
        for _ in range(MOST_STEPS):
            if self.store.conversations.get(self._id).interruptions >= MOST_INTERRUPTIONS:
                return self._set_aside()
            try:
                step = await self._step(system, removals)
            except ModelError as error:
                self.presenter.finish("")
                return self._end(str(error), outage=error.is_outage)
            with self.store.transaction(durable=step.stop is StopReason.TOOLS):
                self._keep(step)
                if not self._goes_on(step):
                    return None
            self._is_paused = step.stop is StopReason.PAUSED
            await self._run_calls(step.calls)
        return self._end(f"I stopped after {MOST_STEPS} steps. Tell me to go on, if I should.")

    async def _step(self, system: Document, removals: int) -> Step:
        tools = await self.toolbox.offered(self.caller)
        while True:
            if self._has_more_to_read():
                self._answer_to(await self.intake.catch_up(self.caller.cause))
            prompt = Prompt(self.caller, system, removals, tools, self._has_more_to_read)
            self.presenter.begin(self.store.transcripts.position(self._id))
            try:
                return await self.steps.next(prompt, self.presenter, self._call)
            except Outdated:
                self.presenter.finish("")  # An earlier try may have begun a reply.

    def _has_more_to_read(self) -> bool:
        return not self._is_paused and self.intake.has_more(self.caller.cause)

    async def _system_prompt(self) -> Document:
        """It holds for the whole turn. What the agent writes to memory holds from the next."""
        health = self.supervisor.server_health(self._space, self.caller.cause.sender.id)
        down = [name for name, how in health.items() if how.status == "failed"]
        system, overflow = await self.memory.prompt(self._space, down)
        if overflow:
            self.presenter.say_once(overflow, overflow)
        return system

    def _keep(self, step: Step) -> None:
        self.store.transcripts.append(self._id, "assistant", step.content)
        is_silent = self.presenter.may_be_silent and is_nothing(step.text)
        self.presenter.finish("" if is_silent else step.text, interim=step.stop is StopReason.TOOLS)
        if step.text and not is_silent:
            self._said = "\n\n".join(filter(None, [self._unfinished, step.text]))
            self.store.memories.index_chat(self._id, self.caller.agent.id, step.text)
        if step.stop not in (StopReason.CUT_OFF, StopReason.PAUSED):
            self._unfinished = ""
        elif step.text:
            self._unfinished = self._said

    def _goes_on(self, step: Step) -> bool:
        match step.stop:
            case StopReason.TOOLS | StopReason.PAUSED:
                return True
            case StopReason.CUT_OFF if self._cuts < _MOST_CUTS:
                self._cuts += 1
                self.store.transcripts.append(self._id, "user", [note_block(_GO_ON)])
                return True
            case StopReason.CUT_OFF:
                self._end("The answer was too long, and is cut off. Ask for a part at a time.")
            case StopReason.FULL:
                self._end("This conversation is too long for the model. Start over with /new.")
            case StopReason.DECLINED:
                self._end(
                    "The model declined to answer. Put it another way, or start over with /new."
                )
            case StopReason.DONE:
                spoke = self._said or self.caller.answered.is_set() or self.caller.cause.run
                is_fine = spoke or self.presenter.may_be_silent
                self._end("" if is_fine else "The model finished without a word.")
            case _:
                assert_never(step.stop)
        return False

    async def _run_calls(self, calls: list[Json]) -> None:
        try:
            for call in calls:
                result = result_block(call["id"], await self._call(call))
                stored = await self.store.transcripts.media.put(self._id, [result])
                self.store.transcripts.append(self._id, "user", stored)
        except JobFailed:  # The turn goes on when the container starts.
            close_open_calls(self.store, self._id, ToolResult.of(_NOT_RUN, is_error=True))
            raise

    async def _call(self, call: Json) -> ToolResult:
        await self.presenter.calling(call)
        sender = str(self.caller.cause.sender)
        async with self.memory.call(self._space, sender, call["name"], call["input"]) as edits:
            result = await self.toolbox.run(call, self.caller)
            if isinstance(result, Interrupted) and not result.is_a_servers:
                self.store.conversations.count_interruption(self._id)
            elif result.is_error and edits.writes:
                edits.writes = ""
        for news in (*edits.news, *edits.warnings):
            self.presenter.say(news)
        result.content += [TextBlock(text=f"[Selfwright] {each}") for each in edits.warnings]
        return result

    def _set_aside(self) -> None:
        news = f"{title(self.caller.agent.name)} crashed {MOST_INTERRUPTIONS} times on a message"
        cause = self.caller.cause
        with self.store.transaction():
            note = note_block("Working on that kept crashing you. Don't go back to it unasked.")
            self.store.transcripts.append(self._id, "user", [note])
            told = f"{news} from {cause.sender}, which is set aside. {cause.public_link}"
            if self.caller.conversation.own_space:
                told = "An agent kept crashing on a message in a private chat, which is set aside."
            self.presenter.tell_admins(told)
            self._end(f"{news} here, so it is set aside. Try it in another way.")

    def _end(self, notice: str, *, outage: bool = False) -> None:
        agent, conversation, cause = self.caller.agent, self.caller.conversation, self.caller.cause
        with self.store.transaction():
            self.store.conversations.close_turn(self._id)
            # `Scheduler` tries such a run again.
            if not (outage and cause.run and not conversation.origin):
                self.presenter.end(self._unfinished if notice else self._said, notice)
            if conversation.origin and not notice and awaits_background(self.store, self.caller):
                return  # The agent that asked waits for the turn that follows.
            answered = self.caller.answered.is_set()
            self.publish(
                TurnEnded(agent, conversation, cause, self._said, notice, answered, outage)
            )
