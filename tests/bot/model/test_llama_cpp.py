"""Plain chat through the real command, on llama.cpp. docs/models.md says what it needs."""

import os
import re
import shutil
import urllib.request

import pytest

from tests.installation import Installation
from tests.support.real_servers import free_port, lacking, running

pytestmark = pytest.mark.slow

CONTEXT_TOKENS = 8192
# Whatever the model thinks, it writes one short sentence and stops.
GRAMMAR = 'root ::= "Well, " [a-z] [a-zA-Z ]{1,30} "."'
ANSWER = r"agent> Well, [a-zA-Z ]+\.\n"


def is_loaded(url):
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"{url}/health"):
            return True
    except OSError:
        return False


@pytest.fixture(scope="module")
def url():
    program, model = shutil.which("llama-server"), os.environ.get("LLAMA_MODEL")
    if not model:
        pytest.skip("needs a GGUF file in LLAMA_MODEL")
    if not program:
        lacking("llama-server on PATH")
    port = free_port()
    argv = [program, "--model", model, "--host", "127.0.0.1", "--port", str(port)]
    argv += ["--ctx-size", str(CONTEXT_TOKENS), "--parallel", "1", "--flash-attn", "on"]
    argv += ["--temp", "0", "--grammar", GRAMMAR]
    argv += ["--threads", "1"]  # On a busy machine, several spin while they wait for each other.
    url = f"http://127.0.0.1:{port}"
    with running(argv, lambda: is_loaded(url), env={"OMP_NUM_THREADS": "1"}):
        yield url


@pytest.mark.parametrize("protocol", ["chat completions", "messages"])
def test_two_turns_their_usage_and_a_full_context(tmp_path, url, protocol):
    settings = {"SELFWRIGHT_MODEL": "openai:small", "OPENAI_BASE_URL": f"{url}/v1"}
    if protocol == "messages":
        settings = {"SELFWRIGHT_MODEL": "small", "ANTHROPIC_BASE_URL": url}
        settings["ANTHROPIC_API_KEY"] = "unused"
    with Installation(tmp_path, "local", **settings) as selfwright:
        chat = selfwright.chat()
        for question in "What is the capital of France?", "And of Italy?":
            assert re.fullmatch(f"you> .*\n{ANSWER}", chat.say(question))
        # The bot's own estimate, for a server that counts nothing, has no such share.
        assert re.search(r"in, [1-9]\d* out; \d+% of the input read from cache", chat.say("/usage"))
        assert "too long for the model" in chat.say("1 " * CONTEXT_TOKENS)
