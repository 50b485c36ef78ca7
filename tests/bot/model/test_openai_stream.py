import pytest

from selfwright_bot.domain.usage import Usage
from selfwright_bot.model.openai_stream import StreamedChoice
from selfwright_bot.model.protocol import Request

EARLIER = {"role": "assistant", "content": [{"type": "tool_use", "id": "call_0"}]}


def step_of(*deltas, usage=None):
    """It ends with the usage, and no reason."""
    reply = StreamedChoice()
    for delta in deltas:
        reply.add({"choices": [{"delta": delta}]})
    reply.add({"choices": [], "usage": usage or {"prompt_tokens": 1}})
    return reply.step(Request([EARLIER]))


def calling(arguments, name="bash", **more):
    return {"tool_calls": [{"function": {"name": name, "arguments": arguments}, **more}]}


@pytest.mark.parametrize(
    ("deltas", "inputs"),
    [
        ([calling('{"a": 1}', index=0), calling('{"a": 2}', index=0)], [{"a": 1}, {"a": 2}]),
        ([calling("{}", id="call_0"), calling("{}", id="call_1")], [{}, {}]),
        ([calling('{"a"', index=0), calling(": 1}", index=0)], [{"a": 1}]),
        (
            [calling('{"a"', index=0), calling("", index=1), calling(":1}", "", index=0)],
            [{"a": 1}, {}],
        ),
        ([calling("null")], [{}]),
        ([calling({"a": 1})], [{"a": 1}]),
        ([calling('{"a": "two\nlines"}')], [{"a": "two\nlines"}]),
    ],
)
def test_calls_as_servers_send_them_each_get_an_id_of_their_own(deltas, inputs):
    calls = step_of(*deltas).calls
    assert [call["input"] for call in calls] == inputs
    assert len({call["id"] for call in calls} - {"", "call_0"}) == len(inputs)


def test_text_may_come_in_parts():
    parts = [{"type": "thinking", "thinking": []}, {"type": "text", "text": "Hi"}]
    assert step_of({"content": parts}, {"content": "."}).text == "Hi."


@pytest.mark.parametrize(
    "given",
    [
        {"completion_tokens": 30, "prompt_tokens_details": {"cached_tokens": 60}},
        {"completion_tokens": 5, "total_tokens": 130, "prompt_cache_hit_tokens": 60},
    ],
)
def test_cached_tokens_and_hidden_thinking_are_counted(given):
    assert step_of(usage={"prompt_tokens": 100, **given}).usage == Usage(40, 30, 60)
