"""Work that takes several tasks, several builders, a package or the Dockerfile."""

import re

from tests.standins.model import call
from tests.support.builder_scripts import report, write
from tests.support.main_agent import in_draft, new_main_agent, statuses


def set_row(number, value):
    return in_draft(f"sed -i '{number}s/=.*/= {value}/' src/table.py"), report()


def test_a_500_line_feature_goes_through_as_four_tasks_on_one_request(main_agent):
    for part in range(1, 5):
        lines = f"seq -f 'PART_{part}_%g = 1' 125 >> src/feature.py"
        main_agent.model.on(
            f"> Part {part}.", in_draft(lines), report(f"Built part {part}."), "Done."
        )
        main_agent.model.on(
            f"> Built part {part}.", call("submit_change", agentGroupId="Builder"), "Sent."
        )
    rest = iter([1, 2, 3, 4])

    def go_on(request):
        part = next(rest, None)
        return (
            call("send_to_agent", agentGroupId="Builder", text=f"Part {part}.")
            if part
            else "Finished."
        )

    main_agent.model.on("a large feature", call("create_agent", name="Builder"), go_on, "Asked.")
    main_agent.model.on("(src/feature.py): Approved", go_on, "Asked.")
    done = main_agent.say("a large feature", *["/approve"] * 4)
    assert done.shown.count("Size: 125 new and 0 modified lines") == 4
    assert len(statuses(done.requests)) == 4
    assert "agent> Finished." in done.shown
    assert main_agent.result("bash", command="wc -l < /app/src/feature.py").strip() == "500"


def test_two_builders_on_one_file_merge_or_conflict_clearly(main_agent):
    for builder, row, value in ("Builder", 155, 1), ("Builder 2", 158, 2), ("Builder 3", 155, 3):
        assert main_agent.task(*set_row(row, value), builder=builder).status.startswith("passed")
    main_agent.submit("Builder")
    main_agent.submit("Builder 2")
    main_agent.say("/approve", "/approve")
    refused = main_agent.submit("Builder 3")
    assert "changed the same lines of src/table.py" in refused
    assert "[card]" not in refused
    rows = main_agent.result("bash", command="sed -n '155p;158p' /app/src/table.py")
    assert rows.splitlines() == ["ROW_155 = 1", "ROW_158 = 2"]


def test_a_new_task_says_that_it_drops_a_draft_that_was_never_submitted(main_agent):
    main_agent.task(write("src/unsent.py", "A = 1\n"), report())
    done = main_agent.task(in_draft("ls src"))
    assert any("its last draft was not submitted" in str(each.results) for each in done.requests)
    assert "unsent.py" not in done.results[0]


def test_a_builders_package_goes_into_the_image_that_it_shares_with_its_parent(main_agent):
    moo = 'def run() -> str:\n    """Moo."""\n    import cowsay\n\n    return cowsay.__name__\n'
    main_agent.model.on("(pip cowsay): Approved", report(), "Reported.")
    asked = main_agent.task(
        write("src/tools/moo.py", moo), call("install_packages", pip=["cowsay==6.1"])
    )
    assert "[card] The assistant wants pip cowsay" in asked.shown
    assert not statuses(asked.requests)
    assert "Wait for its status" in main_agent.result("submit_change", agentGroupId="Builder")

    status = main_agent.say("/approve").status
    assert status.startswith("passed every check.\n+ src/tools/moo.py")
    assert "| moo |" in main_agent.result("bash", command="cowsay -t moo")


def test_two_tasks_of_one_conversation_run_in_turn_and_both_drafts_are_kept(main_agent):
    for name in ("first", "second"):
        main_agent.model.on(f"> The {name}.", write(f"src/{name}.py", "A = 1\n"), report(), "Done.")
    sends = [
        call("send_to_agent", agentGroupId="Pair builder", text=f"The {name}.")
        for name in ("first", "second")
    ]
    done = main_agent.calls(call("create_agent", name="Pair builder"), sends)
    assert ["src/second.py" in each for each in statuses(done.requests)] == [False, True]
    refused = main_agent.result("submit_change", agentGroupId="Pair builder")
    number = re.search(r"one of: (\d+) \(", refused)[1]
    asked = main_agent.calls(call("submit_change", agentGroupId="Pair builder", task=int(number)))
    assert "+ src/first.py" in asked.shown and "Why: No reason was given." in asked.shown
    main_agent.say("/reject")


def test_a_dockerfile_change_rebuilds_and_cannot_loosen_the_container(sandbox_kind, tmp_path):
    steps = "RUN echo built > /etc/mark && chmod u+s /usr/bin/id\nUSER root\nENTRYPOINT false\n"
    with new_main_agent(tmp_path, sandbox_kind) as main_agent:
        done = main_agent.open().task(
            call("read_file", path="/draft/Dockerfile"),
            call("write_file", path="/draft/Dockerfile", content=steps, append=True),
            report(),
            files=["Dockerfile"],
        )
        if sandbox_kind == "local":
            assert "Dockerfile. Ask for packages instead, or use Docker" in done.results[2]
            assert "no draft that passed" in main_agent.result(
                "submit_change", agentGroupId="Builder"
            )
            return
        assert "It needs a rebuild" in done.status
        image, card = main_agent.installation.image(), main_agent.submit()
        assert "and a rebuild" in card
        assert "They ran on the old image" in card
        assert "whose steps run as root, is built after approval" in card
        assert "Live." in main_agent.say("/approve").shown
        assert main_agent.installation.image() != image
        look = "cat /etc/mark; id -u; ls /sys/class/net; touch /etc/x 2>&1; true"
        mark, user, seen = main_agent.result("bash", command=look).split("\n", 2)
        assert mark == "built"
        assert user != "0"
        assert "eth0" not in seen
        assert "Read-only file system" in seen


def test_an_undo_keeps_what_another_live_change_was_approved_for(main_agent):
    main_agent.say("/install pip six", "/install pip six mdurl", "/approve", "/approve", "/undo")
    installed = main_agent.say("/status").shown
    assert "pip six" in installed and "pip mdurl" not in installed
    main_agent.say("/undo")
    assert "pip six" not in main_agent.say("/status").shown


def test_a_card_left_open_by_one_task_does_not_hold_up_the_next(main_agent):
    main_agent.task(call("install_packages", pip=["iniconfig"]), report())
    assert main_agent.task("I give up.").status.startswith("ended without a report")
    main_agent.say("/reject")


def test_only_tests_that_are_new_and_run_are_counted_as_new(main_agent):
    fixture = main_agent.task(write("src/tests/feed.xml", "<rss/>\n"), report())
    assert "1 existing and 0 new tests pass" in fixture.status
    unseen = main_agent.task(
        write("src/tests/rss_test.py", "def test_it():\n    1 / 0\n"), report()
    )
    assert "src/tests/rss_test.py would never run" in unseen.results[1]


def test_a_huge_draft_is_refused_before_it_is_diffed(main_agent):
    many = "for n in $(seq 100); do seq -f %40g 2000 > src/big$n.py; done"
    assert "The changed files hold over" in main_agent.task(in_draft(many), report()).results[1]
