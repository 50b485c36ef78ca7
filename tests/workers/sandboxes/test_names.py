import pytest

from selfwright_workers.registries import TOOLS
from selfwright_workers.revision import Package, Revision

NO_NAMES = ["", "-y", "./x", "/x", "a/b", "a b", "a;b", "$(a)", "a\nb", "git+ssh://a", "a*", "~i"]
REFUSED = {
    "apt": ["jq-", "jq/sid", "jq.deb", "jq=1-", "jq:arm64", "?essential"],
    "npm": ["a.tgz", "a@npm:b", "a@^1", "a@1.0.0-b.tgz", "@a/..", "@a"],
    "pip": ["a.whl", "a.tar.gz", "a>=1", "a==1.*", "a.zip[b]", "a==1+b.whl"],
}


@pytest.mark.parametrize("manager", REFUSED)
def test_only_registry_names_and_exact_versions_are_accepted(manager):
    for text in NO_NAMES + REFUSED[manager]:
        with pytest.raises(ValueError, match=r"such as|as in"):
            Package.parse(manager, text)
        with pytest.raises(ValueError):
            Package(manager=manager, name=text)


def test_packages_are_read_as_people_type_them():
    assert Package.parse("apt", "g++=4:12.2.0-3").version == "4:12.2.0-3"
    assert Package.parse("npm", "@acme/report@2.4.1").name == "@acme/report"
    assert Package.parse("pip", " Foo_Bar[A]==2.0 ").spec == "foo-bar[a]==2.0"


@pytest.mark.parametrize("path", ["x", "src", "src/../x", "/src/x", "src//x", "src/x/."])
def test_revision_holds_only_its_own_files(path):
    with pytest.raises(ValueError):
        Revision(files={path: ""})


def test_registries_come_from_the_tools_own_configuration(monkeypatch):
    monkeypatch.setenv("PIP_INDEX_URL", "https://user:word@pip.test:8443/simple")
    monkeypatch.setenv("npm_config_registry", "http://npm.test/")
    assert {("pip.test", 8443), ("npm.test", 80)} <= {each for tool in TOOLS for each in tool()}
