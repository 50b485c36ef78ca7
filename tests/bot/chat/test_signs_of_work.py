"""What shows while the agent works, what rings a phone, and how it is stopped."""

import pytest

from tests.standins.model import Held, call
from tests.support.served import becomes, exchange, new_served_bot, texts

SEEN = ["👀"]
QUEUED = {"slack": ["⏳"], "telegram": ["✍"]}


@pytest.fixture(scope="module")
def older(tmp_path_factory):
    """A Slack app from the first manifest, and a Bot API server with none of the newer methods."""
    with new_served_bot(tmp_path_factory.mktemp("older")) as served:
        served.slack.use_first_manifest()
        served.telegram.unknown_methods = {"sendMessageDraft", "sendRichMessage"}
        yield served.serve()
        served.check()


def with_streams(chat, member):
    return chat.thread() if chat.platform == "slack" else chat.dm(member)


def test_the_stop_button_ends_the_turn_and_keeps_what_was_said(served, chat):
    member, _ = served.member(chat)
    room, held = with_streams(chat, member), Held("One, two, three.", after="One, two")
    served.model.on(wish := f"count in {chat.platform}", held)
    chat.say(member, room, wish, mention=True)
    chat.sees(room, "One, two", streaming=True)
    chat.press_stop(member, room)
    assert held.abandoned.wait(60)
    chat.wait_for(lambda: {"One, two …"} < set(texts(chat, room)))
    chat.sees(room, "Stopped.")
    assert len(chat.shown(room)) == 2 and not any(each.is_streaming for each in chat.shown(room))


def test_a_threads_status_goes_with_the_turn_and_a_stranger_cannot_stop_it(unstarted):
    served = unstarted.serve()  # The shared bot's cards for strangers are taken.
    slack, (member, _) = served.slack, served.member(served.slack)
    served.model.on("ponder this", held := Held("Pondered."))
    slack.say(member, thread := slack.thread(), "ponder this", mention=True)
    slack.press_stop(stranger := slack.user("passer-by"), thread)
    slack.sees(slack.admin_channel, stranger.id)
    held.release()
    slack.sees(thread, "Pondered.")
    slack.wait_for(lambda: not slack.shows_work(thread))


def test_a_reaction_says_that_a_message_is_seen_or_waits_its_turn(served, chat):
    (first, _), (second, _), thread = served.member(chat), served.member(chat), chat.thread()
    served.model.on(slow := f"slowly in {chat.platform}", held := Held("At last."))
    served.model.on(next := f"me next in {chat.platform}", later := Held("Your turn."))
    asked = chat.say(first, thread, slow, mention=True)
    chat.wait_for(lambda: chat.reactions(asked) == SEEN and held.reached.is_set())
    behind = chat.say(second, thread, next, mention=True)
    chat.wait_for(lambda: chat.reactions(behind) == QUEUED[chat.platform])
    held.release()
    chat.wait_for(lambda: chat.reactions(behind) == SEEN)
    later.release()
    chat.sees(thread, "Your turn.")


def test_in_telegram_only_the_answer_rings(served):
    chat = served.telegram
    member, dm = served.member(chat)
    held = Held("The first half. " * 200 + "\n\n" + "The second half. " * 200 + "The end.")
    served.model.on("ring once", ["Let me look.", call("bash", command="echo looked")], held)
    assert not exchange(chat, member, dm, "ring once", "bash: echo looked").rang
    held.release()
    chat.wait_for(
        lambda: (last := chat.shown(dm)[-1]).text.endswith("end.") and not last.is_streaming
    )
    rang = [each.text[:15] for each in chat.shown(dm) if each.rang]
    assert rang == ["The first half."] and texts(chat, dm)[0] == "Let me look."


def test_slack_has_no_silent_message_so_progress_is_not_posted(served):
    slack, (member, dm) = served.slack, served.member(served.slack)
    served.model.on("quietly", call("bash", command="sleep 2"), held := Held("Done quietly."))
    said = slack.say(member, dm, "quietly")
    assert held.reached.wait(60)
    slack.wait_for(lambda: slack.reactions(said) == SEEN)
    assert texts(slack, dm) == []
    held.release()
    slack.sees(dm, "Done quietly.")


@pytest.mark.parametrize("platform", ["slack", "telegram"])
def test_without_streams_an_answer_is_edited_into_one_message(older, platform):
    chat = getattr(older, platform)
    member, dm = older.member(chat)
    held = Held("Here it is.\n\n| fruit | count |\n|---|---|\n| pear | 3 |", after="Here it is.")
    older.model.on(wish := f"a list in {platform}", held)
    start = exchange(chat, member, dm, wish, "Here it is.")
    held.release()
    assert [becomes(chat, start, "pear")] == chat.shown(dm) and start.rang


def test_a_slack_dm_with_no_reactions_gets_a_line_after_a_long_silence(older):
    slack, (member, dm) = older.slack, older.member(older.slack)
    older.model.on("think hard", held := Held("Forty-two."))
    exchange(slack, member, dm, "think hard", "Working…")
    held.release()
    slack.wait_for(lambda: texts(slack, dm) == ["Forty-two."])


@pytest.mark.parametrize("platform", ["slack", "telegram"])
def test_a_busy_turn_says_what_it_is_doing_and_keeps_to_the_rate_limit(older, platform):
    chat = getattr(older, platform)
    member, dm = older.member(chat)
    steps = [call("bash", command=f"echo step {number}") for number in range(20)]
    older.model.on("work hard", *steps, held := Held("All done."))
    exchange(chat, member, dm, "work hard", "bash: echo step 19")
    held.release()
    chat.wait_for(lambda: texts(chat, dm) == ["All done."])


def test_after_a_crash_no_stream_status_or_hourglass_is_left(unstarted):
    slack = unstarted.serve().slack
    (member, _), thread = unstarted.member(slack), slack.thread()
    unstarted.model.on("begin", Held("Alpha beta gamma.", after="Alpha beta"))
    slack.say(member, thread, "begin", mention=True)
    slack.sees(thread, "Alpha beta", streaming=True)
    behind = slack.say(member, thread, "rather this", mention=True)
    slack.wait_for(lambda: slack.reactions(behind) == QUEUED["slack"])
    unstarted.process.kill()
    unstarted.model.on("rather this", "Redone.")
    unstarted.serve()
    slack.wait_for(lambda: texts(slack, thread) == ["Redone."])
    slack.wait_for(lambda: slack.reactions(behind) == SEEN and not slack.shows_work(thread))
