"""Type aliases that all layers share."""

from collections.abc import Callable
from typing import Any

Json = dict[str, Any]
Progress = Callable[[str], None]  # Takes a line on what is being done.
