import asyncio
import time

from selfwright_bot.app.lag import LoopLag


async def test_a_stall_of_the_loop_shows():
    lag = LoopLag()
    measuring = asyncio.create_task(lag.measure())
    await asyncio.sleep(0)
    assert lag.worst == 0
    time.sleep(0.2)
    while not lag.worst:
        await asyncio.sleep(0)
    measuring.cancel()
    assert lag.worst >= 0.15
