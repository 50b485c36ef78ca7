"""Finding a login's address in what people paste."""

import pytest

from selfwright_bot.domain.logins import address_in, has_other_words, mentions_login, without_logins

ADDRESS = "http://127.0.0.1:47211/selfwright-login/0a1b?code=c0de&state=st-a_te"


@pytest.mark.parametrize(
    "text",
    [
        ADDRESS,
        ADDRESS.removeprefix("http://"),
        f"<{ADDRESS.replace('&', '&amp;')}|127.0.0.1:47211/selfwright-login/0a1b?co…>",
        f"127.0.0.1:47211/selfwright-login/0a1b?co… ({ADDRESS})",
        f"`{ADDRESS}`",
        f"{ADDRESS}#_=_",
        f" '{ADDRESS}'.\n",
    ],
)
def test_it_is_found_however_it_is_wrapped(text):
    assert mentions_login(text) and address_in(text) == ADDRESS
    assert "c0de" not in without_logins(text)
    assert not has_other_words(text) and has_other_words(f"here: {text}")


@pytest.mark.parametrize(
    "text", [ADDRESS.partition("?")[0], "http://localhost:3000/callback?code=1&state=2"]
)
def test_other_addresses_are_ordinary_text(text):
    assert not mentions_login(text) and without_logins(text) == text
