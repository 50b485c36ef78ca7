import asyncio
import os
import re

import pytest

from selfwright_bot.base import compute as module
from selfwright_bot.base.compute import SMALL, TooHeavy, compute


async def test_only_large_work_goes_to_another_process():
    assert await compute(os.getpid, size=SMALL) == os.getpid()
    assert await compute(os.getpid, size=SMALL + 1) != os.getpid()


async def test_the_error_of_the_work_is_raised_as_it_is():
    with pytest.raises(ValueError, match="invalid literal"):
        await compute(int, "one", size=SMALL + 1)


async def test_endless_work_is_ended_and_the_next_is_done(monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(TooHeavy, match="Try a smaller part"):
        patch.setattr(module, "MOST_SECONDS", 1)
        await compute(re.match, "(a+)+$", "a" * 100 + "b", size=SMALL + 1)
    assert await compute(len, "four", size=SMALL + 1) == 4


async def test_work_that_nobody_waits_for_is_ended(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    process = await compute(os.getpid, size=SMALL + 1)
    work = asyncio.create_task(compute(pipe.read_text, size=SMALL + 1))
    with await asyncio.to_thread(pipe.open, "w"):  # It opens once the work has begun.
        work.cancel()
        with pytest.raises(asyncio.CancelledError):
            await work
        with pytest.raises(ProcessLookupError):
            os.kill(process, 0)
