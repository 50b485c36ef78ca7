import time

from selfwright_bot.containers.shipped import shipped_revision
from selfwright_bot.domain.agents import MAIN
from selfwright_bot.domain.assignment import Assignment
from selfwright_bot.domain.change import Change, State
from selfwright_bot.domain.chat import Card, Message, Notice, Person, Place
from selfwright_workers.revision import Server
from tests.support.stores import prose, query, size_of

PLACE = Place("telegram", "1")
MESSAGE = Message(PLACE, "1", Person("telegram:1", "Ana"), "hello", True)


def with_file(store, text, **more):
    stock = shipped_revision()
    content = stock.model_copy(update={"files": stock.files | {"src/x.py": text}, **more})
    return store.agents.add_revision(content, None).id


def save(store, id, state, **revisions):
    empty = {"at": 0, "askers": [], "reason": "", "asked": [], "edits": []}
    store.changes.save(Change(id=id, agent=MAIN, state=state, **empty, **revisions))


def test_revisions_and_stocks_share_their_source(main_store, tmp_path):
    before, shipped = size_of(tmp_path), shipped_revision()
    main_store.agents.keep_stock(shipped)
    ids = [main_store.agents.add_revision(shipped, None).id for _ in range(50)]
    assert size_of(tmp_path) - before < 20_000
    for stored in (
        main_store.agents.revision(ids[0]).content,
        main_store.agents.stock(shipped.stock),
    ):
        assert stored.model_dump_json() == shipped.model_dump_json()


async def test_only_revisions_that_nothing_can_need_go(main_store, tmp_path):
    store, names = main_store, ["failed", "rejected", "card", "undone", "draft", "newest"]
    ids = {name: with_file(store, f"# {name}") for name in names}
    save(store, 1, State.REJECTED, base=1, candidate=ids["rejected"])
    save(store, 2, State.AWAITING, base=1, candidate=ids["card"])
    save(store, 3, State.UNDONE, replaced=1, revision=ids["undone"])
    task = {"conversation": 1, "cause": MESSAGE, "text": "", "scope": (), "deadline": 0}
    store.assignments.save(Assignment(builder=MAIN, base=ids["draft"], **task))
    save(store, 4, State.ON_TRIAL)
    await store.pruning.prune()
    assert len(query(tmp_path, "SELECT id FROM revisions")) == 7

    save(store, 4, State.REFUSED)
    await store.pruning.prune()
    assert query(tmp_path, "SELECT id FROM revisions") == [1, *(ids[name] for name in names[2:])]
    own = query(tmp_path, "SELECT text FROM sources WHERE text GLOB '# *' AND length(text) < 20")
    assert sorted(own) == sorted(f"# {name}" for name in names[2:])
    for name in names[2:]:
        assert store.agents.revision(ids[name]).content.files["src/x.py"] == f"# {name}"


async def test_what_is_dead_goes_and_its_live_neighbour_stays(main_store, tmp_path, monkeypatch):
    store = main_store
    store.agents.make_live(MAIN, with_file(store, "", servers=(Server(name="kept", command="x"),)))
    store.agents.add("gone", "Gone", 1, "specialist", MAIN)
    for agent in (MAIN, "gone"):
        await store.memories.record(agent, "memory/a.md", prose(50_000), "Ana")
        store.memories.index_chat(store.conversations.add(agent, PLACE, True).id, agent, "hello")
        for server in ("kept", "removed"):
            store.agents.set_server_tools(agent, server, [])
    store.agents.retire("gone")
    store.people.close_request(store.people.add_request(MESSAGE).id, "Rejected.")
    store.people.add_request(MESSAGE)
    store.spending.set_cap("2001-01-01", 5)
    store.spending.set_cap("2999-01-01", 5)
    closed = dict.fromkeys(("person:1:0", "change:1", "draft:1:0", "edit:1:0", "test:0"), False)
    for key, is_open in ({"person:2:0": True} | closed).items():
        store.posts.put(key, PLACE, Card(key, "", (), "", "", is_open), "")
    store.posts.put("told", PLACE, Notice("Told"), "")
    query(tmp_path, "UPDATE posts SET delivered = version")
    store.posts.put("waiting", PLACE, Notice("Waiting"), "")
    store.arrivals.add(MESSAGE)
    store.arrivals.mark_handled(store.arrivals.next(PLACE))
    store.arrivals.add(Message(PLACE, "2", MESSAGE.sender, "waits", True))
    store.conversations.lengthen_chain(MESSAGE)
    ids = {key: store.conversations.add(MAIN, PLACE, True).id for key in ("held", "read", "new")}
    for key, id in ids.items():
        query(tmp_path, "INSERT INTO media (conversation, key, data) VALUES (?, ?, '')", id, key)
    store.transcripts.append(ids["held"], "user", [{"type": "text", "text": "Look"}])
    store.conversations.add_pending(ids["read"], MESSAGE, "", True)

    later = time.time() + 8 * 24 * 3600
    monkeypatch.setattr(time, "time", lambda: later)
    await store.pruning.prune()
    for sql, left in {
        "agent || ' ' || server FROM server_tools": ["main kept"],
        "outcome FROM access_requests": [""],
        "day FROM day_caps": ["2999-01-01"],
        "key FROM posts ORDER BY id": ["person:2:0", "change:1", "waiting"],
        "id FROM arrivals": ["2"],
        "cause FROM chains": [],
        "key FROM media ORDER BY id": ["held", "read"],
        "author FROM chat_words": [MAIN],
        "agent FROM notes": [MAIN],
        "agent FROM memory_edits": [MAIN],
        "DISTINCT agent FROM memory_words": [MAIN],
    }.items():
        assert query(tmp_path, f"SELECT {sql}") == left, sql


async def test_a_retired_agents_space_goes_back_to_the_disk(main_store, tmp_path):
    main_store.agents.add("gone", "Gone", 1, "specialist", MAIN)
    before = size_of(tmp_path)
    for number in range(4):
        await main_store.memories.record("gone", f"memory/{number}", prose(200_000, number), "Ana")
    main_store.agents.retire("gone")
    await main_store.pruning.forget_retired()
    assert size_of(tmp_path) - before < 30_000
