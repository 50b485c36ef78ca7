"""An event loop whose clock jumps to its next timer, so that a wait of hours takes no time."""

import asyncio


class _Loop(asyncio.SelectorEventLoop):
    def __init__(self):
        super().__init__()
        self._now, select = 0.0, self._selector.select

        def skip(timeout):
            assert timeout is not None, "Everything waits, and nothing will ever happen."
            self._now += timeout
            return select(0)

        self._selector.select = skip

    def time(self):
        return self._now


def run_fast(coroutine):
    with asyncio.Runner(loop_factory=_Loop) as runner:
        return runner.run(coroutine)
