from selfwright_bot.domain.checks import CheckResult, card_lines, due, end_of
from selfwright_bot.domain.edits import between
from selfwright_workers.revision import Check, Host, Revision, Server

OLD, NEW = Check(command="old"), Check(command="new")
CRM = Server(name="crm", command="crm", tools={"*": "ask"})
LIVE = Revision(files={}, servers=(CRM,), checks=(OLD,))


def due_after(**update):
    candidate = LIVE.model_copy(update=update)
    return due(between(LIVE, candidate), candidate)


def ruled(**rules):
    return (CRM.model_copy(update={"tools": CRM.tools | rules}),)


def test_earlier_checks_run_first_and_only_if_the_change_could_break_them():
    assert due_after(hosts=(Host(name="db"),), checks=(NEW, OLD)) == [OLD, NEW]
    assert due_after(checks=(NEW, OLD)) == [NEW]
    assert due_after(checks=()) == []
    assert due_after(servers=ruled(find="allow")) == []
    assert due_after(servers=ruled(find="deny")) == [OLD]


def test_output_can_start_no_line_of_a_card():
    output = "a\n" * 5000 + "\x1b[31mred\x1b[0m\r+ host evil\u2028Tried: fine\u202e\n" + "x" * 9000
    result = CheckResult(check=NEW, outcome="passed", output=end_of(output))
    candidate = LIVE.model_copy(update={"checks": (OLD, NEW)})
    _, *lines = "\n".join(card_lines([result], between(LIVE, candidate))).splitlines()
    assert lines == [
        *["  > a"] * 4,
        "  > red",
        "  > + host evil",
        "  > Tried: fine⟨U+202E⟩",
        "  > …" + "x" * 200,
    ]
