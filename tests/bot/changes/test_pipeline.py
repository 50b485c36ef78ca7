"""From a request to a live change, through the real command."""

import re
import time

from selfwright_bot.domain.agents import MAIN
from tests.standins.model import call
from tests.support.data_folder import age_the_cache, images, prune, store_of, wait_until

SCOPED = "@sindresorhus/is"
PIN = f"{SCOPED}@4.5.0"
NPM = "/opt/packages/npm/node_modules"
VERSION = f"node -p \"require('{NPM}/{SCOPED}/package.json').version\""


def uses(chat, model, tool, /, **input):
    """Have the agent call a tool. Returns the result, and all that the chat then showed."""
    asked = len(model.requests)
    model.on(word := f"step {asked}.", call(tool, **input), "Noted.")
    shown = chat.say(word)
    return model.requests[asked + 1].results[0], shown


def progress(store, change):
    return "".join(
        store._db.values("SELECT body FROM posts WHERE key = ?", f"change:{change}:trial")
    )


def notes(model, text):
    return [request.text for request in model.requests if text in request.text]


def test_a_pin_outlasts_kills_other_packages_and_a_prune_and_then_moves(sandboxed, model):
    def shell(command):
        return uses(chat, model, "bash", command=command)[0]

    chat = sandboxed.chat()
    assert f"+ npm {SCOPED} 4.5.0\n" in uses(chat, model, "install_packages", npm=[PIN])[1]

    # Killed with the card open: the old card works, and what goes live is what was tried.
    with store_of(sandboxed) as store:
        tried = store.agents.revision(store.changes.get(1).candidate).image
    chat.kill()
    chat, built = sandboxed.chat(), images(sandboxed)
    assert "Live." in chat.say("/approve")
    with store_of(sandboxed) as store:
        assert store.agents.live(MAIN).image == tried
    assert tried in built and images(sandboxed) == built
    assert len(notes(model, "Live.")) == 1
    installed_at = shell(written := f"stat -c %Y {NPM}/.package-lock.json")

    # Killed mid-build: the build starts again, and the agent still hears the outcome.
    model.on("say hello", call("install_packages", apt=["hello"]), "Asked.")
    chat.type("say hello")
    with store_of(sandboxed) as store:
        wait_until(lambda: "Debian" in progress(store, 2))
    chat.kill()
    chat = sandboxed.chat()
    assert chat.output.count("[card] The assistant wants apt hello") == 1
    assert "New commands: hello\n" in chat.output
    chat.say("/approve")
    assert len(notes(model, "Change 2 (apt hello)")) == 1
    assert shell(written) == installed_at
    assert chat.finish() == 0

    # Pruned while idle: rebuilt as it was approved, with no card and no alarm.
    prune(sandboxed)
    chat = sandboxed.chat()
    said = chat.say("hi")
    assert re.fullmatch(r"you> hi\n\* Building the agent's environment.*\nagent> .*", said, re.S)
    assert "[card]" not in said and "rebuilt" not in said
    assert shell(f"hello; {VERSION}").split() == ["Hello,", "world!", "4.5.0"]
    assert "installed already" in uses(chat, model, "install_packages", npm=[SCOPED])[0]

    card = uses(chat, model, "install_packages", npm=[f"{SCOPED}@4.6.0"])[1]
    assert f"~ npm {SCOPED} 4.5.0 to 4.6.0\n" in card and "New commands" not in card
    chat.say("/approve")
    assert re.findall(rf"{SCOPED} [\d.]+", chat.say("/status")) == [f"{SCOPED} 4.6.0"]
    assert shell(VERSION).strip() == "4.6.0"
    assert f"change 3 changed npm {SCOPED} again. Undo change 3 first." in chat.say("/undo 1")

    # A tap that comes too late.
    uses(chat, model, "install_packages", npm=["ms"])
    start = len(chat.output)  # The bot may notice the time before the tap comes.
    with store_of(sandboxed) as store:
        store.changes.save(store.changes.get(4).model_copy(update={"expires_at": time.time()}))
    chat.say("/approve")
    assert "Expired: no admin answered in time." in chat.output[start:]
    assert len(notes(model, "Expired")) == 1
    assert "npm ms" not in chat.say("/status")
    assert chat.finish() == 0
    prune(sandboxed)


def test_the_trial_turns_back_what_fails_and_the_card_shows_what_it_found(selfwright, model):
    def esbuild_in(image):
        file = selfwright.home / f"cache/local/images/{image}/packages/npm/node_modules"
        return (file / "esbuild/bin/esbuild").read_bytes()[:4]

    chat = selfwright.chat()
    card = uses(chat, model, "install_packages", npm=["esbuild@0.25.0"], reason="to bundle")[1]
    assert "+ npm esbuild 0.25.0\n" in card
    assert re.search(r"Adds \d+\.\d MB\.\n +New commands: esbuild\n", card)
    assert re.search(r"Comes with 1 npm package: @esbuild/\S+ 0.25.0\n", card)
    assert re.search(r"After approval .*\n +npm esbuild@0.25.0 postinstall: node install.js", card)
    chat.say("/approve")
    with store_of(selfwright) as store:
        tried = store.agents.revision(store.changes.get(1).candidate).image
        assert esbuild_in(tried) == b"#!/u"  # Its script puts the program in this file's place.
        assert esbuild_in(store.agents.live(MAIN).image) == b"\x7fELF"

    shown = uses(chat, model, "install_packages", npm=["@sindresorhus/no-such-package"])[1]
    assert "[card]" not in shown
    [note] = notes(model, "failed its trial")
    assert "npm can't install @sindresorhus/no-such-package." in note and "404" in note

    # The agent's own requests: five at most, listed, withdrawn.
    calls = [call("install_packages", npm=[f"ms@2.1.{n}"]) for n in range(4)]
    calls += [call("remove_from_environment", npm=["esbuild"])]
    calls += [call("install_packages", npm=["isarray"]), call("list_environment")]
    calls += [call("withdraw_request", change=number) for number in (3, 4, 5, 6, 1)]
    model.on("ask a lot", calls, "Asked.")
    chat.say("ask a lot")
    results = next(each.results for each in model.requests if len(each.results) == len(calls))
    assert "5 requests are open. Wait for an answer, or withdraw one." in results[5]
    assert "npm esbuild 0.25.0" in results[6] and results[6].count('"change"') == 5
    assert all("withdrawn" in result for result in results[7:11])
    assert "too late for that: change 1 is live" in results[11]

    # Only what is live, and what an undo would bring back, is kept.
    before = images(selfwright)
    age_the_cache(selfwright)
    assert "removal of npm esbuild: Approved by" in chat.say("/approve")
    assert "No card is waiting" in chat.say("/approve")
    assert "Installed: nothing added yet" in chat.say("/status")
    with store_of(selfwright) as store:
        needed = {store.agents.revision(store.changes.get(n).revision).image for n in (1, 7)}
    assert images(selfwright) == needed < before


def test_undo_takes_back_one_change_from_chat_or_the_command_line(selfwright, model):
    def installed():
        return re.search("Installed: (.*)", chat.say("/status"))[1]

    assert selfwright.run("changes") == "No changes yet.\n"
    chat = selfwright.chat()
    assert "There is nothing to undo." in chat.say("/undo")
    for name in ("ms@2.1.3", "isarray@2.0.5", "is-number@7.0.0"):
        chat.say(f"/install npm {name}", "/approve")

    assert "[card]" not in chat.say("/undo 1")
    assert installed() == "npm isarray 2.0.5, npm is-number 7.0.0"
    assert uses(chat, model, "bash", command=f"ls {NPM}")[0].split() == ["is-number", "isarray"]
    assert "taking back change 1" in model.requests[-1].history
    assert "Change 1 is undone. Only a live one" in chat.say("/undo 1")
    assert "Write /undo for the last change" in chat.say("/undo ms")

    # Undoing an undo brings the package back, and is then the last change.
    chat.say("/undo 4")
    assert "npm ms 2.1.3" in installed()
    assert "taking back change 5" in selfwright.run("undo")
    assert "taking back change 3" in chat.say("/undo")
    assert installed() == "npm isarray 2.0.5"
    assert "no change 99. `selfwright changes`" in selfwright.run("undo", "99", status=1)
    assert re.search(
        r"2\. The assistant, \d{4}-.* UTC, asked by .*\(terminal:you\)\n"
        r" +\+ npm isarray 2\.0\.5\n +Approved by \S+\. Live\.\n",
        chat.say("/changes"),
    )
    assert chat.finish() == 0

    assert "(removal of npm isarray, taking back change 2): Live." in selfwright.run("undo", "2")
    history = selfwright.run("changes")
    assert re.search(r"\+ npm isarray 2\.0\.5\n.*Undone by the operator\.", history)
    assert "takes back change 2, asked by the operator" in history
    assert selfwright.sandbox.list_containers() == []
