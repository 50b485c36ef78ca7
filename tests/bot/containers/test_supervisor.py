from tests.standins.model import Held, call
from tests.standins.telegram import TelegramStandIn
from tests.support.processes import wait_until


def test_an_idle_container_stops_and_a_message_wakes_it(sandboxed, model):
    model.on("leave a note", call("bash", command="echo kept > note; echo lost > /tmp/note"))
    model.on("find the notes", call("bash", command="cat note /tmp/note"))
    chat = sandboxed.chat(SELFWRIGHT_IDLE_MINUTES="0.001")
    chat.say("leave a note")
    wait_until(lambda: not sandboxed.sandbox.list_containers())
    assert "The assistant is asleep" in chat.say("/status")
    output = chat.say("find the notes")
    assert "kept" in output
    assert "No such file" in output


def test_conversations_run_side_by_side_each_in_order_and_stop_ends_one(selfwright, model):
    with TelegramStandIn() as telegram:
        one, other = telegram.user("one"), telegram.user("other")
        selfwright.serve(telegram, SELFWRIGHT_ADMINS=f"{one.id},{other.id}")
        telegram.say(other, telegram.dm(other), "hello")  # The first may be told of a build.
        telegram.sees(telegram.dm(other), "hello")
        model.on("slow", held := Held("Slow answer."))
        telegram.say(one, telegram.dm(one), "slow")
        assert held.reached.wait(60)
        telegram.say(one, telegram.dm(one), "second")
        telegram.say(other, telegram.dm(other), "quick")
        telegram.sees(telegram.dm(other), "quick")
        assert not telegram.shown(telegram.dm(one))
        held.release()
        telegram.sees(telegram.dm(one), "second")
        assert telegram.shown(telegram.dm(one))[0].text == "Slow answer."

        # The pipe has a writer for as long as the command lives.
        model.on("run for ever", call("bash", command="(echo on; sleep 600) > pipe"))
        pipe = selfwright.fifo("pipe")
        telegram.say(other, telegram.dm(other), "run for ever")
        with pipe.open() as command:
            assert command.readline() == "on\n"
            telegram.say(other, telegram.dm(other), "/stop")
            assert command.read() == ""
        telegram.sees(telegram.dm(other), "Stopped.")
        telegram.say(other, telegram.dm(other), "what now")
        telegram.sees(telegram.dm(other), "what now")
        assert "Interrupted" in model.requests[-1].errors[0]
