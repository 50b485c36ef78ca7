import base64
import json

import pytest

from selfwright_bot.turns.turn import MOST_STEPS
from tests.standins.model import Held, Stopped, call


def test_calls_run_in_order_and_show_as_activity(shared_chat):
    model, _, chat = shared_chat
    both = [call("write_file", path="a.txt", content="one"), call("bash", command="cat a.txt")]
    model.on("write and read", ["First this.", *both])
    output = chat.say("write and read")
    assert model.requests[-1].results[1].strip() == "one"
    expected = ["agent> First this.", "⚙ write_file: a.txt", "⚙ bash: cat a.txt", "agent> Result:"]
    assert sorted(expected, key=output.index) == expected


def test_the_prompt_is_the_same_from_turn_to_turn_and_thinking_is_kept(shared_chat):
    model, _, chat = shared_chat
    chat.say("one", "two")
    first, second = (request.body for request in model.requests)
    assert (first["system"], first["tools"]) == (second["system"], second["tools"])
    assert second["messages"][1]["content"][0]["type"] == "thinking"
    assert len(json.dumps([first["system"], first["tools"]])) <= 14_000


def test_an_unknown_argument_or_tool_is_an_error_result(shared_chat):
    model, _, chat = shared_chat
    wrong = [call("install_packages", brew=["jq"]), call("bash", cmd="ls"), call("teleport")]
    model.on("be wrong", wrong)
    chat.say("be wrong")
    host, runner, unknown = model.requests[-1].errors
    assert "There is no argument brew" in host
    assert "cmd" in runner
    assert "teleport" in unknown


def test_a_call_that_was_cut_off_is_not_run_and_the_turn_goes_on(shared_chat):
    model, installation, chat = shared_chat
    cut = call("write_file", path="cut.txt", content="half of it")
    model.on("write a lot", Stopped("max_tokens", "Writing.", cut))
    model.on("ran out of output", "In pieces, then.")
    assert "agent> In pieces, then." in chat.say("write a lot")
    assert not (installation.workspace / "cut.txt").exists()


@pytest.mark.parametrize(
    ("reply", "shown"),
    [
        (Stopped("refusal", "Half a"), "* The model declined to answer."),
        (Stopped("end_turn"), "* The model finished without a word."),
        (Stopped("stop_sequence", "Stopped early."), "agent> Stopped early."),
        (Stopped("model_context_window_exceeded", "So far."), "too long for the model"),
    ],
)
def test_every_stop_reason_ends_in_words_and_the_conversation_goes_on(shared_chat, reply, shown):
    model, _, chat = shared_chat
    model.on("stop oddly", reply)
    model.on("and then", "Still here.")
    output = chat.say("stop oddly", "and then")
    assert shown in output
    assert "Half a" not in output
    assert "agent> Still here." in output


def test_a_paused_turn_is_resumed_with_nothing_added(shared_chat):
    model, _, chat = shared_chat
    model.on("take a pause", Stopped("pause_turn", "One moment."), "Finished.")
    assert "agent> Finished." in chat.say("take a pause")
    assert model.requests[-1].body["messages"][-1]["role"] == "assistant"


def test_a_failure_in_mid_stream_is_retried_and_the_answer_comes_once(shared_chat):
    model, _, chat = shared_chat
    model.on("flaky", "The whole answer.")
    model.fail("overloaded mid-stream")
    assert chat.say("flaky") == "you> flaky\nagent> The whole answer.\n"


def test_a_model_error_is_one_sentence_and_the_message_is_not_lost(shared_chat):
    model, _, chat = shared_chat
    model.fail("spend cap")
    _, error = chat.say("first try").splitlines()
    assert "spend cap" in error
    chat.say("second try")
    assert "first try" in model.requests[-1].text


def test_an_image_that_the_model_refuses_does_not_spoil_the_conversation(shared_chat):
    model, _, chat = shared_chat
    dot = "R0lGODlhAQABAIAAAAAAAP///yH5BAEAAAAALAAAAAABAAEAAAIBRAA7"
    (shared_chat[1].workspace / "dot.gif").write_bytes(base64.b64decode(dot))
    model.on("see the dot", call("read_file", path="dot.gif"), "A dot.")
    chat.say("see the dot")
    assert dot in json.dumps(model.requests[-1].body)
    model.fail(400)
    assert "agent> You said:" in chat.say("go on")
    assert dot not in json.dumps(model.requests[-1].body)


def test_a_turn_has_a_step_limit(shared_chat):
    model, _, chat = shared_chat
    model.on("never end", *[call("list_environment")] * (MOST_STEPS + 5))
    assert f"I stopped after {MOST_STEPS} steps" in chat.say("never end")
    assert len(model.requests) == MOST_STEPS


def test_send_file_takes_nothing_from_outside_the_workspace(shared_chat):
    model, installation, chat = shared_chat
    make = f"ln -s {installation.home}/selfwright.db link; ln -s /etc etc; mkfifo pipe"
    paths = ["link", "etc/passwd", "pipe", "../../../selfwright.db", "/etc/passwd", "nothing"]
    model.on("send odd", call("bash", command=make), [call("send_file", path=p) for p in paths])
    assert "[file]" not in chat.say("send odd")
    assert len(model.requests[-1].errors) == len(paths)


def test_new_forgets_the_conversation(shared_chat):
    model, _, chat = shared_chat
    assert "Write /new alone" in chat.say("the old matter", "/new york weather?", "and?")
    assert "old matter" in model.requests[-1].history
    chat.say("/new", "the new matter")
    assert "old matter" not in model.requests[-1].history


def test_after_a_crash_the_turn_goes_on_and_its_open_call_is_not_run_again(selfwright, model):
    runs = selfwright.workspace / "runs"
    model.on("count", call("bash", command="echo run >> runs; echo > started; sleep 600"))
    chat = selfwright.chat()
    chat.say("wake up")
    started = selfwright.fifo("started")
    chat.type("count")
    started.read_text()
    (before,) = selfwright.sandbox.list_containers()
    chat.kill()

    chat = selfwright.chat()
    assert "agent> Result: Interrupted, outcome unknown." in chat.output
    assert runs.read_text() == "run\n"
    assert selfwright.sandbox.list_containers() == [before]  # It was adopted.


def test_a_reply_that_a_crash_cut_short_is_asked_for_again(selfwright, model):
    model.on("think long", held := Held("The answer.", after="The"))
    chat = selfwright.chat()
    chat.type("think long")
    assert held.reached.wait(60)
    chat.kill()
    held.release()
    assert selfwright.chat().output.count("agent> The answer.") == 1
