"""Grows an installation from what it has to what is wanted, mostly while its bot is stopped."""

from contextlib import contextmanager

from bench.standins import answer_to
from selfwright_bot.domain.agents import MAIN, folder_of
from selfwright_bot.domain.chat import Message, Person, Place, Reply
from selfwright_bot.turns.reader import text_block
from selfwright_workers.folders import Folders

TURNS_IN_EACH = 5


@contextmanager
def behind_its_back(bot):
    bot.stop()
    with bot.store(read_only=False) as store, store.transaction():
        yield store
    bot.start()


def agents(bot, have, want):
    """Each specialist answers one person, who then has it run a command."""
    with behind_its_back(bot) as store:
        live = store.agents.live(MAIN)
        for number in range(max(have, 1), want):  # The first is the main agent.
            own = store.agents.add_revision(live.content, live.image)
            store.agents.add(f"agent-{number}", f"Agent {number}", own.id, "specialist", MAIN)
            store.agents.bind(bot.people[number].id, f"agent-{number}")
    for start in range(1, want, 5):
        bot.exchange(*map(bot.tool_request, bot.people[start : min(start + 5, want)]))
    assert len(bot.containers()) == want, f"{len(bot.containers())} containers run, not {want}."


def conversations(bot, have, want):
    with behind_its_back(bot) as store:
        for number in range(have, want):
            _talk(store, f"telegram:{10**6 + number}", range(TURNS_IN_EACH))


def spaces(bot, count):
    with behind_its_back(bot) as store:
        for person in (f"telegram:{10**6 + number}" for number in range(count)):
            store.conversations.add(MAIN, Place(*person.split(":")), True, person, own_space=True)
            _talk(store, person, range(TURNS_IN_EACH))
            workspace = Folders(bot.installation.home).workspace(MAIN, folder_of(person))
            (workspace / "memory/private").mkdir(parents=True)
            (workspace / "memory/private/likes.md").write_text("They like tea.")


def turns(bot, have, want):
    with behind_its_back(bot) as store:
        _talk(store, bot.people[0].id, range(have, want))


def files(bot, count):
    with behind_its_back(bot):
        for number in range(count):
            note = bot.installation.workspace / f"memory/topic-{number % 10}/note-{number}.md"
            note.parent.mkdir(exist_ok=True)
            note.write_text(f"# Customer {number}\n\n" + f"They ordered {number} boxes.\n" * 40)


def revisions(bot, have, want):
    """Copies of the newest change and its revision, as older history."""
    with behind_its_back(bot) as store:
        live, [last] = store.agents.live(MAIN), store.changes.recent(1)
        for _ in range(have, want):
            revision = store.agents.add_revision(live.content, live.image).id
            own = {"id": store.changes.next_id(), "revision": revision, "live_at": 0}
            store.changes.save(last.model_copy(update=own))


def _talk(store, person, numbers):
    """All the rows that these turns would have left."""
    place = Place(*person.split(":"))
    id = (store.conversations.at(place, MAIN) or store.conversations.add(MAIN, place, True)).id
    heading = f"[Member ({person}), Mon 2026-01-05 09:00 UTC, in a direct message]"
    for number in (-1 - each for each in numbers):  # No measured turn has a negative number.
        message = Message(place, str(number), Person(person, "Member"), f"say {number}", True)
        answer = answer_to(number)
        store.arrivals.add(message)
        store.arrivals.mark_handled(store.arrivals.next(place))
        store.transcripts.append(id, "user", [text_block(f"{heading}\n{message.text}")])
        store.transcripts.append(id, "assistant", [text_block(answer)])
        store.memories.index_chat(id, "Member", message.text)
        store.memories.index_chat(id, MAIN, answer)
        store.posts.put(f"reply:{id}:{number}", place, Reply(answer), "")
        store.posts.mark_delivered(store.posts.next_due(place, files=True))
