"""A skill's files and address, as people save and paste them."""

import os

import pytest

from selfwright_bot.base.errors import Refused
from selfwright_bot.changes.skill_reviews import review
from selfwright_bot.containers.workspaces import LocalWorkspace
from selfwright_bot.domain.skills import SkillFile, checked_skill, front_matter
from selfwright_bot.skills.addresses import Address, is_address
from selfwright_bot.skills.folders import from_workspace
from selfwright_bot.skills.needs import unmet_needs
from selfwright_bot.store.store import Store
from selfwright_memory.document import built_in_skills, compose
from selfwright_memory.space_files import SpaceFiles
from selfwright_workers.revision import Package, Revision

MANIFEST = "---\nname: report\ndescription: Café totals\n---\nAdd them up.\n"


def folder(manifest=MANIFEST, **more):
    given = {"SKILL.md": manifest} | {path.replace("_", "."): each for path, each in more.items()}
    return {
        path: SkillFile(each.encode() if isinstance(each, str) else each)
        for path, each in given.items()
    }


@pytest.mark.parametrize(
    "saved",
    [
        MANIFEST.encode("utf-8-sig"),
        MANIFEST.encode("utf-16"),
        MANIFEST.encode("cp1252"),
        MANIFEST.replace("\n", "\r\n"),
        MANIFEST.replace("\n", "\r"),
        MANIFEST.replace(" ", "\u00a0"),
        "\n" + MANIFEST.replace("\n", "  \n"),
        MANIFEST.replace("name: report\n", ""),
        MANIFEST.replace("report", "Report"),
        MANIFEST.replace("Café totals", '"Café totals"'),
        MANIFEST.replace("Café totals", "|\n  Café\n  totals"),
        MANIFEST.replace("Café totals", "Café\n  totals\nmetadata:\n  version: 1"),
    ],
)
def test_a_manifest_is_read_however_it_was_saved(saved):
    skill = checked_skill(folder(saved), "report")
    assert (skill.name, skill.description) == ("report", "Café totals")


@pytest.mark.parametrize(
    "prose", ["Use when: asked", "Post to #general", '"Totals" for all', "[beta] sums", "yes"]
)
def test_an_unquoted_description_is_taken_whole(prose):
    assert checked_skill(folder(MANIFEST.replace("Café totals", prose))).description == prose


def test_a_long_description_is_cut():
    skill = checked_skill(folder(MANIFEST.replace("totals", "word " * 900)))
    assert (len(skill.description), skill.description[-1]) == (1024, "…")


@pytest.mark.parametrize(
    ("files", "why"),
    [
        (folder("Just text"), "no front matter"),
        (folder("---\nname: x\n---\n"), "no description"),
        (folder("---\n- a\n---\n"), "not YAML"),
        (folder(MANIFEST.replace("report", "write-a-check")), "built-in"),
        (folder(MANIFEST.replace("Café totals", '"a\\u202eb"')), "hidden"),
        (folder(a_py="1\n2\u202e\n"), r"a.py, line 2.*U\+202E"),
        (folder(a_md="pay\u200bment"), r"U\+200B"),
        (folder(a_md="pay\u200dment"), r"U\+200D"),
        (folder(a_md="\U0001f3f4\U000e0068\U000e0069\U000e007f"), r"U\+E0068"),
        (folder(a_md="☺\ufe0f\ufe0f"), r"U\+FE0F"),
        (folder(run=b"#!/bin/sh\n\0\necho unread"), "run, line 2"),
        (folder(a_txt="x" * 2_000_001), "too much for an admin"),
        (folder() | {"../x": SkillFile(b"")}, "can't be the name"),
        (folder() | {"a\nb": SkillFile(b"")}, "can't be the name"),
        (folder() | {"SKILL.md/x": SkillFile(b"")}, "can't be the name"),
    ],
)
def test_what_an_admin_could_not_review_is_refused(files, why):
    with pytest.raises(Refused, match=why):
        checked_skill(files)


def test_emoji_and_scripts_with_joiners_pass():
    emoji = "👩\u200d💻 ⚠\ufe0f 1\ufe0f\u20e3 🏳\ufe0f\u200d🌈 👩🏽\u200d⚕\ufe0f"
    wales = "\U0001f3f4\U000e0067\U000e0062\U000e0077\U000e006c\U000e0073\U000e007f"
    words = "\u0645\u06cc\u200c\u0631\u0648\u0645 क्\u200dष"
    assert checked_skill(folder(a_md=f"{emoji} {wales} {words}")).name == "report"


def test_built_in_skills_are_in_the_format_and_in_the_prompt():
    for name, text in built_in_skills().items():
        fields = front_matter(text)
        assert fields["name"] == name
        assert f"- {name}: {fields['description']}\n" in str(compose({}, []))


def test_an_update_shows_only_what_changed():
    old = folder(same_md="kept", gone_md="x", run_sh="echo 1\n")
    new = folder(same_md="kept", run_sh="echo 2\n", a_png=b"\0")
    listing, changes = review(new, old).split("\n\n")
    assert listing.startswith("+ a.png (binary, not shown, 1 bytes, SHA-256 6e340b9cffb37a98")
    assert listing.endswith("\n- gone.md (deleted)\n~ run.sh (7 bytes)")
    assert changes == "File run.sh, changes:\n| @@ -1 +1 @@\n| -echo 1\n| +echo 2"


def test_declared_packages_that_are_missing_are_named():
    files = folder(
        requirements_txt="# all\r\nPyYAML>=6\r\nrich\r\n-r more.txt\r\ngit+https://example.com/x",
        package_json='{"dependencies": {"docx": "^9"}}',
    )
    assert ": npm docx, pip pyyaml." in unmet_needs("x", files, [Package.parse("pip", "rich")])
    assert unmet_needs("x", folder(package_json="[1]"), []) == ""


@pytest.mark.parametrize(
    ("rest", "found"),
    [
        ("", ("head", "")),
        ("/#v1", ("peeled", "")),
        ("#" + "a" * 40, ("a" * 40, "")),
        ("/tree/new/look/skills/pdf?tab=readme#top", ("branch", "skills/pdf")),
        ("/-/blob/v1/my%20pdf/SKILL.md", ("peeled", "my pdf/SKILL.md")),
    ],
)
def test_an_address_names_a_commit_and_a_path(rest, found):
    refs = {"HEAD": "head", "refs/heads/new/look": "branch"}
    refs |= {"refs/tags/v1": "tag", "refs/tags/v1^{}": "peeled"}
    address = Address.parse(f"https://example.com/team/skills{rest}")
    assert (address.repository, address.resolve(refs)) == ("https://example.com/team/skills", found)


@pytest.mark.parametrize(
    "source",
    [
        "ext::sh",
        "file:///x",
        "git@example.com:a/b",
        "http://example.com",
        "https://a:b@example.com",
    ],
)
def test_only_plain_https_is_an_address(source):
    assert is_address(source)
    with pytest.raises(Refused):
        Address.parse(source)


@pytest.mark.parametrize("make", [os.mkfifo, lambda path: path.symlink_to("SKILL.md")])
async def test_a_workspace_gives_only_plain_files(tmp_path, make):
    (tmp_path / "workspace/one").mkdir(parents=True)
    (tmp_path / "workspace/one/SKILL.md").write_text(MANIFEST)
    (tmp_path / "workspace/link").symlink_to("one")
    workspace = LocalWorkspace(SpaceFiles(tmp_path, (os.getuid(), os.getgid())))
    assert await from_workspace(workspace, "one") == ("one", folder())
    with pytest.raises(Refused, match="link"):
        await from_workspace(workspace, "link")
    make(tmp_path / "workspace/one/odd")
    with pytest.raises(Refused, match="'one/odd' is a link"):
        await from_workspace(workspace, "one")


async def test_files_are_pruned_once_nothing_refers_to_them(tmp_path):
    store = Store(tmp_path)
    held, unused, recent = skills = [checked_skill(folder(a_md=text)) for text in "abc"]
    for skill, text in zip(skills, "abc", strict=True):
        await store.skills.put(skill, folder(a_md=text))
    store.agents.add_revision(Revision(files={}, skills=(held,)), None)
    store._db.run("UPDATE skills SET asked_at = 0 WHERE digest != ?", recent.digest)
    await store.pruning.prune()
    assert await store.skills.files(held) == folder(a_md="a")
    assert await store.skills.files(recent) == folder(a_md="c")
    assert not store._db.value("SELECT 1 FROM skill_files WHERE digest = ?", unused.digest)
    store.close()
