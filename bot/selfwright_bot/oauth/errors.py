"""Why a server can't be called."""

from selfwright_bot.base.errors import Refused


class LoginNeeded(Refused):
    """Someone has to log in. `challenge` has what the server said in WWW-Authenticate."""

    def __init__(self, challenge: dict[str, str] | None = None) -> None:
        super().__init__("It needs a login.")
        self.challenge = challenge or {}

    @property
    def is_for_more(self) -> bool:
        """The login works, but does not reach that far."""
        return self.challenge.get("error") == "insufficient_scope"
