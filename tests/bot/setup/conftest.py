import pytest

from tests.support.served import new_served_bot


@pytest.fixture
def unconfigured(tmp_path):
    """A bot whose operator has set nothing but the stand-ins' addresses."""
    with new_served_bot(tmp_path) as served:
        environment = served.installation.environment
        del environment["ANTHROPIC_API_KEY"]
        for chat in served.chats:
            environment |= {name: url for name, url in chat.settings.items() if "URL" in name}
        yield served
