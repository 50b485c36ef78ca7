import pytest

from selfwright_bot.base.errors import Refused
from selfwright_bot.changes.asking.snippets import refuse_old_transport, runnable
from selfwright_workers.revision import Server

NPX = {"command": "npx", "args": ["-y", "a"]}
URL = "https://a.test/mcp"


@pytest.mark.parametrize(
    ("given", "wanted"),
    [
        (NPX, NPX),
        ({"command": "npx -y a"}, NPX),
        ({"command": "cmd", "args": ["/c", "npx", "-y", "a"]}, NPX),
        ({"command": "cmd.exe", "args": ["/C", "npx -y a"]}, NPX),
        ({"command": "C:\\Program Files\\nodejs\\npx.cmd", "args": ["-y", "a"]}, NPX),
        ({"command": "env A='b c' npx -y", "args": ["a"]}, NPX | {"env": {"A": "b c"}}),
        ({"command": "/workspace/my tools/run"}, {"command": "/workspace/my tools/run"}),
        (
            {"command": "/usr/bin/node /workspace/a"},
            {"command": "/usr/bin/node", "args": ["/workspace/a"]},
        ),
        (
            {"command": "a ${workspaceFolder}/b", "env": {"K": "${input:api-key}"}},
            {"command": "a", "args": ["/workspace/b"], "env": {"K": "${API_KEY}"}},
        ),
        ({"command": f"npx -y mcp-remote@latest {URL}"}, {"url": URL}),
        (
            {
                "command": "npx",
                "args": ["mcp-remote", URL, "--header", "Authorization:${AUTH}"],
                "env": {"AUTH": "Bearer ${TOKEN}"},
            },
            {"url": URL, "headers": {"Authorization": "Bearer ${TOKEN}"}},
        ),
        (
            {"command": f"npx mcp-remote {URL} --transport sse-only"},
            {"command": "npx", "args": ["mcp-remote", URL, "--transport", "sse-only"]},
        ),
    ],
)
def test_a_snippet_becomes_what_can_run_here(given, wanted):
    assert runnable(Server(name="a", **given)) == Server(name="a", **wanted)


@pytest.mark.parametrize(
    ("command", "advice"),
    [
        ("docker run -i --rm mcp/git", "npm or PyPI package"),
        ("cmd /c podman run a", "npm or PyPI package"),
        ("cd a && npm start", "Give one program"),
        ("npx 'a", "Give one program"),
        (" ", "Give one program"),
    ],
)
def test_what_cannot_run_is_refused_with_what_to_do(command, advice):
    with pytest.raises(Refused, match=advice):
        runnable(Server(name="a", command=command))


def test_an_sse_address_is_refused_by_its_looks_only_if_it_cannot_be_tried():
    url, login = "https://a.test/v1/sse", {"Authorization": "${TOKEN}"}
    with pytest.raises(Refused, match="usually ends in /mcp"):
        refuse_old_transport(Server(name="a", url=url, headers=login))
    refuse_old_transport(Server(name="a", url=url))
    refuse_old_transport(Server(name="a", url=f"{url}#streamable-http", headers=login))
