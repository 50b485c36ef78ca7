import fcntl

import pytest

from selfwright_workers.folders import agent_owner
from selfwright_workers.jobs import ImageMissing, JobFailed, Sweep


def test_container_is_unprivileged_and_sees_only_its_own(rig):
    rig.sandbox.check()
    secret = rig.folders.home / ".env"
    secret.touch()
    output = rig.run(
        rig.build(),
        f"""grep -E 'CapEff|NoNewPrivs' /proc/self/status | cut -f2; grep -c : /proc/net/dev
        for path in /x /app/src/x /usr/x /etc/x /run/link/x; do
            if touch $path 2>/dev/null; then echo wrote $path; fi
        done
        test ! -e {secret}; test ! -e {__file__}; touch /tmp/x ~/x made; echo $SELFWRIGHT_BOOT
        which python3 node npm git curl >/dev/null""",
    )
    assert output.split() == ["0" * 16, "1", "1", "one"]
    assert (rig.folders.workspace("main") / "made").stat().st_uid == agent_owner()[0] != 0

    # A trial's container gets an empty workspace, which goes with it.
    assert rig.run(rig.build(), "touch new; ls", workspace=False) == "new"
    assert not (rig.folders.workspace("main") / "new").exists()


def test_repeated_start_keeps_the_container_and_stop_ends_its_whole_tree(rig, monkeypatch):
    monkeypatch.delattr("os.pidfd_open", raising=False)  # As in conda's Python.
    built, workspace = rig.build(), rig.folders.workspace("main")
    script = "setsid flock held sh -c 'touch $SELFWRIGHT_BOOT; sleep 600' & sleep 600"
    rig.start(built, script)
    rig.wait_until((workspace / "one").exists)
    rig.start(built, "touch again")
    assert [(c.boot, c.running) for c in rig.sandbox.survey()] == [("one", True)]
    rig.start(built, script, boot="two")
    rig.wait_until((workspace / "two").exists)
    rig.sandbox.stop("main")
    with (workspace / "held").open() as held:
        fcntl.flock(held, fcntl.LOCK_EX | fcntl.LOCK_NB)
    assert rig.sandbox.survey() == []
    assert not (workspace / "again").exists()


def test_last_words_are_the_status_and_the_end_of_the_output(rig):
    rig.start(rig.build(), "seq 20000; exit 3")
    rig.wait_until(lambda: not rig.sandbox.survey()[0].running)
    words = rig.sandbox.survey()[0].last_words
    assert words.startswith("Exited with status 3.") and words.endswith("20000")
    assert len(words) < 5000


def test_sweep_spares_what_is_new_or_kept(rig):
    built = rig.build()
    rig.sandbox.sweep(Sweep(sandbox=rig.kind, keep=()))
    rig.sweep_a_day_later(built)
    assert rig.run(built, "echo here") == "here"
    rig.sweep_a_day_later()
    with pytest.raises(ImageMissing):
        rig.start(built, "true")


def test_changed_dockerfile_waits_for_approval_and_loosens_nothing(rig):
    live = rig.build()
    more = 'RUN echo hi > /greeting\nUSER root\nENTRYPOINT ["false"]\n'
    files = {"Dockerfile": live.revision.files["Dockerfile"] + more}
    if rig.kind == "local":
        with pytest.raises(JobFailed, match="can't follow a changed Dockerfile"):
            rig.build(on=live, files=files)
        return
    tried = rig.build(on=live, files=files)
    assert tried.image == live.image and "Dockerfile" in tried.skipped[0]
    approved = rig.build(on=tried, approved=True)
    assert rig.run(approved, "cat /greeting; id -u").split() == ["hi", str(agent_owner()[0])]
    with pytest.raises(JobFailed, match="VOLUME /data"):
        rig.build(
            on=live, approved=True, files={"Dockerfile": files["Dockerfile"] + "VOLUME /data"}
        )
