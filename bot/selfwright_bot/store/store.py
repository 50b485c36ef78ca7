"""The store, put together."""

from pathlib import Path

from selfwright_bot.domain.chat import Place
from selfwright_bot.store.activity import Activities
from selfwright_bot.store.agents import Agents
from selfwright_bot.store.arrivals import Arrivals
from selfwright_bot.store.assignments import Assignments
from selfwright_bot.store.audit import Audit
from selfwright_bot.store.background import BackgroundCommands
from selfwright_bot.store.changes import Changes
from selfwright_bot.store.containers import Containers
from selfwright_bot.store.conversations import Conversations
from selfwright_bot.store.database import Database
from selfwright_bot.store.forgettings import Forgettings, Sayings
from selfwright_bot.store.gate import SeenTools, WaitingCalls
from selfwright_bot.store.installation import Installation
from selfwright_bot.store.logins import Logins
from selfwright_bot.store.memories import Memories
from selfwright_bot.store.note_copies import NoteCopies
from selfwright_bot.store.people import People
from selfwright_bot.store.posts import Posts
from selfwright_bot.store.pruning import Pruning
from selfwright_bot.store.quotes import Quotes
from selfwright_bot.store.reviews import Reviews
from selfwright_bot.store.schedules import Schedules
from selfwright_bot.store.schema import MIGRATIONS
from selfwright_bot.store.secret_requests import SecretRequests
from selfwright_bot.store.skills import Skills
from selfwright_bot.store.spending import Spending
from selfwright_bot.store.traces import Traces
from selfwright_bot.store.transcripts import Transcripts

FILE_NAME = "selfwright.db"


class Store:
    def __init__(self, home: Path, *, read_only: bool = False) -> None:
        self._db = db = Database(home / FILE_NAME, MIGRATIONS, read_only=read_only)
        self.transaction = db.transaction
        self.close = db.close
        self.take_damage = db.take_damage
        self.activity = Activities(db)
        self.agents = Agents(db)
        self.arrivals = Arrivals(db)
        self.assignments = Assignments(db)
        self.audit = Audit(db)
        self.background = BackgroundCommands(db)
        self.calls = WaitingCalls(db)
        self.changes = Changes(db)
        self.containers = Containers(db)
        self.conversations = Conversations(db)
        self.forgettings = Forgettings(db)
        self.installation = Installation(db)
        self.logins = Logins(db)
        self.memories = Memories(db)
        self.note_copies = NoteCopies(db)
        self.people = People(db)
        self.posts = Posts(db)
        self.pruning = Pruning(db)
        self.said = Sayings(db)
        self.quotes = Quotes(db)
        self.reviews = Reviews(db)
        self.schedules = Schedules(db)
        self.secret_requests = SecretRequests(db)
        self.seen_tools = SeenTools(db)
        self.skills = Skills(db)
        self.spending = Spending(db)
        self.traces = Traces(db, self.pruning)
        self.transcripts = Transcripts(db)

    def move_chat(self, old: Place, new: Place) -> None:
        """From now on, what was meant for the old chat is meant for the new one."""
        with self.transaction():
            self._db.run(
                "REPLACE INTO moved_chats VALUES (?, ?, ?)", old.platform, old.chat, new.chat
            )
            ids = [f"{place.platform}:{place.chat}" for place in (new, old)]
            self._db.run("UPDATE OR REPLACE roles SET id = ? WHERE id = ?", *ids)
            self._db.run("UPDATE OR REPLACE bindings SET audience = ? WHERE audience = ?", *ids)
            self.posts.forget_shown(old.platform, old.chat)
            for table in ("conversations", "posts"):
                self._db.run(
                    f"UPDATE OR REPLACE {table} SET chat = ? WHERE platform = ? AND chat = ?",
                    new.chat,
                    old.platform,
                    old.chat,
                )

    def set_account(self, platform: str, account: str) -> None:
        """Under another bot's token, message ids start again."""
        with self.transaction():
            known = self._db.value("SELECT account FROM accounts WHERE platform = ?", platform)
            if known not in (None, account):
                self.arrivals.forget_ids(platform)
                self.posts.forget_shown(platform)
            if known != account:
                self._db.run("REPLACE INTO accounts VALUES (?, ?)", platform, account)

    def current(self, place: Place) -> Place:
        chat = self._db.value(
            "SELECT new FROM moved_chats WHERE platform = ? AND old = ?", place.platform, place.chat
        )
        return Place(place.platform, chat, place.thread) if chat else place
