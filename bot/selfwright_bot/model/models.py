"""The models that the operator has set: whose is which, their queues, and the fallback."""

import time
from collections.abc import Sequence

from selfwright_bot.base.errors import Refused
from selfwright_bot.model.limiter import Limiter
from selfwright_bot.model.protocol import Model

FALLBACK_SECONDS = 300


class Models:
    def __init__(self, offered: Sequence[Model], fallback: Model | None = None) -> None:
        """The first of those offered is the default."""
        self.default, self.fallback = offered[0], fallback
        self.offered = {model.name: model for model in offered}
        self.all = self.offered | ({fallback.name: fallback} if fallback else {})
        self.limiters = {name: Limiter() for name in self.all}  # Each has its own rate limit.
        self._down_until: dict[str, float] = {}

    def named(self, name: str) -> str:
        """The name as it is stored, which is empty for the default."""
        if name in ("", "default", self.default.name):
            return ""
        if name not in self.offered:
            raise Refused(
                f"That model is not offered. Choose from: {', '.join(self.offered)}. "
                "Whoever runs Selfwright can add one to SELFWRIGHT_MODELS."
            )
        return name

    def own(self, name: str) -> Model:
        """An agent whose model is no longer offered has the default."""
        return self.offered.get(name, self.default)

    def answering(self, own: Model) -> Model:
        is_down = time.monotonic() < self._down_until.get(own.name, 0)
        return self.fallback if is_down and self.fallback else own

    def fall_back(self, own: Model) -> Model | None:
        """Note that it is down. Returns the model that answers for it for a while, if any can."""
        if not self.fallback or self.fallback is own:
            return None
        self._down_until[own.name] = time.monotonic() + FALLBACK_SECONDS
        return self.fallback

    def try_again(self, own: Model) -> None:
        self._down_until.pop(own.name, None)
