import importlib.metadata
import shlex

import pytest

from selfwright_workers.jobs import ImageMissing, JobFailed
from selfwright_workers.revision import Package, Server
from selfwright_workers.sandboxes.servers import SDK_PACKAGE


def test_packages_run_and_only_new_ones_are_installed(driver):
    bare = driver.build()
    with pytest.raises(JobFailed, match=r"Version '0\.1' for 'figlet' was not found"):
        driver.build("apt figlet=0.1", on=bare)
    # In a rebuild, a version that Debian no longer has gives way.
    first = driver.build("apt figlet=0.1", "pip cowsay==6.1", on=bare, approved=True)
    assert "no longer serves figlet 0.1" in first.notes[-1]
    assert (
        "Reading Debian's package lists" in driver.progress
    )  # Not by the lists of the try before.
    assert {"figlet", "cowsay"} <= set(first.commands) and first.added_bytes > 0
    second = driver.build("npm semver@7", on=first)
    assert driver.progress == ["Fetching npm semver@7", "Saving the image"]
    assert second.commands == ("semver",)
    script = "figlet hi >/dev/null; python3 -Ic 'import cowsay'; semver 1.2.3"
    assert driver.run(second, script) == "1.2.3"
    assert driver.build(on=second).image == second.image
    assert driver.build(on=second, packages=first.revision.packages).image == first.image
    assert driver.progress == []


# tests/bot/changes shows this for the local sandbox, through the card.
@pytest.mark.parametrize("sandbox_kind", ["docker"], indirect=True)
def test_install_scripts_wait_for_approval(driver):
    kind_of_file = "head -c4 /opt/packages/npm/node_modules/esbuild/bin/esbuild | tail -c3"
    tried = driver.build("npm esbuild@0.25.0")
    assert tried.skipped == ("npm esbuild@0.25.0 postinstall: node install.js",)
    approved = driver.build(on=tried, approved=True)
    assert (approved.revision, approved.skipped) == (tried.revision, ())
    assert driver.run(approved, kind_of_file) == "ELF"
    assert driver.run(tried, kind_of_file) != "ELF"


def test_rebuild_keeps_the_versions_of_what_came_along(driver):
    pins = (Package.parse("npm", "is-number@6.0.0"), Package.parse("pip", "six==1.15.0"))
    built = driver.build("npm is-odd@3.0.1", "pip python-dateutil==2.8.2", dependencies=pins)
    assert built.revision.dependencies == pins


@pytest.mark.parametrize("spec", ["npm semver@99.0.0", "pip cowsay==99", "pip docopt==0.6.2"])
def test_failure_gives_only_the_lines_that_matter(driver, spec):
    with pytest.raises(JobFailed) as failure:
        driver.build(spec)
    assert spec.split()[1] in failure.value.lines
    assert len(failure.value.lines.splitlines()) < 6


def test_server_is_pinned_in_a_folder_of_its_own(driver, monkeypatch):
    # The real SDK takes long to fetch, and every test that connects a server uses it.
    small = Package.parse("pip", "six==1.16.0")
    monkeypatch.setattr("selfwright_workers.sandboxes.servers.SDK_PACKAGE", small)
    bare = driver.build()
    servers = (
        Server(name="node", command="npx", args=("-y", "semver@latest", "1.2.3")),
        Server(name="python", command="uvx", args=("cowsay@6.1", "--version")),
    )
    built = driver.build(on=bare, servers=servers)
    assert built.image == bare.image
    script = "; ".join(shlex.join(server.launch) for server in built.revision.servers)
    script += "; PYTHONPATH=/opt/mcp/sdk python3 -Sc 'import six'"
    assert driver.run(built, script).split() == ["1.2.3", "6.1"]
    assert driver.run(bare, "test -e /opt/mcp || echo none") == "none"

    one = driver.build(on=built, servers=built.revision.servers[:1])
    driver.prune_a_day_later(one)
    with pytest.raises(ImageMissing):
        driver.start(built, "true")
    assert driver.build(on=built, approved=True).revision == built.revision


def test_containers_get_the_sdk_that_the_runner_is_tested_with():
    assert SDK_PACKAGE.version == importlib.metadata.version("mcp")
