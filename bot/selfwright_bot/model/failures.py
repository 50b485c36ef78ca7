"""Tells what kind of failure a server's error is. Servers word the same one in their own ways."""

import re
from dataclasses import dataclass

import httpx2

from selfwright_bot.domain.text import mended
from selfwright_bot.model.protocol import (
    Busy,
    ContextFull,
    ModelError,
    StaleThinking,
    Transient,
    Unacceptable,
)

# Both in seconds.
SILENCE = 180.0  # A stream with no bytes for this long has stalled.
LONGEST_ANSWER = 1800.0  # So has one that only pings.

BROKE_OFF = "The model's answer kept breaking off; try again in a minute."
GARBLED = "The model's server sent an answer that makes no sense; try again in a minute."

_LONGEST_READ = 4000  # An error may quote the whole request.
_WRONG_KEY = r"api.key (is )?not valid|(invalid|incorrect).api.key|security token"
_NO_CREDIT = r"spend.limit|usage limits|credit balance|insufficient.(quota|balance|credits)"
_FULL = (
    r"(prompt|input) (is )?too long|context.(limit|length|size|window)|token limit"
    r"|maximum (context|model length|prompt length|number of tokens)|too many (input )?tokens"
    r"|too large to process"
)
_RATE_LIMIT = r"rate.?limit|per min"
_THINKING_MISSING = (
    r"(reasoning_content|thought_signature|thinking block).{0,40}missing"
    r"|missing.{0,40}(reasoning_content|thought_signature|thinking block)"
    r"|(reasoning|thinking).{0,80}must be passed back"
)
_THINKING_STALE = (
    r"bound to a different conv|signature.*thinking|thinking\.signature"
    r"|thinking.*cannot be modified|(invalid|corrupted) thought.signature"
)
_NO_MEDIA = r"(image|file|multimodal).{0,40}not supported|unsupported content"


class ThinkingMissing(Unacceptable):
    """The server wants thinking with every tool call, and an earlier one has none."""


@dataclass(frozen=True)
class Server:
    """What a sentence needs to say which setting to look at."""

    model: str
    host: str  # The rest of the URL may hold a password.
    key: str
    key_setting: str
    url_setting: str
    api: str
    url_advice: str

    def require_key(self) -> None:
        if not re.fullmatch(r"[!-~]+", self.key):
            raise ModelError(f"{self.key_setting} is empty or has stray characters; copy it again.")

    def no_api(self) -> ModelError:
        return ModelError(
            f"There is no {self.api} at {self.host}; set {self.url_setting} to {self.url_advice}."
        )

    def lost(self, error: BaseException) -> Transient:
        cause = error if isinstance(error, httpx2.RequestError | TimeoutError) else error.__cause__
        if isinstance(cause, httpx2.ReadTimeout | TimeoutError):
            return Transient("The model stopped answering; try again in a minute.")
        if isinstance(cause, httpx2.RemoteProtocolError | httpx2.ReadError):
            return Transient(BROKE_OFF)
        return Transient(
            f"Cannot reach the model at {self.host}; check the network and {self.url_setting}."
        )

    def failure(self, status: int, code: str, said: str, retry_after: str = "") -> ModelError:
        said = mended(said[:_LONGEST_READ])
        wait = float(retry_after) if re.fullmatch(r"[0-9]{1,12}(\.[0-9]+)?", retry_after) else 0

        def mentions(pattern: str) -> bool:
            # llama.cpp and Ollama give 500 for some faults of the request.
            return status <= 500 and re.search(pattern, f"{code} {said}", re.I) is not None

        if status == 401 or mentions(_WRONG_KEY):
            return ModelError(f"The model's server refused the key; check {self.key_setting}.")
        if status == 402 or mentions(_NO_CREDIT):
            return ModelError(
                "The model's account has reached its spend cap or is out of credit; "
                "an admin can fix that in the provider's billing settings."
            )
        if status == 429 or (status != 413 and mentions(_RATE_LIMIT)):
            minutes = round(wait / 60)
            when = f"{minutes} minutes" if minutes > 1 else "a minute"
            return Busy(f"The model's rate limit is used up; try again in {when}.", wait)
        if status in (503, 529):
            return Busy("The model is overloaded; try again in a few minutes.", wait)
        if status == 413 or mentions(_FULL):
            sentence = "This conversation is too long for the model; start over with /new."
            return ContextFull(sentence, "With it, the conversation is too long for the model")
        if status in (408, 409) or (status >= 500 and not mentions(_NO_MEDIA)):
            sentence = f"The model is failing (HTTP {status}); try again in a few minutes."
            return Transient(sentence, wait)
        if mentions(_THINKING_STALE):
            return StaleThinking("The model refused its earlier thinking; start over with /new.")
        if mentions(r"anthropic-workspace-id"):
            return ModelError("The key needs a workspace; check ANTHROPIC_WORKSPACE_ID.")
        if (status == 404 and mentions(r"\bmodel\b")) or mentions(r"model.not.(found|exist)"):
            return ModelError(f"The server has no model {self.model}; check SELFWRIGHT_MODEL.")
        if status in (404, 405) or status < 400:
            return self.no_api()
        quote = " ".join((said.replace(self.key, "[key]") if self.key else said).split())[:200]
        quote = quote.rstrip(".").replace(". ", "; ")
        advice = (
            f"check what {self.key_setting} may use" if status == 403 else "try again after /new"
        )
        sentence = f"The model refused the request ({quote or status}); {advice}."
        if status not in (400, 422, 500):
            return ModelError(sentence)
        reason = re.sub(r"messages\.\d\S* ", "", quote)
        kind = ThinkingMissing if mentions(_THINKING_MISSING) else Unacceptable
        return kind(sentence, f"The model refused it ({reason})")
