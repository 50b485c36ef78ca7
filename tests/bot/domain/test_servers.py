import pytest

from selfwright_bot.domain.servers import is_isolated
from selfwright_workers.revision import Server

PLAIN = {"command": "crm"}
WITH_SECRET = {"command": "crm", "env": {"TOKEN": "${CRM_TOKEN}"}}
REMOTE = {"url": "https://crm.example.test/mcp"}


@pytest.mark.parametrize(
    ("fields", "in_shared_mode", "in_team_mode"),
    [
        (PLAIN, False, False),
        (PLAIN | {"tools": {"delete": "ask"}}, False, False),
        (PLAIN | {"isolated": True}, True, True),
        (WITH_SECRET, False, True),
        (WITH_SECRET | {"tools": {"delete": "ask"}}, True, True),
        (WITH_SECRET | {"tools": {"delete": "allow"}}, True, True),
        (REMOTE, False, True),
        (REMOTE | {"login": "shared"}, True, True),
    ],
)
def test_where_a_server_runs(fields, in_shared_mode, in_team_mode):
    server = Server(name="crm", **fields)
    assert is_isolated(server, team_mode=False) is in_shared_mode
    assert is_isolated(server, team_mode=True) is in_team_mode
