"""Loads large libraries with less time and memory. docs/architecture.md has the figures."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def importing_without(*unwanted: str) -> Iterator[None]:
    """Imports inside this find the `unwanted` modules missing, unless those are loaded already."""
    hidden = [name for name in unwanted if name not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]  # None means missing.
    gc.disable()  # What an import creates is never freed, so collecting would only take time.
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
        for name in hidden:
            del sys.modules[name]
