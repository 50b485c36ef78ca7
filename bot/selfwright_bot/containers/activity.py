"""Records each tool call, and each host that a container contacts. No write waits for the disk."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace

from selfwright_bot.base.errors import DiskFull, Refused
from selfwright_bot.base.types import Json
from selfwright_bot.chat.access import is_person
from selfwright_bot.containers.frames import CutShort, Interrupted, TextBlock, ToolResult, Withheld
from selfwright_bot.domain.activity import UNKNOWN_AUDIENCE, Activity, Origin, Outcome, Via, detail
from selfwright_bot.domain.agents import Conversation, Space
from selfwright_bot.domain.chat import Message
from selfwright_bot.domain.hosts import Endpoint
from selfwright_bot.store.store import Store
from selfwright_bot.store.vault import Vault
from selfwright_workers.jobs import JobFailed

OTHER_HOSTS = "other hosts"
MOST_HOSTS = 100  # Entries for one person in one space, in one period.
_PERIOD_SECONDS = 600


@dataclass
class RecordedCall:
    """Whoever runs the call says how it ended. The first to say so counts."""

    origin: Origin
    container: Space | None = None  # Once set, that container's contacts may be this call's.
    outcome: Outcome = Outcome.RUNNING
    error: str = ""

    def end(self, outcome: Outcome, error: str = "") -> None:
        if self.outcome is Outcome.RUNNING:
            self.outcome, self.error = outcome, error

    def end_with(self, result: ToolResult) -> None:
        if isinstance(result, Interrupted):
            self.end(Outcome.INTERRUPTED)
        elif isinstance(result, Withheld):
            self.end(Outcome(result.outcome), result.text if result.outcome == "refused" else "")
        elif result.is_error:
            text = next((each.text for each in result.content if isinstance(each, TextBlock)), "")
            self.end(Outcome.STOPPED if isinstance(result, CutShort) else Outcome.FAILED, text)
        else:
            self.end(Outcome.OK)


class ActivityRecorder:
    def __init__(self, store: Store, vault: Vault) -> None:
        self._store = store
        self._vault = vault
        self._running: dict[int, RecordedCall] = {}
        self._period_began = time.monotonic()
        self._contacts: dict[tuple[Origin, str, Outcome], int] = {}  # This period's entries.
        self._hosts: Counter[tuple[Space, str]] = Counter()
        self._repeats: Counter[tuple[Origin, str, Outcome]] = Counter()  # Not stored yet.

    def note(
        self,
        conversation: Conversation,
        cause: Message,
        tool: str,
        arguments: Json,
        outcome: Outcome,
        *,
        decided_by: str = "",
    ) -> None:
        """For a call that ends without running: one that is rejected, or whose card expires."""
        self._add(_origin(conversation, cause), tool, arguments, outcome, decided_by)

    @contextmanager
    def call(
        self,
        conversation: Conversation,
        cause: Message,
        tool: str,
        arguments: Json,
        *,
        decided_by: str = "",  # The id of the person after whose tap it runs.
        via: Via = "",
    ) -> Iterator[RecordedCall]:
        """Stores it before it runs, so that one that a crash cuts short is on record."""
        call = RecordedCall(_origin(conversation, cause, via))
        id = self._add(call.origin, tool, arguments, Outcome.RUNNING, decided_by)
        self._running[id] = call
        try:
            yield call
        except asyncio.CancelledError:
            call.end(Outcome.STOPPED)
            raise
        except Refused as refusal:
            call.end(Outcome.REFUSED, str(refusal))
            raise
        except JobFailed:
            call.end(Outcome.FAILED, "Not run, since the container could not start.")
            raise
        finally:
            del self._running[id]
            call.end(Outcome.INTERRUPTED)
            error = call.error and detail(call.error, self._vault.hide)
            with suppress(DiskFull), self._store.transaction():  # `reconcile` then ends it.
                self._store.activity.end(id, call.outcome, error)
                self.store_repeats()

    def connection(
        self, space: Space | None, asked: Callable[[], Endpoint | None]
    ) -> Callable[[Outcome], None]:
        """Call it as a connection opens, since the call that opened it may end before it does.

        What it returns records the first outcome that it is told.
        """
        origin, is_recorded = self.origin_in(space), False

        def record(outcome: Outcome) -> None:
            nonlocal is_recorded
            if not is_recorded and (endpoint := asked()):
                is_recorded = True
                self.contact(origin, str(endpoint), outcome)

        return record

    def origin_in(self, space: Space | None) -> Origin:
        """Of a connection that this space's container opens now. A trial's has no space."""
        if space is None:
            return Origin(via="trial")
        calls = {each.origin for each in self._running.values() if each.container == space}
        if len(calls) == 1:
            return replace(calls.pop(), server=space.server)
        people, audiences = {each.person for each in calls}, {each.audience for each in calls}
        if space.is_private:
            audiences = {space.audience}
            people = {space.audience} if is_person(space.audience) else people
        return Origin(
            space.agent,
            audiences.pop() if len(audiences) == 1 else UNKNOWN_AUDIENCE,
            space.is_private,
            people.pop() if len(people) == 1 else "",
            server=space.server,
        )

    def contact(self, origin: Origin, host: str, outcome: Outcome) -> None:
        """A repeat is only counted, and so are hosts beyond the limit."""
        if time.monotonic() - self._period_began > _PERIOD_SECONDS:
            self._begin_period()
        unknown = Origin(origin.agent, server=origin.server)
        if not origin.own_space and (unknown, host, outcome) in self._contacts:
            origin = unknown  # A process that an earlier call left behind may be at it again.
        whose = Space(origin.agent, origin.audience, origin.server), origin.person
        key = origin, host, outcome
        if key not in self._contacts and self._hosts[whose] >= MOST_HOSTS:
            key = replace(origin, conversation=None, message="", via=""), OTHER_HOSTS, outcome
        if key in self._contacts:
            self._repeats[key] += 1
            return
        entry = Activity(time.time(), "host", self._vault.hide_in_host(key[1]), outcome, key[0])
        with suppress(DiskFull):
            self._contacts[key] = self._store.activity.add(entry)
            self._hosts[whose] += 1

    def store_repeats(self) -> None:
        if self._repeats:
            with suppress(DiskFull), self._store.transaction():
                for key, times in self._repeats.items():
                    if not self._store.activity.repeat(self._contacts[key], times):
                        del self._contacts[key]
            self._repeats.clear()

    def reconcile(self) -> None:
        for id in self._store.activity.running(but=self._running):
            self._store.activity.end(id, Outcome.INTERRUPTED, "")
        self.store_repeats()

    def _begin_period(self) -> None:
        self.store_repeats()
        self._contacts.clear()
        self._hosts.clear()
        self._period_began = time.monotonic()

    def _add(self, origin: Origin, tool: str, arguments: Json, outcome: Outcome, by: str) -> int:
        hide = self._vault.hider()
        name, shown = detail(tool, hide), detail(arguments, hide)
        return self._store.activity.add(
            Activity(time.time(), "tool", name, outcome, origin, by, shown)
        )


def audience_of(conversation: Conversation) -> str:
    """A channel that may be private is taken to be."""
    place, known = conversation.place, conversation.audience
    return f"{place.platform}:{place.chat}" if known is None else known


def _origin(conversation: Conversation, cause: Message, via: Via = "") -> Origin:
    return Origin(
        conversation.agent,
        audience_of(conversation),
        conversation.space(cause).is_private,
        cause.sender.id,
        conversation.id,
        cause.key,
        via or ("schedule" if cause.run else ""),
    )
