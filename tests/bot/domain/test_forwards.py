from ipaddress import ip_address

import pytest

from selfwright_bot.changes.trials.excuses import named_hosts
from selfwright_bot.domain.forwards import forwards_of, hosts_file
from selfwright_workers.revision import Host, Server


def hosts(*names):
    return [Host(name=name) for name in names]


def places(*names):
    return {(f.address, f.target.port): str(f.target) for f in forwards_of(hosts(*names))}


def test_each_name_keeps_a_loopback_address_of_its_own():
    [(address, _)] = places("db.corp:5432")
    both = places("a.corp:5432", "db.corp:5432", "db.corp:22")
    assert both[address, 5432] == "db.corp:5432" and both[address, 22] == "db.corp:22"
    assert len(both) == 3 and ip_address(address).is_loopback
    assert f"{address} db.corp\n" in hosts_file(forwards_of(hosts("db.corp:22")))


def test_a_name_gives_way_to_an_address():
    [(address, _)] = places("db.corp:1")
    both = places("db.corp:1", f"{address}:1")
    assert len(both) == 2 and both[address, 1] == f"{address}:1"
    assert places("localhost:1", "127.0.0.1:1") == {
        ("127.0.0.1", 1): "127.0.0.1:1",
        ("::1", 1): "localhost:1",
    }


@pytest.mark.parametrize(
    "name", ["db.corp", "[::1]", "localhost:3128", "127.0.0.1:3128", "0.0.0.0:80", "[fe80::1]:80"]
)
def test_some_hosts_have_no_forward(name):
    assert places(name) == {}


@pytest.mark.parametrize(
    ("argument", "error", "named"),
    [
        ("postgresql://me@DB.corp/app", "", ["db.corp:5432"]),
        ("", "Error 111 connecting to 127.0.0.1:6379.", ["localhost:6379"]),
        ("", "Can't reach db.corp.", ["db.corp:5432"]),
        ("postgresql://mydb.corp/app", "db.corp.example", []),
    ],
)
def test_a_server_is_excused_only_by_a_host_that_it_names(argument, error, named):
    server = Server(name="a", command="a", args=(argument,))
    assert named_hosts(server, error, hosts("db.corp:5432", "localhost:6379")) == named
