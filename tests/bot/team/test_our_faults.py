"""A fault of the bot's, or of its engine, costs no agent anything."""

import asyncio
import time
from unittest.mock import patch

import pytest

from selfwright_bot.base.errors import Refused
from selfwright_bot.domain.agents import MAIN
from selfwright_bot.domain.assignment import Stage
from selfwright_bot.domain.tools import Caller
from selfwright_bot.jobs.client import JobClient
from selfwright_bot.jobs.pending import NO_REDIS, WorkerFailed
from selfwright_bot.team.builder_tasks import MOST_REFUSALS, BuilderTasks
from selfwright_bot.team.registry import AgentRegistry
from selfwright_bot.team.task_queue import TaskQueue
from selfwright_workers.jobs import JobFailed, Outage
from tests.support.in_process import bot_in_process, settings_for


@pytest.fixture
async def team(tmp_path):
    """The bot, its registry and its builders' tasks."""
    with patch("selfwright_bot.team.feature.team_tools", return_value=[]) as tools:
        async with bot_in_process(settings_for(tmp_path, "local")) as bot:
            given = {type(each): each for each in tools.call_args.args}
            yield bot, given[AgentRegistry], given[BuilderTasks], given[TaskQueue]


def caller_in(bot, id):
    conversation = bot.store.conversations.get(id)
    agent = bot.store.agents.get(conversation.agent)
    return Caller(agent, conversation, bot.asker.cause, print, asyncio.Event())


async def create(bot, registry, name, role):
    main = bot.store.agents.get(MAIN)
    return await registry.create(main, name, "Do it well.", role, bot.asker.cause.sender, "")


async def test_a_creation_that_fails_leaves_no_folder(team, tmp_path):
    bot, registry, *_ = team
    with patch.object(bot.store.audit, "add", side_effect=OSError), pytest.raises(OSError):
        await create(bot, registry, "Cook", "specialist")
    assert not list(tmp_path.glob("agents/cook-*"))


async def test_a_retirement_that_fails_deletes_nothing(team, tmp_path):
    bot, registry, *_ = team
    agent = await create(bot, registry, "Cook", "specialist")
    with pytest.raises(OSError), bot.store.transaction():
        registry.retire(agent, "an admin")
        raise OSError
    await bot.settled()
    assert (tmp_path / "agents" / agent.id / "workspace").is_dir()
    registry.retire(agent, "an admin")
    await bot.settled()
    assert not (tmp_path / "agents" / agent.id).exists()


async def test_no_outage_and_no_fast_clock_counts_for_or_against_a_builder(team, tmp_path):
    async def ends_with_the_engine(self, job, progress=None):
        self.engine_outages += 1
        raise JobFailed("The container is gone.")

    bot, registry, tasks, waiting = team
    builder = await create(bot, registry, "Builder", "builder")
    with patch("selfwright_bot.turns.queue.TurnQueue.post"):  # The test acts as the builder.
        await waiting.add(caller_in(bot, bot.asker.conversation), builder, "Add a file.", [], None)
    (tmp_path / "agents" / builder.id / "draft/src/new.py").write_text("NEW = 1\n")
    task = bot.store.assignments.of(builder.id)
    troubles = [Outage("No Docker."), Outage(NO_REDIS), WorkerFailed("It died."), None]
    assert len(troubles) > MOST_REFUSALS
    with patch("selfwright_bot.turns.queue.TurnQueue.has_work", return_value=True):
        for trouble in troubles:
            with (
                patch.object(
                    JobClient, "run", autospec=True, side_effect=trouble or ends_with_the_engine
                ),
                pytest.raises(Refused, match="no fault of yours"),
            ):
                await tasks.report(caller_in(bot, task.conversation), "Done.")
        bot.store.assignments.save(
            bot.store.assignments.of(builder.id).model_copy(update={"deadline": 2 * time.time()})
        )
        tasks.reconcile()
    task = bot.store.assignments.of(builder.id)
    assert (task.stage, task.refusals) == (Stage.WORKING, 0)
    assert task.deadline < time.time() + 3600
