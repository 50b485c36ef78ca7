import os
import re
import signal
from pathlib import Path

from tests.harness import SOURCE, Runner, RunnerTest, eventually, is_running, text_of


def saved(text):
    return Path(re.search(r"/\S+/tool-output/\d+\.txt", text)[0]).read_bytes()


class Bash(RunnerTest):
    @classmethod
    def setUpClass(cls):
        cls.runner = cls.enterClassContext(Runner(our_clock=True)).connect()
        cls.workspace = cls.runner.workspace

    def time_out(self, command):
        """Its one second begins when it has run, and is followed by a long wait."""
        self.runner.hold_clock()
        command = f"{command}; rm {self.runner.clock}; sleep 600"
        return self.runner.error("bash", command=command, timeout=1)

    def test_it_runs_in_the_workspace_with_no_input(self):
        output = self.runner.ok("bash", command="cat; pwd; echo problem >&2")
        self.assertEqual(output, f"{self.workspace}\nproblem\n")

    def test_how_a_command_ended_is_said(self):
        self.assertEqual(self.runner.ok("bash", command="true"), "(no output)")
        self.assertEqual(self.runner.error("bash", command="echo a; exit 3"), "a\n[Exit status 3]")
        self.assertIn("137: killed. There is no", self.runner.error("bash", command="kill -9 $$"))
        self.assertIn("Terminated", self.runner.error("bash", command="kill -TERM $$"))

    def test_a_timeout_kills_all_that_was_started_and_keeps_the_output(self):
        command = "sleep 600 & echo $!; setsid sleep 600 & echo $!; (set -m; sleep 600 & echo $!)"
        output = self.time_out(command)
        *pids, note = output.splitlines()
        self.assertIn("Timed out after 1 s", note)
        self.assertEqual(len(pids), 3)
        eventually(lambda: not any(map(is_running, pids)))

    def test_a_process_is_found_with_no_parent_session_or_environment(self):
        hidden = "(env -i setsid sleep 600 & echo $!)"
        ours = self.runner.ok("bash", command=hidden)
        self.runner.begin("bash", "another", command=hidden)
        theirs = text_of(self.runner.receive("result"))
        late = self.time_out(hidden).split()[0]
        eventually(lambda: not is_running(late))
        self.assertTrue(is_running(ours))
        self.runner.send(type="stop", conversation="test")
        eventually(lambda: not is_running(ours))
        self.assertTrue(is_running(theirs))
        os.kill(int(theirs), signal.SIGKILL)

    def test_closing_the_output_does_not_escape_the_timeout(self):
        output = self.runner.error("bash", command="exec >&- 2>&-; sleep 600", timeout=0.1)
        self.assertIn("Timed out", output)

    def test_a_background_job_neither_holds_the_call_nor_dies_of_its_end(self):
        os.mkfifo(self.workspace / "go")
        job = "read < go; seq 100000 && touch survived; exec sleep 600"
        pid = int(self.runner.ok("bash", command=f"({job}) & echo $!"))
        self.addCleanup(os.kill, pid, signal.SIGKILL)
        (self.workspace / "go").write_text("\n")
        eventually((self.workspace / "survived").exists)

    def test_long_output_shows_both_ends_and_is_kept_whole(self):
        output = self.runner.ok("bash", command="seq 100000")
        self.assertLess(len(output), 31_000)
        self.assertTrue(output.startswith("1\n2\n") and output.endswith("\n100000\n"))
        self.assertEqual(saved(output).split(), [b"%d" % n for n in range(1, 100_001)])

    def test_output_of_any_size_takes_bounded_room(self):
        output = self.runner.ok("bash", command="yes | head -c 20000000; echo last")
        self.assertTrue(output.endswith("last\n"))
        self.assertEqual(len(saved(output)), 5_000_000)
        self.assertIn("Timed out", self.runner.error("bash", command="yes", timeout=0.1))
        for _ in range(11):
            self.runner.ok("bash", command="seq 10000")
        self.assertEqual(len(list((self.runner.folder / "tool-output").iterdir())), 10)

    def test_binary_output_goes_to_a_file_but_odd_text_is_shown(self):
        output = self.runner.ok("bash", command=r"printf '\xff\0\0\1'")
        self.assertEqual(saved(output), b"\xff\0\0\1")
        self.assertEqual(self.runner.ok("bash", command=r"printf 'caf\xe9'"), "caf\ufffd")
        self.assertEqual(self.runner.ok("bash", command=r"printf 'a\0b\0'"), "a\nb\n")

    def test_known_failures_come_with_advice(self):
        for line, advice in [
            (f"touch: cannot touch {SOURCE}/x.py: Read-only file system", "your own source"),
            ("EROFS: read-only file system, mkdir /usr/lib/node_modules", "install_packages"),
            ("bash: fork: retry: Resource temporarily unavailable", "limit on processes"),
        ]:
            output = self.runner.ok("bash", command=f"echo '{line}'")
            self.assertIn(advice, output.splitlines()[1])

    def test_what_cannot_run_is_refused_in_words(self):
        self.assertIn("seconds", self.runner.error("bash", command="true", timeout=0))
        self.assertIn("seconds", self.runner.error("bash", command="true", timeout=120_000))
        self.assertIn("NUL", self.runner.error("bash", command="echo \0"))
        self.assertIn("write_file", self.runner.error("bash", command="#" * 3_000_000))
