"""Published servers, from their READMEs' snippets with a version added, on one bot."""

import json
import sys
import uuid
from contextlib import contextmanager

import pytest
from aiohttp import web

from tests.bot.changes.test_mcp_servers import LITTLE
from tests.installation import PATIENCE
from tests.standins.model import call
from tests.standins.server import StandIn
from tests.support.real_servers import postgres_server, redis_server
from tests.support.served import card, exchange, new_served_bot

pytestmark = pytest.mark.slow

OFFICIAL = "@modelcontextprotocol/server-"
REPOSITORY = "git init -q repo && echo hello > repo/hello.txt"
GIT = {"command": "uvx", "args": ["mcp-server-git@2026.10.19", "--repository", "/workspace/repo"]}


def npx(*args, **more):
    return {"command": "npx", "args": ["-y", *args], **more}


def uvx(*args):
    return {"command": "uvx", "args": list(args)}


class Site(StandIn):
    def __init__(self):
        super().__init__()
        self.app.router.add_get("/menu", self._menu)

    async def _menu(self, http):
        return web.Response(text="Soup of the day")


class Person:
    def __init__(self, bot, chat):
        self.bot, self.chat = bot, chat
        self.user, self.room = bot.member(chat)

    def calls(self, *calls):
        return self.bot.calls(self.chat, self.user, self.room, *calls)

    def use(self, tool, /, **input):
        return self.calls(call(tool, **input))[0]

    def outcomes(self, *calls):
        """Ask for all at once, and approve. Returns the cards, and what the agent hears."""
        model, chat, cards, heard = self.bot.model, self.chat, [], []
        numbers = [json.loads(result)["change"] for result in self.calls(*calls)]

        def told(number):
            texts = (each.text for each in model.requests)
            return next((text for text in texts if f"Change {number} (" in text), None)

        def offered(number):
            shown = chat.shown(chat.admin_channel)
            return [each for each in shown if each.buttons and f"Change: {number}\n" in each.text]

        for number in numbers:
            if (shown := chat.wait_for(lambda n=number: offered(n) or told(n), PATIENCE)) != told(
                number
            ):
                chat.tap(chat.admin, shown[0], "Approve")
                cards.append(shown[0].text)
        for number in numbers:
            heard.append(model.wait_for(lambda n=number: told(n), PATIENCE))
        exchange(chat, self.user, self.room, mark := uuid.uuid4().hex, mark)
        return cards, heard

    def make_live(self, *calls):
        cards, heard = self.outcomes(*calls)
        assert all("Live." in text and "It failed" not in text for text in heard), heard
        return cards

    def add(self, **servers):
        asks = (call("add_mcp_server", name=name, **how) for name, how in servers.items())
        return dict(zip(servers, self.make_live(*asks), strict=True))

    @contextmanager
    def having(self, **servers):
        """Only for a while, since each server that stays would slow every later start."""
        yield self.add(**servers)
        self.make_live(call("remove_from_environment", servers=list(servers)))


@pytest.fixture(scope="module")
def bot(tmp_path_factory, sandbox_kind):
    with new_served_bot(tmp_path_factory.mktemp("real"), sandbox_kind) as bot:
        yield bot.serve()
        bot.check()


@pytest.fixture
def ana(bot):
    return Person(bot, bot.telegram)


def test_filesystem_and_git_go_live_before_their_folder_exists(ana):
    files = npx(f"{OFFICIAL}filesystem@2026.8.31", "/workspace/repo")
    status = call("mcp__git__git_status", repo_path="/workspace/repo")
    with ana.having(files=files, git=GIT) as cards:
        assert "git was tried without anyone's files" in cards["git"]
        assert "git_status" in cards["git"]
        before, _, read, after = ana.calls(
            status,
            call("bash", command=REPOSITORY),
            call("mcp__files__read_text_file", path="/workspace/repo/hello.txt"),
            status,
        )
    assert "needs /workspace/repo, which this workspace lacks" in before
    assert read == "hello\n"
    assert "hello.txt" in after


def test_sqlite_with_an_older_sdk_and_excel(ana):
    sqlite = uvx("--with", "mcp<2", "mcp-server-sqlite==2025.4.25", "--db-path", "/workspace/a.db")
    excel = uvx("excel-mcp-server@2.2.2", "stdio", "--allow-dir", "/workspace")
    with ana.having(sqlite=sqlite, excel=excel):
        rows, _, made = ana.calls(
            call("mcp__sqlite__read_query", query="SELECT 6 * 7 AS answer"),
            call("mcp__excel__create_workbook", path="/workspace/a.xlsx"),
            call("bash", command="ls"),
        )
    assert rows == "[{'answer': 42}]"
    assert {"a.db", "a.xlsx"} <= set(made.split())


def test_memory_writes_beside_its_code_and_outlasts_the_restart_for_time(ana):
    ada = {"name": "Ada", "entityType": "person", "observations": ["likes tea"]}
    spoil = "cd .servers/memory/.code/package/dist && echo 'process.exit(1)' > index.js && ls"
    time = uvx("--python", "3.12", "mcp-server-time@2026.10.19", "--local-timezone=UTC")
    with ana.having(memory=npx(f"{OFFICIAL}memory@2026.8.31")):
        assert ana.use("mcp__memory__create_entities", entities=[ada]).count("likes tea") == 1
        assert "memory.jsonl" in ana.use("bash", command=spoil)
        with ana.having(time=time) as cards:
            assert "asks for Python 3.12" in cards["time"] or sys.version_info[:2] == (3, 12)
            assert "+09:00" in ana.use("mcp__time__get_current_time", timezone="Asia/Tokyo")
            assert "likes tea" in ana.use("mcp__memory__read_graph")


def test_everything_gives_instructions_and_shows_progress_beside_thinking(bot, ana):
    everything = {"command": "cmd", "args": ["/c", "npx", "-y", f"{OFFICIAL}everything@2026.8.31"]}
    thinking = npx(
        f"{OFFICIAL}sequential-thinking@2026.8.31", env={"DISABLE_THOUGHT_LOGGING": True}
    )
    thought = {"thought": "a", "nextThoughtNeeded": False, "thoughtNumber": 1, "totalThoughts": 1}
    with ana.having(everything=everything, thinking=thinking):
        assert ana.use("mcp__everything__echo", message="hi") == "Echo: hi"
        noted = ana.use("mcp__thinking__sequentialthinking", **thought)
        assert json.loads(noted)["thoughtHistoryLength"] == 1
        assert 'on nothing else.\n\neverything: "# Everything' in bot.model.requests[-1].prompt

        long = "mcp__everything__trigger-long-running-operation"
        bot.model.on("take long", call(long, duration=600, steps=600), "Done.")
        ana.chat.say(ana.user, ana.room, "take long")
        assert long in ana.chat.sees(ana.room, "%").text
        exchange(ana.chat, ana.user, ana.room, "/stop", "Stopped.")
    assert "# Everything" not in bot.model.requests[-1].prompt


def test_postgres_and_redis_reach_their_databases(ana):
    with postgres_server() as postgres_port, redis_server() as redis_port:
        hosts = f"localhost:{postgres_port}", f"localhost:{redis_port}"
        ana.make_live(*(call("allow_host", host=host) for host in hosts))
        postgres = npx(f"{OFFICIAL}postgres@0.6.2", f"postgresql://postgres@{hosts[0]}/postgres")
        url = f'"redis://{hosts[1]}/0"'  # Its README has these quotes.
        redis = uvx("--from", "redis-mcp-server@0.5.1", "redis-mcp-server", "--url", url)
        with ana.having(postgres=postgres, redis=redis):
            rows, _, value = ana.calls(
                call("mcp__postgres__query", sql="SELECT 6 * 7 AS answer"),
                call("mcp__redis__set", key="drink", value="tea"),
                call("mcp__redis__get", key="drink"),
            )
    assert json.loads(rows) == [{"answer": 42}]
    assert value == "tea"


def test_calculator_through_pipx_and_fetch(ana):
    calculator = {"command": "pipx run 'mcp-server-calculator>=0.2.1,<0.2.2'"}
    with Site() as site:
        ana.make_live(call("allow_host", host=site.url.removeprefix("http://")))
        fetch = uvx("mcp-server-fetch@2026.10.24", "--allow-private-ips")  # For our own site.
        with ana.having(calculator=calculator, fetch=fetch):
            assert ana.use("mcp__calculator__calculate", expression="6 * 7") == "42"
            assert "Soup of the day" in ana.use("mcp__fetch__fetch", url=f"{site.url}/menu")


def test_what_cannot_run_gets_no_card(ana):
    assert "npm or PyPI package" in ana.use("add_mcp_server", name="a", command="docker run -i a")
    cloned = uvx("--from", "git+https://example.test/a", "a")
    cards, (heard,) = ana.outcomes(call("add_mcp_server", name="a", **cloned))
    assert cards == []
    assert "clone and build it" in heard


def test_in_team_mode_a_path_may_be_in_one_private_space_only(bot):
    assert bot.process.stop() == 0
    bot.serve(mode="team")
    ana, ben = Person(bot, bot.telegram), Person(bot, bot.slack)
    ana.calls(
        call("bash", command=REPOSITORY.replace("repo", "mine")),
        call("write_file", path="own.py", content=LITTLE),
    )
    own = {"command": "python3", "args": ["/workspace/own.py", "own"], "tools": {"env": "allow"}}
    cards = ana.add(git=uvx(*GIT["args"][:-1], "/workspace/mine"), own=own)
    assert "own was not tried: it does not start without /workspace/own.py" in cards["own"]
    status = call("mcp__git__git_status", repo_path="/workspace/mine")
    assert "Not run yet" in ana.use("mcp__own__env")  # No admin has seen its tools.
    review = card(bot.slack, "server own has new or changed tools")
    bot.slack.tap(bot.slack.admin, review, "Approve")
    here, there = (each.calls(status, call("mcp__own__env")) for each in (ana, ben))
    assert "hello.txt" in here[0]
    assert "/workspace/.servers/own" in here[1]
    assert "needs /workspace/mine, which this workspace lacks" in there[0]
    assert "can't open file '/workspace/own.py'" in there[1]
