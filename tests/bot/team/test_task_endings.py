"""However a task ends, the parent gets exactly one status. See also test_threads.py."""

from tests.standins.model import Held, Stopped, call
from tests.support.builder_scripts import report, write
from tests.support.main_agent import in_draft, new_main_agent, statuses

HALF = write("src/half.py", "HALF = 1\n")


def test_a_builder_that_only_speaks_yields_its_words_and_the_diff_so_far(main_agent):
    done = main_agent.task(HALF, "Which half did you mean?")
    assert done.status.startswith("ended without a report.")
    assert "| +HALF = 1" in done.status
    assert "> Which half did you mean?" in done.requests[-1].text
    assert "no draft that passed" in main_agent.result("submit_change", agentGroupId="Builder")


def test_the_status_says_what_cut_the_builder_short(main_agent):
    assert "The model declined to answer" in main_agent.task(Stopped("refusal")).status


def test_a_builder_that_keeps_crashing_yields_one_status_and_takes_the_next_task(main_agent):
    done = main_agent.task(
        HALF, *[in_draft("kill -9 $PPID")] * 6, report(), builder="Frail builder"
    )
    assert done.status.startswith("ended")
    assert "crashed 5 times" in done.status
    assert "| +HALF = 1" in done.status
    assert main_agent.task(HALF, report(), builder="Frail builder").status.startswith("passed")


def test_a_package_that_is_approved_after_the_report_does_not_wake_the_builder(main_agent):
    done = main_agent.task(
        call("install_packages", pip=["six"]), report("I need nothing after all.")
    )
    assert done.status.startswith("reported, with no change")
    assert main_agent.say("/reject not needed").requests == []


def test_a_task_outlives_a_killed_bot_but_not_its_time(tmp_path):
    with new_main_agent(tmp_path) as main_agent:
        held = Held(report())
        main_agent.open().chat.type(main_agent.brief(HALF, held))
        assert held.reached.wait(120)
        main_agent.chat.kill()
        held.release()
        main_agent.open().chat.stop()
        [status] = statuses(main_agent.model.requests)
        assert status.startswith("passed every check.\n+ src/half.py")

        main_agent.open(SELFWRIGHT_TASK_MINUTES="0.01")  # Not before: it binds old tasks too.
        assert main_agent.task(Held(report())).status.startswith("ran out of time")
        assert "last task: ended" in main_agent.say("/agents").shown
