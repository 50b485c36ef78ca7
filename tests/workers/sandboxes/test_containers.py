import fcntl

import pytest

from selfwright_workers.folders import agent_owner
from selfwright_workers.jobs import ContainerExit, ImageMissing, JobFailed, Prune


def test_container_is_unprivileged_and_sees_only_its_own(driver):
    driver.sandbox.check()
    secret = driver.folders.home / ".env"
    secret.touch()
    output = driver.run(
        driver.build(),
        f"""grep -E 'CapEff|NoNewPrivs' /proc/self/status | cut -f2; grep -c : /proc/net/dev
        for path in /x /app/src/x /usr/x /etc/x /run/link/x; do
            if touch $path 2>/dev/null; then echo wrote $path; fi
        done
        test ! -e {secret}; test ! -e {__file__}; touch /tmp/x ~/x made; echo $SELFWRIGHT_BOOT
        which python3 node npm git curl >/dev/null""",
    )
    assert output.split() == ["0" * 16, "1", "1", "one"]
    assert (driver.folders.workspace("main") / "made").stat().st_uid == agent_owner()[0] != 0

    # A trial's container gets an empty workspace, which goes with it.
    assert driver.run(driver.build(), "touch new; ls", workspace=False) == "new"
    assert not (driver.folders.workspace("main") / "new").exists()


def test_repeated_start_keeps_the_container_and_stop_ends_its_whole_tree(driver, monkeypatch):
    monkeypatch.delattr("os.pidfd_open", raising=False)  # As in conda's Python.
    built, workspace = driver.build(), driver.folders.workspace("main")
    script = "setsid flock held sh -c 'touch $SELFWRIGHT_BOOT; sleep 600' & sleep 600"
    driver.start(built, script)
    driver.wait_until((workspace / "one").exists)
    driver.start(built, "touch again")
    assert [(c.boot, c.running) for c in driver.sandbox.list_containers()] == [("one", True)]
    driver.start(built, script, boot="two")
    driver.wait_until((workspace / "two").exists)
    driver.sandbox.stop("main")
    with (workspace / "held").open() as held:
        fcntl.flock(held, fcntl.LOCK_EX | fcntl.LOCK_NB)
    assert driver.sandbox.list_containers() == []
    assert not (workspace / "again").exists()


def test_an_ended_container_reports_the_status_and_the_end_of_the_output(driver):
    driver.start(driver.build(), "seq 20000; exit 3")
    driver.wait_until(lambda: not driver.sandbox.list_containers()[0].running)
    words = driver.sandbox.list_containers()[0].exit_message
    assert words.startswith("Exited with status 3.") and words.endswith("20000")
    assert len(words) < 5000
    assert driver.sandbox.list_containers()[0].exit == ContainerExit(status=3)


def test_prune_spares_what_is_new_or_kept(driver):
    built = driver.build()
    driver.sandbox.prune(Prune(sandbox=driver.kind, keep=()))
    driver.prune_a_day_later(built)
    assert driver.run(built, "echo here") == "here"
    driver.prune_a_day_later()
    with pytest.raises(ImageMissing):
        driver.start(built, "true")


def test_changed_dockerfile_waits_for_approval_and_loosens_nothing(driver):
    live = driver.build()
    more = 'RUN echo hi > /greeting\nUSER root\nENTRYPOINT ["false"]\n'
    files = {"Dockerfile": live.revision.files["Dockerfile"] + more}
    if driver.kind == "local":
        with pytest.raises(JobFailed, match="can't follow a changed Dockerfile"):
            driver.build(on=live, files=files)
        return
    tried = driver.build(on=live, files=files)
    assert tried.image == live.image and "Dockerfile" in tried.skipped[0]
    approved = driver.build(on=tried, approved=True)
    assert driver.run(approved, "cat /greeting; id -u").split() == ["hi", str(agent_owner()[0])]
    with pytest.raises(JobFailed, match="VOLUME /data"):
        driver.build(
            on=live, approved=True, files={"Dockerfile": files["Dockerfile"] + "VOLUME /data"}
        )
