"""/users and /admins."""

from selfwright_bot.base.errors import Refused
from selfwright_bot.chat.access import Access, is_channel, is_person
from selfwright_bot.domain.feature import Command, Invocation

_USERS = (
    "Write /users add ID or /users remove ID, with an id such as telegram:1234 or slack:U02AB. "
    "In a channel, /users add here lets in everyone who writes there."
)
_ADMINS = (
    "Write /admins add ID or /admins remove ID, with an id such as telegram:1234 or slack:U02AB."
)


def role_commands(access: Access) -> list[Command]:
    def users(call: Invocation) -> str:
        if not call.words:
            listed = _listed(access, access.users())
            return f"Users: {listed or 'none besides the admins'}\n{_USERS}"
        adding, id = _read(call, _USERS)
        if not (is_person(id) or is_channel(id)):
            raise Refused(_USERS)
        if access.is_admin(id):
            raise Refused(f"{access.named(id)} is an admin. /admins remove {id} makes them a user.")
        if not adding and id not in access.users():
            raise Refused(f"{id} is not on the list. /users shows it.")
        access.set_role(id, "user" if adding else None, call.message.sender)
        name = access.named(id)
        who = f"Everyone in {id}" if is_channel(id) else name
        return f"{who} may talk to me now." if adding else f"{name} is no longer let in."

    def admins(call: Invocation) -> str:
        if not call.words:
            return f"Admins: {_listed(access, access.admins())}\n{_ADMINS}"
        adding, id = _read(call, _ADMINS)
        if not is_person(id):
            raise Refused(_ADMINS)
        if not adding and not access.is_admin(id):
            raise Refused(f"{access.named(id)} is not an admin. /admins shows them.")
        access.set_role(id, "admin" if adding else "user", call.message.sender)
        news = "is an admin now" if adding else "is no longer an admin, but still a user"
        return f"{access.named(id)} {news}."

    return [
        Command("users", "Who may talk: /users [add|remove ID|here]", users, admins_only=True),
        Command("admins", "Who may approve: /admins [add|remove ID]", admins, admins_only=True),
    ]


def _listed(access: Access, ids: list[str]) -> str:
    """A name is learnt from a person's first message, so the list says why one is missing."""

    def entry(id: str) -> str:
        if is_channel(id):
            return f"everyone in the channel {id}"
        name = access.named(id)
        return f"{id} (name unknown until they write to me)" if name == id else name

    return ", ".join(map(entry, ids))


def _read(call: Invocation, usage: str) -> tuple[bool, str]:
    place = call.message.place
    match call.words:
        case ["add" | "remove" as verb, "here"] if not call.message.private:
            return verb == "add", f"{place.platform}:{place.chat}"
        case ["add" | "remove" as verb, id]:
            return verb == "add", id if ":" in id else f"{place.platform}:{id}"
    raise Refused(usage)
