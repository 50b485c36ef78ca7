"""The tokens that one call to the model took."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Usage:
    input: int = 0  # Not counting the cached tokens.
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
