import json

import pytest

from selfwright_bot.turns.turn import MOST_INTERRUPTIONS
from tests.standins.model import Held, Stopped, call

CONTEXT_TOKENS = 16_000
MORE = " They asked for one part after another, and each was read. Nothing is open." * 3


@pytest.fixture
def small(selfwright, model):
    model.context_limit = CONTEXT_TOKENS * 3
    return selfwright.chat(SELFWRIGHT_CONTEXT_TOKENS=str(CONTEXT_TOKENS))


def test_a_conversation_is_compacted_before_it_fills_and_the_agent_saves_first(
    selfwright, model, small
):
    model.on("chapter", call("bash", command="seq 1000"), "Read.")
    save = call("write_file", path="memory/story.md", content="The otter did it.")
    model.hides_long_text = True
    saving = [f"Hidden.{MORE}", save, call("bash", command="touch ran")]
    model.on("about to be shortened", saving, "Saved.")
    model.on("Now write a summary", f"An otter story.{MORE}")
    output = small.say(*(f"chapter {number}." for number in range(12)))

    assert output.count("agent> Read.") == 12
    assert "An otter story" not in output
    assert (selfwright.workspace / "memory/story.md").read_text() == "The otter did it."
    assert not (selfwright.workspace / "ran").exists()
    history = model.requests[-1].history
    assert "Your summary of it:\nAn otter story." in history
    assert "chapter 0." not in history
    assert "chapter 11." in history


def test_one_long_turn_is_compacted_between_its_steps(model, small):
    steps = iter(range(15))

    def work(request):
        if "about to be shortened" in request.text:
            return "Saved."
        if "Now write a summary" in request.text:
            return f"Counting, as asked.{MORE}"
        return "Counted." if next(steps, None) is None else call("bash", command="seq 1000")

    model.on("", *[work] * 20)
    assert "agent> Counted." in small.say("count a lot")
    assert "Counting, as asked." in model.requests[-1].history


def test_a_model_with_less_context_than_we_were_told_still_answers(selfwright, model):
    model.context_limit = 30_000
    model.on("chapter", call("bash", command="seq 1000"), "Read.")
    model.on("run out", lambda request: "Fits." if "chapter 7" not in request.history else full)
    full = Stopped("model_context_window_exceeded", "So f")
    chat = selfwright.chat()
    assert chat.say(*(f"chapter {number}" for number in range(8))).count("agent> Read.") == 8
    assert "agent> Fits." in chat.say("run out")
    assert "Start over with /new" in chat.say("x" * 40_000).replace("start", "Start")
    assert "agent> You said" in chat.say("/new", "hi")
    assert model.refusals
    assert all("too long" in refusal for refusal in model.refusals)
    model.refusals.clear()


def test_endless_or_binary_output_is_capped_with_the_rest_in_a_file(shared_chat):
    model, _, chat = shared_chat
    endless = call("bash", command="yes", timeout=2)  # A busy machine may not get to run it.
    floods = [call("bash", command=f"{each} | head -c 6M") for each in ("yes", "cat /dev/urandom")]
    model.on("flood", [endless, *floods], "Flooded.")
    assert "agent> Flooded." in chat.say("flood")
    results = model.requests[-1].results
    assert all(len(result) < 40_000 for result in results) and "Timed out" in results[0]
    assert ["/tmp/" in result for result in results[1:]] == [True, True]
    assert len(json.dumps(model.requests[-1].body)) < 400_000


def test_a_message_that_crashes_the_container_each_time_is_set_aside(selfwright, model):
    model.on("poison", *[call("bash", command="kill -9 $PPID; sleep 60")] * 20)
    model.on("fresh", "Still here.")
    output = selfwright.run("chat", input="poison\nfresh\n")
    assert output.count("⚙ bash") <= MOST_INTERRUPTIONS
    assert f"crashed {MOST_INTERRUPTIONS} times on a message here, so it is set aside" in output
    assert "(terminal:you), which is set aside" in output
    assert "agent> Still here." in output


def test_a_message_on_which_the_bot_dies_each_time_is_set_aside(selfwright, model):
    for attempt in range(MOST_INTERRUPTIONS):
        model.on("poison", held := Held("Never."))
        chat = selfwright.start("chat")
        if not attempt:
            chat.type("poison")
        assert held.reached.wait(60)
        chat.kill()
    assert "so it is set aside" in selfwright.run("chat")
    assert len(model.requests) == MOST_INTERRUPTIONS
