"""What people send on Telegram, through the real command."""

import time
from contextlib import contextmanager

import pytest

from tests.standins.model import Held, call
from tests.support.served import becomes, card, exchange, new_served_bot, texts


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with new_served_bot(tmp_path_factory.mktemp("telegram")) as served:
        yield served.serve()


@pytest.fixture
def served(running):
    running.telegram.date = int(time.time())  # Only messages that are close in time make one act.
    yield running
    running.check()


@pytest.fixture
def chat(served):
    return served.telegram


@pytest.fixture(params=["dm", "group"])
def talk(request, served, chat):
    """A user, a room, whether it needs a mention, and a word that no other test says."""
    user, dm = served.member(chat)
    group = request.param == "group"
    return user, chat.channel() if group else dm, group, f"<{user.name}>"


def test_a_rich_message_is_read_and_an_unknown_kind_is_named(served, chat):
    user, dm = served.member(chat)
    heading = {"type": "heading", "size": 1, "text": "Packing list"}
    question = {"type": "paragraph", "text": ["Missing? ", {"type": "bold", "text": "tent"}]}
    said = chat.post(user, dm, rich_message={"blocks": [heading, question]})
    chat.sees(dm, "Missing? tent")
    exchange(chat, user, dm, "and now?", "and now?", reply_to=said)
    assert "> Missing? **tent**" in served.asked("and now?")[-1].text
    chat.post(user, dm, hologram={})
    chat.sees(dm, "can't read content of an unknown kind (hologram)")


def test_a_paste_is_one_turn_and_no_part_of_it_is_a_command(served, chat, talk):
    user, room, mention, word = talk
    served.model.on(word, Held("Not all read."))  # If a part is late, the model is asked again.
    served.model.on("c" * 990, "All read.")
    chat.paste(
        user, room, f"{word}{'a' * 4000}\n/new {'b' * 4000}\n/undo {'c' * 990}", mention=mention
    )
    chat.sees(room, "All read.")
    asked = served.asked(word)[-1]
    assert f"/new {'b' * 4000}" in asked.text and f"/undo {'c' * 990}" in asked.text
    assert texts(chat, room) == ["All read."]


def test_a_comment_and_its_forwards_get_one_answer(served, chat, talk):
    user, room, mention, word = talk
    served.model.on(f"true? {word}", Held("Is what true?"))
    served.model.on(f"last {word}", "Both are true.")
    chat.say(user, room, f"true? {word}", mention=mention)
    chat.forward(user, room, "first")
    chat.forward(user, room, f"last {word}", author="Бора")
    chat.sees(room, "Both are true.")
    history = served.asked(f"last {word}")[-1].history
    assert f"true? {word}" in history and "from Бора:\nlast" in history and ":\nfirst" in history
    assert texts(chat, room) == ["Both are true."]


def test_an_edit_is_heard_once(served, chat, talk):
    user, room, mention, word = talk
    said = chat.say(user, room, f"Tuesday {word}")
    if not mention:
        chat.sees(room, "Tuesday")
    chat.edit(said, f"Thursday {word}", mention=mention)
    chat.sees(room, "Thursday")
    chat.edit(said)
    exchange(chat, user, room, f"done {word}", "done")
    asked = [each.text for each in served.asked(word)]
    assert "".join(asked).count("edited an earlier message") == 1


def test_half_a_surrogate_in_a_strangers_name_stops_nobody(served, chat):
    stranger = chat.user("Eve \ud83d")
    chat.say(stranger, chat.dm(stranger), "let me in")
    chat.sees(chat.admin_channel, "Eve \ufffd")
    exchange(chat, *served.member(chat), "still there?", "still there?")


def test_no_command_is_one_tap_away_and_a_typed_one_works(served, chat):
    dm = chat.dm(chat.admin)
    for text, answer in (("/help", "/undo"), ("To drop it: /undo 7", "/undo 7"), ("/undo", "⚙️")):
        assert chat.tappable(exchange(chat, chat.admin, dm, text, answer)) == []
    assert "new" in chat.commands and "undo" not in chat.commands


def test_an_answer_whose_beginning_was_deleted_comes_anew(served, chat):
    (user, _), group = served.member(chat), chat.channel()
    served.model.on("tell all", held := Held("It begins, and so it ends.", after="It begins"))
    chat.delete(exchange(chat, user, group, "tell all", "It begins"))
    held.release()
    chat.sees(group, "It begins, and so it ends.")


@contextmanager
def unconfirmed_card(served, chat, text, request):
    """The bot learns its message id only once it has had all that was said meanwhile."""
    chat.loop.call_soon_threadsafe(chat.confirms_cards.clear)
    try:
        served.model.on(wish := f"ask for {text}", request, "Asked.")
        chat.say(*served.member(chat), wish)
        yield card(chat, text)
        chat.wait_for(lambda: not chat.updates)
    finally:
        chat.loop.call_soon_threadsafe(chat.confirms_cards.set)


def test_a_reply_that_overtakes_the_id_of_its_card_counts(served, chat):
    request = call("allow_host", host="early.example.com", reason="to read")
    with unconfirmed_card(served, chat, "early.example.com", request) as shown:
        chat.tap(chat.admin, shown, "Reject", reason="not so fast")
    becomes(chat, shown, "Rejected by admin: not so fast")


def test_a_secret_that_overtakes_the_id_of_its_card_is_not_kept_and_other_replies_are(served, chat):
    request = call("add_mcp_server", name="early", command="true", env={"KEY": "${EARLY_KEY}"})
    other = chat.say(chat.deputy, chat.admin_channel, "lunch?")
    with unconfirmed_card(served, chat, "EARLY_KEY", request) as shown:
        chat.say(chat.admin, shown.room, "hunter2", reply_to=shown)
        chat.say(chat.admin, shown.room, "where to eat?", mention=True, reply_to=other)
    chat.sees(shown.room, "not read or kept")
    chat.sees(shown.room, "where to eat?")
    files = list(served.installation.home.glob("selfwright.db*"))
    assert files and not any(b"hunter2" in each.read_bytes() for each in files)


def test_another_bots_token_on_the_same_data_folder_is_answered(served, chat):
    user, dm = served.member(chat)
    exchange(chat, user, dm, "to the old bot", "to the old bot")
    served.process.stop()
    chat.become_another_bot()
    served.serve()
    exchange(chat, user, dm, "to the new bot", "to the new bot")
