"""Who may talk, who may decide, and where the admins are reached. Only ids count, never names."""

import re
from collections.abc import Collection

from selfwright_bot.base.errors import Refused
from selfwright_bot.base.settings import PERSON_ID, Settings
from selfwright_bot.domain.chat import Message, Person, Place
from selfwright_bot.store.people import PersonRole
from selfwright_bot.store.store import Store

DIRECT = "@"  # Starts the name of a chat that stands for someone's DM, until the outbox opens it.


def is_person(id: str) -> bool:
    """Not someone who writes as a group, behind whom anyone could be."""
    return re.fullmatch(PERSON_ID, id, re.ASCII) is not None


def is_channel(id: str) -> bool:
    return re.fullmatch(r"telegram:-[1-9]\d*|slack:[CG][A-Z0-9]+", id, re.ASCII) is not None


class Access:
    def __init__(self, settings: Settings, store: Store, platforms: Collection[str]) -> None:
        self.admin_channel = settings.admin_channel
        self._settings = settings
        self._store = store
        self._platforms = platforms

    def admins(self) -> list[str]:
        return list(dict.fromkeys([*self._settings.admins, *self._store.people.having("admin")]))

    def users(self) -> list[str]:
        """People, and channels whose every member is let in."""
        return list(dict.fromkeys([*self._settings.users, *self._store.people.having("user")]))

    def named(self, id: str) -> str:
        return self._store.people.named(id)

    def is_admin(self, person_id: str) -> bool:
        return person_id in self.admins()

    def may_talk(self, message: Message) -> bool:
        users = self.users()
        if message.sender.id in users or self.is_admin(message.sender.id):
            return True
        return not message.private and message.place.whole_chat in self._chats(users)

    def set_role(self, id: str, role: PersonRole | None, by: Person) -> None:
        if role != "admin" and id in self._settings.admins:
            raise Refused(f"{id} is in SELFWRIGHT_ADMINS. Take them out there, and restart.")
        if role is None and id in self._settings.users:
            raise Refused(f"{id} is in SELFWRIGHT_USERS. Take them out there, and restart.")
        if role != "admin" and self.is_admin(id):
            self._keep_enough_admins(without=id)
        self._store.people.set_role(id, role)
        self._store.audit.add(str(by), "role set", f"{id}: {role or 'none'}")

    def shortage(self) -> str | None:
        """Why no change could be approved, if there are admins, but too few."""
        if 0 < len(self._present_admins()) < self._settings.approvals:
            return (
                "A change needs two approvals, and only one admin is on a platform that is "
                "running. Add another with /admins add ID, or set SELFWRIGHT_APPROVALS=1."
            )
        return None

    def _present_admins(self) -> list[str]:
        return [id for id in self.admins() if id.partition(":")[0] in self._platforms]

    def _keep_enough_admins(self, without: str) -> None:
        if self.admins() == [without]:
            raise Refused(f"{self.named(without)} is the only admin. Add another one first.")
        present = self._present_admins()
        if present == [without]:
            raise Refused(
                f"{without} is the only admin on a platform that is running, so nobody could "
                f"approve. Add another one on {' or '.join(map(str.title, self._platforms))} first."
            )
        if without in present and len(present) <= self._settings.approvals:
            raise Refused(
                f"A change needs two approvals, and without {without} only one admin could give "
                "one. Add another admin first."
            )

    def admin_places(self) -> list[Place]:
        return self._chats(self.admin_channel) or self.admin_dms()

    def admin_dms(self) -> list[Place]:
        return self._chats([f"{id.partition(':')[0]}:{DIRECT}{id}" for id in self.admins()])

    def _chats(self, ids: Collection[str]) -> list[Place]:
        places = (Place(*id.split(":", 1)) for id in ids)
        return [self._store.current(place) for place in places if place.platform in self._platforms]
