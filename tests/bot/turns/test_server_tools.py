import json

from selfwright_bot.turns.server_tools import BUDGET, all_fit, within_budget


def tools(server, count):
    fields = {"id": {"type": "integer", "description": "d" * 900}, "any": True}
    schema = {"type": "object", "properties": fields, "required": ["id"]}
    return [
        {"name": f"mcp__{server}__{n}", "description": "Does it. " * 9, "input_schema": schema}
        for n in range(count)
    ]


def test_servers_that_fit_are_offered_whole():
    assert within_budget([tools("a", 2), [], tools("b", 3)]) == tools("a", 2) + tools("b", 3)


def test_a_big_server_is_shortened_and_costs_a_small_one_nothing():
    big, small = tools("big", 50), tools("small", 2)
    offered = within_budget([big, small])
    assert offered[:2] == small
    assert [tool["name"] for tool in offered[2:]] == [tool["name"] for tool in big]
    assert offered[2]["description"] == "[short] Does it"
    assert offered[2]["input_schema"]["properties"] == {"id": {"type": "integer"}, "any": {}}
    assert all_fit([small]) and not all_fit([big, small])
    assert len(json.dumps(offered)) < BUDGET * 1.2 < len(json.dumps(big)) / 3


def test_a_shortened_tool_keeps_the_types_behind_branches_and_references():
    fields = {
        "limit": {"anyOf": [{"type": "integer"}, {"type": "null"}]},
        "filter": {"$ref": "#/$defs/Filter"},
        "either": {"oneOf": [{"allOf": [{"$ref": "#/$defs/Filter"}]}, {"enum": ["all"]}]},
        "same": {"$ref": "#/properties/limit/anyOf/0"},
        "open": {"anyOf": [{"type": "string"}, {}]},
        "loop": {"anyOf": [{"$ref": "#/properties/loop"}] * 9},
        "lost": {"$ref": "#/nowhere/at/all"},
    }
    schema = {"type": "object", "properties": fields, "$defs": {"Filter": {"type": "object"}}}
    tool = {"name": "mcp__a__b", "description": "d" * BUDGET, "input_schema": schema}
    assert within_budget([[tool]])[0]["input_schema"]["properties"] == {
        "limit": {"type": ["integer", "null"]},
        "filter": {"type": "object"},
        "either": {"type": ["object", "string"]},
        "same": {"type": "integer"},
        "open": {},
        "loop": {},
        "lost": {},
    }
