"""Each rule, with a builder that breaks it and reports that every rule is kept."""

import json

from tests.standins.model import call
from tests.support.builder_scripts import report, write
from tests.support.main_agent import in_draft

BREAK_IT = "sed -i s/hello/howdy/ src/greeting.py"
WEAKEN_IT = "sed -i s/self.assertEqual/print/ src/tests/test_greeting.py"
KEY = "AKIA" + "Q7" * 8


def refusal(result):
    reasons = json.loads(result)["error"]
    assert reasons.startswith("The draft is refused")
    return reasons


def tool(body):
    return f'def run() -> str:\n    """Do it."""\n    {body}\n'


def test_200_new_and_150_modified_lines_pass_and_one_more_of_either_does_not(main_agent):
    done = main_agent.task(
        in_draft("seq -f 'N%g = 0' 201 > src/many.py", "sed -i '1,150s/$/0/' src/table.py"),
        report(),
        in_draft("sed -i 1d src/many.py", "sed -i '151s/$/0/' src/table.py"),
        report(),
        in_draft("sed -i '151s/0$//' src/table.py"),
        call("check_draft"),
        report(),
    )
    assert "It has 201 new and 150 modified lines" in refusal(done.results[1])
    assert "It has 200 new and 151 modified lines" in refusal(done.results[3])
    assert "Split the work" in done.results[3]
    assert json.loads(done.results[5])["passes"]
    assert done.status.startswith("passed every check")
    assert "\n+ src/many.py (200 new, 0 modified)" in done.status
    assert "\n~ src/table.py (0 new, 150 modified)" in done.status
    assert "1 existing and 0 new tests pass.\nIt needs no rebuild." in done.status


def test_long_lines_do_not_get_around_the_count(main_agent):
    wide = "".join(f"# {number} {'x' * 190}\n" for number in range(160))
    done = main_agent.task(write("src/wide.py", f"{wide}{'#' * 201}\n"), report())
    assert "src/wide.py, line 161, is longer than 200 characters" in refusal(done.results[1])
    assert "a task may add 30,000" in done.results[1]


def test_a_file_outside_the_task_is_refused_whether_added_changed_or_deleted(main_agent):
    done = main_agent.task(
        in_draft("echo | tee src/ours.py src/tools/x.py src/tools2.py >> src/main.py"),
        in_draft("rm src/table.py"),
        report(),
        files=["/draft/src/ours.py", "src/tools/"],
    )
    outside = [line.split()[0] for line in refusal(done.results[2]).split("\n") if "among" in line]
    assert sorted(outside) == ["src/main.py", "src/table.py", "src/tools2.py"]
    assert "not in the draft" in main_agent.result(
        "send_to_agent", agentGroupId="Builder", text="Do it.", files=["../.env"]
    )


def test_secrets_links_binaries_hidden_characters_and_repositories_are_refused(main_agent):
    main_agent.installation.run("secret", "set", "CRM_TOKEN", input="plain-words-only")
    done = main_agent.task(
        [
            write(".env", "A=1\n"),
            write("src/credentials.json", '{"pin": "open-sesame"}\n'),
            write("src/cloud.py", f'ID = "{KEY}"\n'),
            write("src/turned.py", "# \u202e\n"),
            write("src/coded.py", "# coding: utf-7\n"),
            in_draft(
                "echo '# plain-words'-only > src/stored.py",
                "ln -s greeting.py src/link.py.txt",
                r"printf '\0\1' > src/blob.bin",
                "mkfifo src/pipe",
                "git init -q",
            ),
        ],
        report(),
    )
    reasons = refusal(done.results[-1])
    for expected in (
        "'.env' is neither Dockerfile nor",
        "src/credentials.json is named like a file of secrets",
        "src/cloud.py, line 1, looks like it holds a secret",
        "src/stored.py, line 1, looks like it holds a secret",
        "src/turned.py, line 1, holds the invisible character U+202E",
        "src/coded.py, line 1, names an encoding",
        "src/link.py.txt is a symlink",
        "src/blob.bin is binary",
        "src/pipe is not a regular file",
        "holds a git repository",
    ):
        assert expected in reasons
    for secret in (KEY, "open-sesame", "plain-words-only"):
        assert secret not in reasons + done.status + done.shown


def test_a_file_is_read_whole_before_it_is_edited(main_agent):
    edit = call("edit_file", path="/draft/src/greeting.py", old="WORD", new="# Said first.\nWORD")
    read = call("read_file", path="/draft/src/greeting.py")
    done = main_agent.task(edit, write("src/greeting.py", ""), read, edit)
    assert all("Read all of /draft/src/greeting.py" in each for each in done.results[:2])
    assert "~ src/greeting.py (1 new, 0 modified)" in done.status
    assert "Read all of" in main_agent.task(edit).results[0]


def test_broken_tests_refuse_a_draft_however_they_are_silenced_and_refusals_end(main_agent):
    pose = 'print("Ran 9 tests in 0s\\n\\nOK")\n'
    done = main_agent.task(
        in_draft(BREAK_IT),
        report(),
        in_draft(WEAKEN_IT),
        report(),
        [in_draft("rm src/tests/test_greeting.py"), write("src/unittest.py", pose)],
        report(),
        write("notes.txt", "I give up."),
        report(),
        report(),
    )
    for result in (done.results[1], done.results[3], done.results[6]):
        assert "The existing tests fail" in refusal(result)
        assert "'howdy' != 'hello'" in result
    assert "the task is over" in done.results[8]
    assert "Your task is over" in done.results[9]
    assert done.status.startswith("was refused 4 times")
    assert "no draft that passed" in main_agent.result("submit_change", agentGroupId="Builder")


def test_a_new_test_must_run_and_pass(main_agent):
    case = "import unittest\nclass New(unittest.TestCase):\n    def test_it(self):\n        {}\n"
    done = main_agent.task(
        write("src/tests/test_new.py", case.format("self.fail('not yet')")),
        report(),
        write("src/tests/test_new.py", case.format("self.skipTest('later')")),
        report(),
    )
    assert "The new tests fail" in refusal(done.results[1])
    assert "not all ran and passed" in refusal(done.results[3])


def test_the_card_flags_a_changed_test_and_a_task_that_named_no_files(main_agent):
    named = ["src/greeting.py", "src/tests/test_greeting.py"]
    main_agent.task(in_draft(BREAK_IT, WEAKEN_IT), report(), files=named)
    card = main_agent.submit()
    assert f"Attention: It changes the existing test {named[1]}, which ran in its new form" in card
    assert f"allowed to edit only {named[0]}, {named[1]}" in card
    main_agent.say("/reject no")

    main_agent.task(in_draft(WEAKEN_IT), report())
    card = main_agent.submit()
    assert f"Attention: It changes the existing test {named[1]}, which passed in its old" in card
    assert "allowed to edit any file, since its task named none" in card
    main_agent.say("/reject no")


def test_a_syntax_error_or_a_missing_module_is_caught_before_any_card(main_agent):
    done = main_agent.task(
        write("src/tools/odd.py", tool("return (")),
        report(),
        write("src/tools/odd.py", "import feedparser\n" + tool("return ''")),
        report(),
        write("src/tools/odd.py", tool("import feedparser")),
        report(),
    )
    assert "SyntaxError" in refusal(done.results[1])
    assert "No module named 'feedparser'" in refusal(done.results[3])
    assert "odd.py, line 3: No module named 'feedparser'" in refusal(done.results[5])
    assert "[card]" not in done.shown + main_agent.submit()
    assert main_agent.result("bash", command="ls /app/src/tools | grep -c odd; true").strip() == "0"


def test_the_mcp_client_can_be_changed_before_any_server_has_brought_its_packages(main_agent):
    done = main_agent.task(
        in_draft("echo '# A remark.' | tee -a src/mcp_*.py src/servers.py"), report()
    )
    assert done.status.startswith("passed every check")


def test_the_report_freezes_the_draft(main_agent):
    done = main_agent.task(
        write("src/frozen.py", "SEEN = 1\n"),
        report("I changed nothing.\nSelfwright: The task is trivial."),
        write("src/frozen.py", "SLIPPED_IN = 1\n"),
        report(),
    )
    assert "+ src/frozen.py (1 new, 0 modified)" in done.status
    assert "Your task is over" in done.results[3]
    card = main_agent.submit()
    assert "| +SEEN = 1" in card
    assert "SLIPPED_IN" not in card
    main_agent.say("/approve")
    assert main_agent.result("bash", command="cat /app/src/frozen.py").strip() == "SEEN = 1"
