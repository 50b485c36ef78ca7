"""What people are told before they confirm, and afterwards."""

from selfwright_bot.base.errors import Refused
from selfwright_bot.chat.access import is_channel
from selfwright_bot.store.store import Store

PURGED = "The message is purged. Delete it in this chat too. If it held a secret, change that."
UNFINISHED = (
    "The forgetting has not finished. It is tried again each minute while I run, and the log "
    "says what stands in the way."
)
_OUT_OF_REACH = (
    "Out of my reach: the chat platform's own copy, earlier backups, and what the model's "
    "provider keeps."
)


def forgotten(id: str) -> str:
    return f"{id} is forgotten. Their next message starts afresh."


def about_audience(store: Store, id: str) -> str:
    """It gives no names or counts, since an admin may be the one who reads it."""
    if not store.traces.knows(id):
        raise Refused(
            f"I have nothing private of {id[:50]}. Give the id of a person or of a private "
            "channel that has written to me, such as telegram:1234 or slack:U02AB."
        )
    conversations = map(store.conversations.get, store.traces.private_to(id))
    is_person = not is_channel(id)
    goes = [
        "their private conversations with every agent, and their search entries",
        "their private files, uploads, notes and preferences, with their history",
        "their schedules, their running work and the agents that are private to them",
        *["their own messages in channels, from my transcripts and my search"] * is_person,
    ]
    stays = [
        "live changes, which can still be undone. Open requests are withdrawn",
        "the team's notes and files, and what I and others said in other chats",
        "their access, the amounts that they spent, and their id and name in the audit log",
    ]
    lines = [f"This forgets {store.people.named(id)}, and can't be undone.", "It deletes:"]
    lines += [*(f"- {each}" for each in goes), "It keeps:", *(f"- {each}" for each in stays)]
    if not all(each.own_space for each in conversations):
        lines.append(
            "They have worked in the one workspace that everybody shares. I can't tell their "
            "files, uploads and notes there from other people's, so those stay: ask me to delete "
            "them first."
        )
    return "\n".join([*lines, _OUT_OF_REACH])


def about_message(which: str) -> str:
    """It never quotes the message, or it would be one more copy."""
    return (
        f"This purges {which}, and can't be undone. It deletes the message, its uploads, its "
        "search entry, my turn that answered it, and what repeats it in this conversation.\n"
        f"It keeps the notes and files that I made from it, and what I put in other words.\n"
        f"{_OUT_OF_REACH}"
    )
