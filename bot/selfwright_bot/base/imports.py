"""For the large libraries, which would take more time and memory to load than they need."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def lean(*unwanted: str) -> Iterator[None]:
    """Imports inside this find the `unwanted` modules missing, unless those are loaded already."""
    hidden = [name for name in unwanted if name not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]  # None means missing.
    gc.disable()  # What a library makes is for good, so collecting it would only take time.
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
        for name in hidden:
            del sys.modules[name]
