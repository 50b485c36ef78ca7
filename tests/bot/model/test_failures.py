import pytest

from selfwright_bot.model.failures import Server, ThinkingMissing
from selfwright_bot.model.protocol import (
    Busy,
    ContextFull,
    ModelError,
    StaleThinking,
    Transient,
    Unacceptable,
)

SERVER = Server("a-model", "a.example", "sk-1", "KEY", "URL", "API", "its root")


@pytest.mark.parametrize(
    ("status", "said", "kind"),
    [
        (400, "This model's maximum context length is 8192 tokens.", ContextFull),
        (400, "the request exceeds the available context size, try increasing it", ContextFull),
        (500, "Context size has been exceeded.", ContextFull),
        (400, "The input token count exceeds the maximum number of tokens allowed", ContextFull),
        (400, "Your request exceeded model token limit: 262144", ContextFull),
        (400, "This model's maximum prompt length is 131072", ContextFull),
        (400, "The prompt is longer than the maximum model length of 4096", ContextFull),
        (422, "Input is too long for requested model.", ContextFull),
        (429, "Too many tokens, please wait before trying again.", Busy),
        (429, "You exceeded your current quota, please retry in 20s", Busy),
        (400, "API key not valid. Please pass a valid API key.", ModelError),
        (400, "anthropic-workspace-id is required with this key", ModelError),
        (
            400,
            "thinking is enabled but reasoning_content is missing in a tool call",
            ThinkingMissing,
        ),
        (400, "The `content[].thinking` in the thinking mode must be passed back", ThinkingMissing),
        (400, "messages.1.content.0.thinking.signature: Field required", StaleThinking),
        (500, "image input is not supported - hint: provide the mmproj", Unacceptable),
        (422, "Extra inputs are not permitted", Unacceptable),
        (400, "Invalid schema for function 'sequential_thinking': missing items", Unacceptable),
        (500, "Tokens per minute limit exceeded - too many tokens processed.", Busy),
        (500, "Something broke", Transient),
    ],
)
def test_the_kind_is_told_from_any_servers_words(status, said, kind):
    assert type(SERVER.failure(status, "", said)) is kind
