import asyncio

from selfwright_bot.base.tasks import Tasks


async def test_lasting_work_that_runs_again_is_still_not_waited_for():
    tasks, again = Tasks(on_disk_full=lambda: None), asyncio.Event()

    async def for_ever():
        again.set()
        await asyncio.Event().wait()

    tasks.ensure("key", lambda: asyncio.sleep(0), lasting=True)
    tasks.ensure("key", for_ever, lasting=True)
    await again.wait()

    await asyncio.wait_for(tasks.settled(), 5)

    assert tasks.is_running("key")
    await tasks.close()
