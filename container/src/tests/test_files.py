import base64
import os
import re
import struct

from tests.harness import SOURCE, RunnerTest, png


def jpeg(width):
    frame = struct.pack(">HBHHB", 11, 8, 1, width, 1) + b"\1\x11\0"
    return b"\xff\xd8\xff\xe0\0\4ab\xff\xc0" + frame + b"\xff\xd9"


def gif(width):
    return b"GIF89a" + struct.pack("<HH", width, 1) + b"\0\0\0;"


def webp(width):
    return b"RIFF\x12\0\0\0WEBPVP8L\6\0\0\0/" + struct.pack("<I", width - 1) + b"\0"


class Files(RunnerTest):
    def file(self, data):
        file = self.workspace / self.id()
        file.write_bytes(data)
        return file

    def test_what_is_written_is_read_back(self):
        self.runner.ok("write_file", path="new/folder/ü x.md", content="one\n", append=True)
        self.runner.ok("write_file", path="new/folder/ü x.md", content="二\n", append=True)
        self.assertEqual(self.runner.ok("read_file", path="new/folder/ü x.md"), "one\n二\n")
        self.assertEqual(os.listdir(self.workspace / "new/folder"), ["ü x.md"])  # noqa: PTH208

    def test_a_long_file_says_how_to_read_on(self):
        for text in ("".join(f"line {n}\n" for n in range(9000)), "é" * 30_000 + "rest" * 9):
            file = self.file(text.encode())
            shown, _, note = self.runner.ok("read_file", path=file.name).rpartition("\n")
            command = re.search(r"bash: (.*) FILE", note)[1]
            more = self.runner.ok("bash", command=f"{command} {file.name}")
            self.assertTrue(text.startswith(shown + more))

    def test_images_come_as_images_within_the_limits(self):
        for kind, make in {"png": png, "jpeg": jpeg, "gif": gif, "webp": webp}.items():
            with self.subTest(kind):
                (block,) = self.runner.call("read_file", path=self.file(make(8000)).name)["content"]
                self.assertEqual(block["source"]["media_type"], f"image/{kind}")
                self.assertEqual(base64.b64decode(block["source"]["data"]), make(8000))
                for data, why in [(make(8001), "8001x1"), (make(9)[:-7], "cut short")]:
                    self.assertIn(why, self.runner.error("read_file", path=self.file(data).name))
        heavy = self.file(png(padding=5_000_000))
        self.assertIn("smaller copy", self.runner.error("read_file", path=heavy.name))

    def test_what_is_not_a_file_is_refused(self):
        os.mkfifo(self.workspace / "fifo")
        for path, why in [("fifo", "pipe"), (".", "folder"), ("", "not a path")]:
            self.assertIn(why, self.runner.error("read_file", path=path))
            self.assertIn(why, self.runner.error("write_file", path=path, content="x"))
            self.assertIn(why, self.runner.error("edit_file", path=path, old="a", new="b"))
        self.assertIn("device", self.runner.error("read_file", path="/dev/zero"))
        self.assertIn("does not exist", self.runner.error("read_file", path="absent"))
        self.assertIn("not text", self.runner.error("read_file", path=self.file(b"\0\1").name))

    def test_a_range_of_lines_is_read(self):
        name = self.file("".join(f"line {n}\n" for n in range(1, 9001)).encode()).name
        part = self.runner.ok("read_file", path=name, offset=7, limit=2)
        self.assertEqual(part, "line 7\nline 8\n\n[Lines 7 to 8 of 9000.]")
        *_, last, _, note = self.runner.ok("read_file", path=name, offset=100).split("\n")
        self.assertIn(f"offset={int(last.split()[1]) + 1},", note)
        self.assertIn("ends at line 9000", self.runner.error("read_file", path=name, offset=9001))

    def test_an_edit_needs_exactly_one_match(self):
        file = self.file(b"aaa b.c")
        for old, why in [("aa", "more than once"), ("a.b", "is not in"), ("", "empty")]:
            self.assertIn(why, self.runner.error("edit_file", path=file.name, old=old, new="x"))
        self.runner.ok("edit_file", path=file.name, old="b.c", new=r"\1")
        self.assertEqual(file.read_bytes(), rb"aaa \1")

    def test_line_endings_and_byte_order_marks_are_kept(self):
        for encoding in ("utf-8", "utf-16-le", "utf-16-be"):
            file = self.file("\ufeffé\r\ntwo\r\n".encode(encoding))
            self.assertEqual(self.runner.ok("read_file", path=file.name), "é\r\ntwo\r\n")
            self.runner.ok("edit_file", path=file.name, old="\ntwo", new="\n2\n3")
            self.runner.ok("write_file", path=file.name, content="4\n", append=True)
            self.assertEqual(file.read_bytes(), "\ufeffé\r\n2\r\n3\r\n4\r\n".encode(encoding))

    def test_a_windows_file_is_read_and_stays_one(self):
        file = self.file("Café “Zoë”: €5\n".encode("cp1252"))
        self.assertEqual(self.runner.ok("read_file", path=file.name), "Café “Zoë”: €5\n")
        self.runner.ok("edit_file", path=file.name, old="Zoë", new="José")
        self.runner.ok("write_file", path=file.name, content="£4\n", append=True)
        refusal = self.runner.error("edit_file", path=file.name, old="Café", new="二")
        self.assertIn("convert it to UTF-8", refusal)
        self.assertEqual(file.read_bytes(), "Café “José”: €5\n£4\n".encode("cp1252"))

    def test_a_stray_byte_leaves_a_file_utf_8(self):
        file = self.file("née Zoë ".encode() + b"\xff")
        self.runner.ok("edit_file", path=file.name, old="Zoë", new="二")
        self.assertEqual(file.read_bytes(), "née 二 ".encode() + b"\xff")

    def test_an_edit_keeps_odd_bytes_the_mode_and_a_symlink(self):
        file = self.file(b"caf\xe9 old")
        file.chmod(0o555)  # Nor can we write to a file that root has put in our folder.
        (self.workspace / "alias").symlink_to(file)
        self.runner.ok("edit_file", path="alias", old="old", new="new")
        self.assertEqual((file.read_bytes(), file.stat().st_mode & 0o777), (b"caf\xe9 new", 0o555))

    def test_changes_made_at_once_are_all_kept(self):
        file = self.file("".join(f"old {n}.\n" for n in range(20)).encode())
        for n in range(20):
            self.runner.begin("write_file", path=file.name, content=f"added {n}.\n", append=True)
            self.runner.begin("edit_file", path=str(file), old=f"old {n}.", new=f"new {n}.")
        self.assertFalse(any([self.runner.receive("result")["is_error"] for _ in range(40)]))  # noqa: C419
        expected = [f"{word} {n}." for word in ("added", "new") for n in range(20)]
        self.assertCountEqual(file.read_text().splitlines(), expected)

    def test_the_composed_documents_are_refused_by_any_path(self):
        (self.workspace / "CLAUDE.md").write_text("guide")
        (self.workspace / "guide").symlink_to("CLAUDE.md")
        (self.workspace / "here").symlink_to(".")
        for path in ("CLAUDE.md", "guide", "x/../AGENTS.md", f"{self.workspace}/here/AGENTS.md"):
            for message in (
                self.runner.error("write_file", path=path, content="x"),
                self.runner.error("edit_file", path=path, old="guide", new="x"),
            ):
                self.assertRegex(message, r"instructions\.prepend\.md.*memory/")
        self.assertEqual(self.runner.ok("read_file", path="CLAUDE.md"), "guide")
        self.runner.ok("write_file", path="project/CLAUDE.md", content="another project's")

    def test_the_source_is_refused(self):
        (self.workspace / "source").symlink_to(SOURCE)
        for path in (str(SOURCE / "note.txt"), "source/note.txt"):
            self.assertIn("own source", self.runner.error("write_file", path=path, content="x"))
