import shlex

import pytest

from selfwright_workers.jobs import JobFailed
from selfwright_workers.revision import Server
from selfwright_workers.sandboxes.launchers import parse_launch_command


def parse(line):
    command, *args = shlex.split(line)
    return parse_launch_command(Server(name="a", command=command, args=args))


@pytest.mark.parametrize(
    ("line", "packages", "runs"),
    [
        ("npx -y @a/b@latest --port 1", ["@a/b"], [None, "--port", "1"]),
        ("/usr/local/bin/npx --yes a@1.2.3", ["a@1.2.3"], [None]),
        ("npx -y @a/b@^1.2", ["@a/b ^1.2"], [None]),
        ("npx 'a@>=1 <3'", ["a >=1 <3"], [None]),
        ("bunx a@next", ["a next"], [None]),
        ("npx -p a --package=b@2 c x", ["a", "b@2"], ["c", "x"]),
        ("npm exec --yes -- a -x", ["a"], [None, "-x"]),
        ("npm exec a -- -x", ["a"], [None, "-x"]),
        ("pnpm dlx a", ["a"], [None]),
        ("uvx a.b@latest", ["a-b"], [None]),
        ("uvx --with 'mcp<2' a --with b", ["a", "mcp <2"], [None, "--with", "b"]),
        ("uvx --with 'b >= 1, <2,c[d,e]' a@1", ["a==1", "b >=1,<2", "c[d,e]"], [None]),
        ("uvx --python 3.12 --from 'a[x]==1.*' b", ["a[x] ==1.*"], ["b"]),
        ("uv tool run --from a@latest b", ["a"], ["b"]),
        ("uv run --with a --python 3.13 b", ["a"], ["b"]),
        ("pipx run --spec a~=1.2 b c", ["a ~=1.2"], ["b", "c"]),
    ],
)
def test_launchers_are_read_as_readmes_write_them(line, packages, runs):
    parsed = parse(line)
    assert [f"{each.package.spec} {each.range}".strip() for each in parsed.requirements] == packages
    assert [parsed.command, *parsed.args] == runs


@pytest.mark.parametrize(
    "line", ["node a.js", "npm start", "uv run --with a b.py", "uv run --directory /a b"]
)
def test_other_commands_are_left_alone(line):
    assert parse(line) is None


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("npx -c x", "Leave out '-c'"),
        ("uvx --index-url https://a.test b", "Leave out '--index-url'"),
        ("uvx", "Say what to run"),
        ("npx a/b", "clone and build it"),
        ("npx github:a/b", "clone and build it"),
        ("uvx --from git+https://a.test/b c", "clone and build it"),
        ("uvx --with ./a b", "clone and build it"),
        ("uvx --with=-r b", "not the name of a package"),
        ("uvx 'a>=1.whl'", "not the name of a package"),
        ("npx a@b.tgz", "not an exact npm version"),
        ("npx a@npm:b", "not an exact npm version"),
    ],
)
def test_what_cannot_be_pinned_is_refused_with_what_to_do(line, advice):
    with pytest.raises(JobFailed, match=f"can't be pinned.*{advice}"):
        parse(line)
