import pytest

from selfwright_bot.base.errors import Refused
from selfwright_bot.changes.rules import with_rules
from selfwright_bot.domain.descriptions import describe
from selfwright_bot.domain.edits import Edit, new_servers
from selfwright_bot.domain.rules import ListedTool, given_rule, tidied
from selfwright_bot.gate.cards import spelled_out
from selfwright_workers.revision import Package, Server

DEFINITION = {"name": "mcp__crm__find", "description": "Finds.", "input_schema": {"type": "object"}}


def test_rules_are_read_as_models_write_them():
    written = {"mcp__my_crm__a__b": "Ask", " * ": "deny"}
    assert tidied(written) == {"*": "deny", "a__b": "ask"}
    for bad in ({"a": "never"}, {"delete_*": "deny"}, {"a": "ask", "mcp__crm__a": "allow"}):
        with pytest.raises(Refused):
            tidied(bad)


def test_a_tool_of_a_released_runner_has_no_hints_and_still_gets_its_rule():
    tool = ListedTool.of("crm", DEFINITION | {"name": "mcp__crm__delete_record_00000000"})
    assert not tool.read_only
    assert given_rule({"delete.record": "deny", "*": "allow"}, "crm", tool) == "allow"
    tool = ListedTool.of("crm", DEFINITION | {"name": "mcp__crm__delete_record_de4d4c49"})
    assert given_rule({"delete.record": "deny", "*": "allow"}, "crm", tool) == "deny"


@pytest.mark.parametrize(
    "other",
    [
        {"description": "Deletes."},
        {"input_schema": {"type": "object", "required": ["all"]}},
        {"hints": {"readOnlyHint": True}},
    ],
)
def test_any_change_of_a_definition_makes_it_another_tool(other):
    assert (
        ListedTool.of("crm", DEFINITION | other).digest != ListedTool.of("crm", DEFINITION).digest
    )


def test_other_rules_keep_the_pins_and_a_replacement_keeps_the_rules():
    asked = Server(name="crm", command="npx", args=("crm",))
    pinned = {"package": Package.parse("npm", "crm@1.0.0"), "launch": ("node", "crm.js")}
    held = asked.model_copy(update=pinned | {"tools": {"wipe": "deny"}})

    edit = Edit(key=held.key, before=held, after=with_rules(asked, {"wipe": "ask"}, held))
    assert describe(edit) == ["~ rules of MCP server crm", "  wipe: from deny to ask"]
    assert new_servers([edit]) == []
    assert with_rules(asked, {}, held) == asked.model_copy(update={"tools": {"wipe": "deny"}})


def test_no_value_passes_for_another_argument():
    arguments = {"id": "7", "count": 7, "note": 'a\nid: "8"', "x\nid": ["\n"]}
    assert spelled_out(arguments).split("\n") == [
        *('id: "7"', "count: 7", "note:", "| a", '| id: "8"', '"x\\nid": ["\\n"]')
    ]
