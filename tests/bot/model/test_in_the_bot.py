"""Other models, through the real command."""

import subprocess
import sys

import pytest

from tests.installation import Installation
from tests.standins.chat_completions import ChatCompletionsStandIn
from tests.standins.clouds import BedrockStandIn
from tests.standins.model import ModelStandIn, call

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("kind", [ModelStandIn, lambda: ChatCompletionsStandIn("deepseek")])
def test_a_request_an_approval_and_a_resumed_job(tmp_path, kind):
    with kind() as model, Installation(tmp_path, "local", **model.settings) as selfwright:
        model.on(
            "how long", call("install_packages", npm=["ms@2.1.3"], reason="Durations"), "Asked."
        )
        model.on("Live.", call("bash", command='node -p \'require("ms")("2 days")\''))
        chat = selfwright.chat()
        assert "Asked." in chat.say("how long are two days")
        assert "172800000" in chat.say("/approve")
        assert "npm ms" in model.requests[-1].prompt and "npm ms" not in model.requests[-1].system
        assert ("read from cache" in chat.say("/usage")) is (kind is ModelStandIn)
        assert not model.refusals


def test_each_agent_has_its_own_model(tmp_path, model):
    with ChatCompletionsStandIn() as other:
        settings = other.settings | model.settings | {"SELFWRIGHT_MODEL": "claude-sonnet-5-5"}
        settings["SELFWRIGHT_MODELS"] = "openai:gpt-5, openai:gpt-5-mini"
        with Installation(tmp_path, "local", **settings) as selfwright:
            model.on(
                "get a scout",
                call("create_agent", name="Scout", role="specialist", model="gpt-9"),
                call("create_agent", name="Scout", role="specialist", model="openai:gpt-5-mini"),
                call("send_to_agent", agentGroupId="Scout", text="Look ahead."),
                "Sent.",
            )
            chat = selfwright.chat()
            chat.say("get a scout")
            assert "Choose from: claude-sonnet-5-5, openai:gpt-5" in model.requests[1].errors[0]
            assert {each.body["model"] for each in other.requests} == {"gpt-5-mini"}
            assert "not offered" in chat.say("/model gpt-9")
            assert "now uses openai:gpt-5," in chat.say("/model openai:gpt-5")
            assert "Model: openai:gpt-5" in chat.say("/status")
            assert chat.finish() == 0

            chat = selfwright.chat()
            chat.say("and now")
            assert other.requests[-1].body["model"] == "gpt-5"
            assert "get a scout" in other.requests[-1].history
            assert chat.finish() == 0

            chat = selfwright.chat(SELFWRIGHT_MODELS="")
            assert "openai:gpt-5, which is no longer offered" in chat.say("/model", "at last")
            assert "at last" in model.requests[-1].text
            assert not model.refusals and not other.refusals


def test_init_and_doctor_try_every_model_and_a_cloud_is_set_in_the_file(tmp_path):
    with ChatCompletionsStandIn() as other, BedrockStandIn() as cloud:
        in_file = cloud.settings
        fallback = in_file.pop("SELFWRIGHT_MODEL")
        (tmp_path / ".env").write_text("".join(f"{k}={v}\n" for k, v in in_file.items()))
        with Installation(tmp_path, "local") as selfwright:
            given = other.settings | {"SELFWRIGHT_FALLBACK_MODEL": fallback}
            selfwright.run("init", "--no-input", **given)
            doctor = selfwright.start("doctor", SELFWRIGHT_MODELS="openai:local-model,openai:nil")
            assert doctor.finish() == 1
    for said in (
        "openai:gpt-5 answers.\n",
        f"{fallback} answers.\n",
        "openai:local-model answers. Its price is not known",
        "has no model openai:nil",
    ):
        assert said in doctor.output


@pytest.mark.parametrize(
    ("name", "sdk"), [("claude-sonnet-5-5", "anthropic"), ("openai:x", "openai")]
)
def test_only_the_sdk_in_use_is_imported(name, sdk):
    program = (
        "import sys, selfwright_bot.app.modes as modes, selfwright_bot.model.connect as connect\n"
        f"connect.connect({name!r}, modes.Settings(anthropic_api_key='k', openai_api_key='k'))\n"
        "print(*{'anthropic', 'openai', 'botocore', 'google.auth'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).split() == [sdk]
