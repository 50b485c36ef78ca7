"""Takes an agent from one installation to another, with the real commands."""

import json
from contextlib import closing

from selfwright_bot.domain.edits import between
from selfwright_bot.store.store import Store


def files_in(folder):
    paths = sorted(path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def lay_out(folder, files):
    """Each is bytes, text, or data for JSON."""
    for path, content in files.items():
        text = content if isinstance(content, str | bytes) else json.dumps(content, indent=2)
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(text if isinstance(text, bytes) else text.encode())
    return folder


def own_parts(installation):
    """The keys of all that the main agent has beyond what is shipped."""
    with closing(Store(installation.home, read_only=True)) as store:
        live = store.agents.live("main").content
        return sorted(edit.key for edit in between(store.agents.stock(live.stock), live))


def export(installation, folder):
    """Returns the files."""
    assert "Exported main" in installation.run("export", str(folder))
    return files_in(folder)


def import_into_empty(agent, folder):
    """`agent` is a `MainAgent` that has never run. Leaves its chat open, and returns the card."""
    printed = agent.installation.run("import", str(folder))
    assert "Change 1 passed its trial" in printed
    assert "`selfwright chat`" in printed
    assert own_parts(agent.installation) == []
    chat = agent.open().chat
    chat.prints("[card]")
    assert "Live." in chat.say("/approve")
    assert chat.output.count("[card]") == 1
    return chat.output[chat.output.index("[card]") : chat.output.index("you> /approve")]


def passed_checks(installation, change=1):
    """The output of each check that passed before that change went live, by its command."""
    with closing(Store(installation.home, read_only=True)) as store:
        results = store.changes.get(change).checks
    passed = [each for each in results if each.outcome == "passed"]
    return {each.check.command: "\n".join(each.output) for each in passed}


def undo_all(agent):
    """One /undo leaves nothing of an import."""
    agent.say("/undo")
    assert own_parts(agent.installation) == []
