"""What one call to a model or a paid service took."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Usage:
    input: int = 0  # Not counting the cached tokens.
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    hour_write: int = 0  # Those of `cache_write` that are kept for an hour, at a higher price.
    fee: float = 0  # In dollars, for what is not paid by the token.

    @property
    def prompt(self) -> int:
        return self.input + self.cache_read + self.cache_write
