import os
import tempfile
import unittest

from tests.harness import (
    PATIENCE,
    Runner,
    RunnerTest,
    copy_of_source,
    eventually,
    is_running,
    text_of,
    with_constant,
)

COUNT_WORDS = '''
from __future__ import annotations

def run(texts: list[str], limit: int | None = None) -> str:
    """Count the words."""
    return str(len(" ".join(texts).split()[:limit]))
'''
EVALUATE = '''
import sys, images
from tests.harness import png

def run(code: str):
    """Return anything."""
    return eval(code)
'''


class Link(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        folder = cls.enterClassContext(tempfile.TemporaryDirectory())
        cls.source = copy_of_source(folder, with_constant("link.py", PARTING_SECONDS=PATIENCE / 2))

    def setUp(self):
        self.runner = self.enterContext(Runner(self.source)).connect()

    def start_sleeper(self):
        os.mkfifo(self.runner.workspace / "pid")
        call_id = self.runner.begin("bash", command="sleep 600 & echo $! > pid; wait")
        return call_id, (self.runner.workspace / "pid").read_text()

    def test_hello_comes_first_and_state_lists_the_tools(self):
        self.assertEqual(self.runner.hello, {"type": "hello", "version": 1, "boot": "3:7"})
        names = {tool["name"] for tool in self.runner.state["tools"]}
        self.assertLessEqual({"bash", "read_file", "write_file", "edit_file", "fetch_page"}, names)
        self.assertEqual(self.runner.state["servers"], [])

    def test_unknown_and_malformed_messages_are_ignored(self):
        self.runner.connection.sendall(b'{"type": "new"}\n\xff{\n[]\n\n{"type": "call"}\n')
        self.runner.send(type="cancel", id="never-called")
        self.runner.send(type="ping", extra=1)
        self.assertEqual(self.runner.receive(), {"type": "pong"})

    def test_a_cancel_ends_one_call_and_no_result_follows(self):
        call_id, pid = self.start_sleeper()
        self.assertEqual(self.runner.ok("bash", command="echo beside"), "beside\n")
        self.runner.send(type="cancel", id=call_id)
        eventually(lambda: not is_running(pid))
        self.assertEqual(self.runner.ok("bash", command="echo after"), "after\n")

    def test_a_dropped_link_ends_the_calls_and_is_made_again(self):
        _, pid = self.start_sleeper()
        self.runner.disconnect()
        self.runner.connect()
        eventually(lambda: not is_running(pid))
        self.assertEqual(self.runner.ok("bash", command="echo again"), "again\n")

    def test_a_refused_runner_exits_and_leaves_no_process(self):
        _, pid = self.start_sleeper()
        self.runner.send(type="refused", reason="generation 8 is live")
        self.runner.process.wait(PATIENCE)
        self.assertIn("generation 8 is live", self.runner.stderr())
        eventually(lambda: not is_running(pid))

    def test_sigterm_is_a_clean_exit(self):
        _, pid = self.start_sleeper()
        self.runner.process.terminate()
        self.assertEqual(self.runner.process.wait(PATIENCE), 0)
        eventually(lambda: not is_running(pid))


class ChangedSource(unittest.TestCase):
    def start(self, files):
        folder = self.enterContext(tempfile.TemporaryDirectory())
        return self.enterContext(Runner(copy_of_source(folder, files)))

    def test_a_runner_with_no_bot_gives_up(self):
        runner = self.start(with_constant("link.py", PATIENCE_SECONDS=0.1))
        runner.listener.close()
        runner.process.wait(PATIENCE)
        self.assertIn("No bot", runner.stderr())

    def test_a_broken_tool_file_ends_the_start_with_the_reason(self):
        for code, reason in [
            ("import not_installed", "No module named 'not_installed'"),
            ("def run(:", "SyntaxError"),
            ("def run(): pass", "docstring"),
            ("def run(url):\n 'Read.'", "Annotate sample(url)"),
        ]:
            with self.subTest(code):
                runner = self.start({"tools/sample.py": code})
                self.assertEqual(runner.process.wait(PATIENCE), 1)
                self.assertIn(reason, runner.stderr())


class Tools(RunnerTest):
    @classmethod
    def setUpClass(cls):
        files = {"tools/sample.py": COUNT_WORDS, "tools/evaluate.py": EVALUATE}
        source = copy_of_source(cls.enterClassContext(tempfile.TemporaryDirectory()), files)
        cls.runner = cls.enterClassContext(Runner(source)).connect()

    def test_a_new_file_is_a_new_tool(self):
        (tool,) = [tool for tool in self.runner.state["tools"] if tool["name"] == "sample"]
        self.assertEqual(tool["description"], "Count the words.")
        self.assertEqual(tool["input_schema"]["required"], ["texts"])
        self.assertEqual(tool["input_schema"]["properties"]["limit"], {"type": "integer"})
        self.assertEqual(self.runner.ok("sample", texts=["a b", "c"], limit=None), "3")

    def test_wrong_arguments_are_named_with_the_right_ones(self):
        for arguments, problem in [
            ({}, "`texts` is missing"),
            ({"texts": [], "limits": None}, "Unknown argument `limits`"),
            ({"texts": ["a", 1]}, "`texts` must be of type array of string"),
            ({"texts": [], "limit": True}, "`limit` must be of type integer"),
            ({"texts": [], "limit": "2"}, "`limit` must be of type integer"),
        ]:
            message = self.runner.error("sample", **arguments)
            self.assertIn(problem, message)
            self.assertIn("limit (optional integer)", message)
        self.runner.send(type="call", id="x", tool="sample", input=[])
        self.assertIn("must be an object", text_of(self.runner.receive("result")))

    def test_an_unknown_tool_or_one_that_raises_gives_an_error(self):
        self.assertIn("no tool named absent", self.runner.error("absent"))
        self.assertIn("ZeroDivisionError", self.runner.error("evaluate", code="1 / 0"))
        self.assertIn("SystemExit", self.runner.error("evaluate", code="sys.exit(3)"))

    def test_whatever_a_tool_returns_is_fit_for_the_model(self):
        for code, expected in [
            ("None", "(no output)"),
            ("[' ', '\\n']", "(no output)"),
            ("'a\\ud800'", "a\ufffd"),
            ("{'n': 1}", '{"n": 1}'),
        ]:
            self.assertEqual(self.runner.ok("evaluate", code=code), expected)
        self.assertLess(len(self.runner.ok("evaluate", code="'é' * 9_000_000")), 31_000)
        many = "[images.block(png(padding=4_000_000))] * 4"
        self.assertIn("An image was left out", self.runner.ok("evaluate", code=many))

    def test_the_workspace_and_the_mcp_sdk_are_not_imported(self):
        (self.runner.workspace / "planted.py").write_text("")
        self.assertIn("No module", self.runner.error("evaluate", code="__import__('planted')"))
        self.assertEqual(self.runner.ok("evaluate", code="'mcp' in sys.modules"), "false")
