"""What only Slack sends, through the real command."""

import re

import pytest

from tests.standins.model import Held
from tests.standins.slack import bare
from tests.support.served import exchange


@pytest.fixture
def slack(served):
    yield served.slack
    served.slack.mention_first = served.slack.bare_mentions = False


@pytest.fixture(scope="module")
def member(shared_served):
    return shared_served.member(shared_served.slack)[0]


def asked_once(served, member, room, text):
    """The one request with this text, once a later message there has been answered."""
    served.model.wait_for(lambda: served.asked(text))
    exchange(served.slack, member, room, "anything else?", "anything else?")
    [request] = served.asked(text)
    return request


def test_pasted_cells_reach_the_model_as_a_table(served, slack, member):
    rows = [[{"type": "raw_text", "text": cell} for cell in ("Porto", "12")]]
    table = {"blocks": [{"type": "table", "rows": rows}]}
    text = "<@U0BOT> add these up"
    said = slack.post(slack.channel(), user=bare(member), text=text, attachments=[table])
    assert "| Porto | 12 |" in asked_once(served, member, said.answers_in, "add these up").text


def test_a_colleagues_file_earlier_in_the_thread_is_in_uploads(served, slack, member):
    files = [("march.csv", b"1,2")]
    room = slack.say(slack.user("colleague"), slack.channel(), "", files=files).answers_in
    slack.say(member, room, "sum this up", mention=True)
    text = asked_once(served, member, room, "sum this up").text
    assert re.search(r"uploads/\S*march\.csv", text)


@pytest.mark.parametrize("mention_first", [True, False])
def test_a_mention_without_the_file_and_its_twin_are_one_turn(served, slack, member, mention_first):
    slack.mention_first, slack.bare_mentions = mention_first, True
    text = f"twins {mention_first}"
    said = slack.say(member, slack.channel(), text, mention=True, files=[("twin.txt", b"a")])
    assert re.search(r"uploads/\S*twin", asked_once(served, member, said.answers_in, text).text)


def test_a_long_paste_in_a_channel_is_one_turn(served, slack, member):
    served.model.on("log begins", Held("Read some."))  # If a part is late, it is asked again.
    served.model.on("log ends", "Read it.")
    said = slack.paste(member, slack.channel(), f"log begins {'x' * 9000} log ends", mention=True)
    slack.sees(said.answers_in, "Read it.")
    assert "log begins" in asked_once(served, member, said.answers_in, "log ends").text
    assert len(slack.shown(said.answers_in)) == 2


def test_a_gained_mention_and_a_correction_are_each_heard_once(served, slack, member):
    slack.bare_mentions = True
    said = slack.say(member, slack.channel(), "book Tuesday", files=[("plan.txt", b"a")])
    for text in ("book Tuesday", "book Thursday"):
        slack.edit(said, text, mention=True)
        slack.preview_link(said)
        assert asked_once(served, member, said.answers_in, text).text.count(text) == 1


def test_an_answer_whose_message_was_deleted_is_sent_anew(served, slack, member):
    served.model.on("a saga", held := Held("It began. It ended.", after="It began."))
    room = slack.say(member, slack.channel(), "a saga", mention=True).answers_in
    slack.remove(slack.sees(room, "It began.", streaming=True))
    held.release()
    slack.sees(room, "It began. It ended.")


def test_a_forward_is_read_though_its_file_is_gone_and_the_sender_is_told(served, slack, member):
    forward = {"is_share": True, "text": "!undo the invoice", "files": [{"mode": "tombstone"}]}
    slack.post(room := slack.dm(member), user=bare(member), attachments=[forward])
    slack.sees(room, "a file that was deleted")
    assert "> someone: !undo" in asked_once(served, member, room, "the invoice").text


def test_a_start_after_a_power_cut_warns_and_answers(unstarted):
    unstarted.slack.sockets.lingering = 99
    unstarted.serve().process.prints("Another process is connected to the Slack app")
    for chat in unstarted.chats:
        exchange(chat, *unstarted.member(chat), "back?", "back?")
