"""An agent that a change breaks comes back by itself."""

from selfwright_bot.containers.shipped import shipped_revision
from selfwright_bot.domain.agents import MAIN
from tests.standins.model import call
from tests.support.data_folder import prune, store_of

# A trial has no workspace, so this passes it, and breaks only the real agent.
FRAGILE = '''
from pathlib import Path

for need in Path("/workspace").glob("*.breaks"):
    how, name, _ = need.name.split(".")
    if Path("/opt/packages/npm/node_modules", name).exists() == (how == "having"):
        raise RuntimeError(f"{how} {name} breaks me")


def run() -> str:
    """Does nothing."""
    return ""
'''


def test_what_is_unhealthy_never_takes_over_or_is_rolled_back(sandboxed, model):
    def crash(cause):
        (sandboxed.workspace / f"{cause}.breaks").touch()
        start = len(chat.output)
        sandboxed.sandbox.stop(MAIN)
        chat.prints("keeps crashing", start)
        chat.say("/status")
        return chat.output[start:]

    def mend():
        for file in sandboxed.workspace.glob("*.breaks"):
            file.unlink()

    files = shipped_revision().files | {"src/tools/fragile.py": FRAGILE}
    sandboxed.home.mkdir(mode=0o700)
    with store_of(sandboxed) as store:
        revision = shipped_revision().model_copy(update={"files": files})
        store.agents.add(MAIN, MAIN, store.agents.add_revision(revision, None).id, "main", None)
    model.on("get ms", call("install_packages", npm=["ms@2.1.3"]), "Asked.")
    model.on("drop ms", call("remove_from_environment", npm=["ms"]), "Asked.")
    chat = sandboxed.chat()

    chat.say("get ms")
    (sandboxed.workspace / "having.ms.breaks").touch()
    failed = chat.say("/approve")
    assert "It failed, and everything is as it was." in failed and "having ms breaks me" in failed
    assert "having ms breaks me" in model.requests[-1].text
    assert (
        "The assistant is awake" in (status := chat.say("/status"))
        and "nothing added yet" in status
    )

    mend()
    assert "Live." in chat.say("get ms", "/approve")
    told = crash("having.ms")
    assert "having ms breaks me" in told and "Change 2 (npm ms) is being rolled back." in told
    note = model.requests[-1].text
    assert (
        "Rolled back, since the assistant keeps crashing" in note and "having ms breaks me" in note
    )
    assert (
        "The assistant is awake" in (status := chat.say("/status"))
        and "nothing added yet" in status
    )
    assert "takes back change 2, after repeated crashes" in chat.say("/changes")

    # What an admin took away stays away, until an admin says otherwise.
    mend()
    chat.say("get ms", "/approve", "drop ms", "/approve")
    told = crash("lacking.ms")
    assert "/undo takes a change back" in told and "rolled back" not in told
    assert (
        "The assistant is down" in (status := chat.say("/status")) and "nothing added yet" in status
    )
    assert "agent> You said" in chat.say("/undo", "hi")
    assert chat.finish() == 0
    prune(sandboxed)
