import pytest

from tests.support.served import new_office


@pytest.fixture
def newcomer(tmp_path):
    """An office whose operator has set nothing but the stand-ins' addresses."""
    with new_office(tmp_path) as office:
        environment = office.installation.environment
        del environment["ANTHROPIC_API_KEY"]
        for chat in office.chats:
            environment |= {name: url for name, url in chat.settings.items() if "URL" in name}
        yield office
