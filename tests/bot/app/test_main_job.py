"""Talk to an agent in a container, approve its request, and it comes back with the package."""

import re
import subprocess
import sys
import zipfile
from pathlib import Path

from tests.installation import Installation
from tests.standins.model import call

CHECKOUT = Path(__file__).parents[3]
USE_ALL = "hello > out.txt && semver -i minor 1.2.3 >> out.txt && cowsay -t moo >> out.txt"


def test_an_approved_request_brings_the_agent_back_with_its_packages(sandboxed, model):
    wanted = {"apt": ["hello"], "npm": ["semver"], "pip": ["cowsay==6.1"]}
    model.on(
        "greet us",
        call("bash", command="command -v hello cowsay || echo none of them"),
        call("install_packages", **wanted, reason="to greet"),
        "I need three packages, and have asked an admin.",
    )
    model.on("Live.", call("bash", command=USE_ALL), call("send_file", path="out.txt"), "Done.")
    chat = sandboxed.chat()

    asked = chat.say("greet us")
    assert "none of them" in model.requests[1].results[0]
    assert "agent> I need three packages, and have asked an admin." in asked
    assert "[card] The assistant wants apt hello, npm semver, pip cowsay" in asked
    assert "Why: to greet" in asked
    assert re.search(r"\+ apt hello \d.*\n.*\+ npm semver \d.*\n.*\+ pip cowsay 6\.1\n", asked)
    assert "Installed: nothing added yet" in chat.say("/status")

    resumed = chat.say("/approve")
    assert "agent> Done." in resumed
    sent = Path(re.search(r"(/\S+/out\.txt)", resumed)[1]).read_text()
    assert sent.startswith("Hello, world!\n1.3.0\n")
    assert "| moo |" in sent
    assert "greet us" in model.requests[-1].history
    assert "- pip cowsay 6.1" in model.requests[-1].prompt
    assert "- pip cowsay 6.1" in (sandboxed.workspace / "CLAUDE.md").read_text()
    assert chat.finish() == 0
    assert sandboxed.sandbox.list_containers() == []


def test_a_rejection_reaches_the_agent_with_its_reason(selfwright, model):
    model.on("a cow, please", call("install_packages", pip=["cowsay"]), "Asked.")
    output = selfwright.run("chat", input="a cow, please\n/reject no cows here\n/status\n")
    assert re.search("Rejected by .*: no cows here", model.requests[-1].text)
    assert "Installed: nothing added yet" in output


def test_with_no_key_commands_work_and_a_message_says_how_to_set_one(tmp_path):
    with Installation(tmp_path, "local") as selfwright:
        lines = [
            "hi",
            "/install apt -o=x",
            "/install pip https://example.com/a.whl",
            "/install npm " + " ".join(f"p{number}" for number in range(21)),
            "/install brew jq",
            "/install pip cowsay",
            "/approve",
            "/status",
        ]
        output = selfwright.run("chat", input="\n".join(lines))
    assert re.search("you> hi\n.*ANTHROPIC_API_KEY.*selfwright demo", output)
    assert output.count("is not the name of a package") == 2
    assert "from 1 to 20 packages in a request, not 21" in output
    assert "Write /install apt|npm|pip" in output
    assert output.count("[card]") == 1
    assert "Installed: pip cowsay" in output


def test_the_demo_is_labelled_real_and_leaves_nothing_behind(selfwright, model):
    output = selfwright.run("demo")
    replies = re.findall(r"^agent> (?:\*\*.*\*\*\s+)?(.*)", output, re.M)
    assert replies
    assert all(reply.startswith("(scripted)") for reply in replies)
    assert "did not go as the script expects" not in output
    card = [r"\+ pip feedparser", r"\+ skill morning-digest", "1 new tests pass"]
    assert all(re.search(line, output) for line in card)
    assert output.count("[card]") == 2
    tour = ["Your morning digest", "Version 2 ships on Friday", "I get now: [^\n]*no tool"]
    assert re.search(".*".join(tour), output, re.S)
    assert not selfwright.home.exists()
    assert not model.requests


def test_the_wheel_works_outside_the_checkout(selfwright, model, tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=CHECKOUT, check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
    installed = {path.name for path in (tmp_path / "site").iterdir() if "." not in path.name}
    assert installed == {f"selfwright_{each}" for each in ("bot", "memory", "pods", "workers")}
    with (tmp_path / "site/selfwright_bot/container/src/main.py").open("a") as runner:
        runner.write("# From the wheel.\n")

    model.on("look", call("bash", command="tail -n 1 /app/src/main.py"))
    output = selfwright.run("chat", input="look\n", PYTHONPATH=str(tmp_path / "site"))
    assert "From the wheel." in output
