import json
import re
import signal
from urllib.parse import parse_qs, urlsplit

import pytest

from selfwright_bot.base.envfile import read_env_file
from selfwright_bot.platforms.slack.manifest import MANIFEST
from tests.support.served import PLATFORMS, becomes, card, exchange

TEST_CARD = "A test card"


def answer(served, *lines, **settings):
    init = served.installation.start("init", **settings)
    for line in lines:
        init.type(line)
    return init


def saved(served):
    return read_env_file(served.installation.folder / ".env")


def pair(init, chat):
    start = init.prints("Pairing code: ")
    chat.say(chat.admin, chat.dm(chat.admin), init.output[start:].split()[2])
    init.prints(f"{chat.admin.id} is the admin.")


@pytest.mark.parametrize("platform", PLATFORMS)
def test_init_leads_from_nothing_to_a_bot_that_answers(unconfigured, platform):
    served, chat = unconfigured, getattr(unconfigured, platform)
    tokens = [value for name, value in chat.settings.items() if "TOKEN" in name]
    of_chat = ["", "y", *tokens] if platform == "slack" else [*tokens, "n"]
    init = answer(served, served.model.key, *of_chat, "y")
    pair(init, chat)
    init.prints("send this there")
    if platform == "telegram":
        init.prints(f"{chat.broadcast('/here').id} is a broadcast channel")
        init.prints("Make a group")
    chat.say(chat.deputy, chat.channel(), "/here", mention=True)  # No admin here, so ignored.
    chat.say(chat.admin, chat.admin_channel, "/here", mention=True)
    shown = card(chat, TEST_CARD)
    assert "Only an admin" in chat.tap(chat.deputy, shown, "Approve")
    chat.tap(chat.admin, shown, "Approve")
    assert init.finish() == 0
    assert not becomes(chat, shown, "Cards work").buttons

    assert saved(served)["SELFWRIGHT_ADMIN_CHANNEL"] == chat.admin_channel.id
    assert saved(served)["SELFWRIGHT_MODE"] == "team"
    assert (served.installation.folder / ".env").stat().st_mode & 0o777 == 0o600
    assert not any(secret in init.output for secret in (served.model.key, *tokens))
    if platform == "slack":
        link = re.search(r"https://api\.slack\.com/apps\S+", init.output)[0]
        assert json.loads(parse_qs(urlsplit(link).query)["manifest_json"][0]) == MANIFEST
    assert "FAILED" not in served.installation.run("doctor")
    served.installation.serve()
    exchange(chat, chat.admin, chat.dm(chat.admin), "hello", "You said")


def test_a_wrong_value_is_named_and_asked_for_again(unconfigured):
    served, token = unconfigured, unconfigured.telegram.token
    wrong_key, pasted_line = ["sk-wrong", "n"], f' ANTHROPIC_API_KEY="{served.model.key}" '
    init = answer(served, *wrong_key, pasted_line, "@mybot", "1:wrong", "n", token)
    assert init.finish() == 1  # The input ends at the next question.
    assert "refused the key" in init.output
    assert "Paste the token from @BotFather" in init.output
    assert "does not accept TELEGRAM_BOT_TOKEN" in init.output
    assert "What was checked is saved" in init.output
    assert saved(served)["ANTHROPIC_API_KEY"] == served.model.key
    assert saved(served)["TELEGRAM_BOT_TOKEN"] == token


def test_running_it_again_keeps_the_file_as_it_was_saved(unconfigured):
    file = unconfigured.installation.folder / ".env"
    old = "\ufeff# Ours\r\nexport ANTHROPIC_API_KEY = 'sk-old' # paid by Ana\r\nOTHER=1\r\n"
    file.write_bytes(old.encode("utf-16-le"))
    assert answer(unconfigured, unconfigured.model.key, "", "n").finish() == 0
    new = file.read_bytes()
    assert new.decode("utf-16-le").startswith(old.replace(" 'sk-old'", unconfigured.model.key))
    assert answer(unconfigured, "", "", "n").finish() == 0
    assert file.read_bytes() == new


def test_without_questions_it_checks_saves_and_leaves_a_card_for_later(unconfigured):
    served, chat = unconfigured, unconfigured.telegram
    given = served.model.settings | chat.settings | {"SELFWRIGHT_ADMINS": chat.admin.id}
    wrong = given | {"TELEGRAM_BOT_TOKEN": "1:wrong"}
    assert "not accept" in served.installation.run("init", "--no-input", status=1, **wrong)
    assert "TELEGRAM_BOT_TOKEN" not in saved(served)

    served.installation.run("init", "--no-input", **given)
    assert saved(served).items() >= given.items()
    shown = card(chat, TEST_CARD, chat.dm(chat.admin))
    served.installation.serve()
    assert "Cards work" in chat.tap(chat.admin, shown, "Reject")
    assert "A bot is running" in served.installation.run("init", "--no-input")


def test_a_card_that_misses_its_channel_is_a_failure(unconfigured):
    chat = unconfigured.telegram
    chat.remove_bot(chat.admin_channel)
    people = {"SELFWRIGHT_ADMINS": chat.admin.id, "SELFWRIGHT_ADMIN_CHANNEL": chat.admin_channel.id}
    said = unconfigured.installation.run("init", "--no-input", status=1, **chat.settings, **people)
    assert f"did not reach {chat.admin_channel.id}" in said


def test_an_admin_who_has_not_pressed_start_is_told_to(unconfigured):
    chat = unconfigured.telegram
    admins = {"SELFWRIGHT_ADMINS": chat.stranger("new").id}
    said = unconfigured.installation.run("init", "--no-input", status=1, **chat.settings, **admins)
    assert re.search("did not reach .* press Start.*`selfwright init` again", said)
    assert "add the bot to it" not in said


def test_ctrl_c_while_it_waits_loses_nothing(unconfigured):
    init = answer(unconfigured, "", unconfigured.telegram.token, "n", "n")
    init.prints("Pairing code: ")
    init.popen.send_signal(signal.SIGINT)
    assert init.finish() == 1
    assert "Run `selfwright init` to go on" in init.output
    assert "Traceback" not in init.output
    assert saved(unconfigured)["TELEGRAM_BOT_TOKEN"] == unconfigured.telegram.token
