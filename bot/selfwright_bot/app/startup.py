"""Starts what the bot stands on, then the bot itself, and stops it all in the reverse order."""

from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import Any

from selfwright_bot.app import control
from selfwright_bot.app.bot import Bot
from selfwright_bot.app.sandbox import choose_sandbox
from selfwright_bot.base.errors import CannotStart, DiskFull
from selfwright_bot.base.settings import Settings
from selfwright_bot.cluster.gateway import Gateway
from selfwright_bot.cluster.volumes import VolumeWorkspaces
from selfwright_bot.containers.activity import ActivityRecorder
from selfwright_bot.containers.runtime import Runtime
from selfwright_bot.containers.shipped import shipped_revision
from selfwright_bot.containers.skill_folders import SkillFolders
from selfwright_bot.containers.workspaces import LocalWorkspaces
from selfwright_bot.domain.agents import MAIN
from selfwright_bot.domain.feature import Feature
from selfwright_bot.jobs.client import JobClient
from selfwright_bot.model.models import Models
from selfwright_bot.oauth.keyring import Keyring
from selfwright_bot.platforms.adapter import Adapter
from selfwright_bot.proxy.authority import Authority
from selfwright_bot.proxy.registries import Registries
from selfwright_bot.proxy.server import Proxy
from selfwright_bot.services import ensure_programs, running_services
from selfwright_bot.store.store import Store
from selfwright_bot.store.vault import Vault
from selfwright_workers.jobs import JobFailed


@asynccontextmanager
async def running_bot(
    settings: Settings, models: Models | None, adapters: Sequence[Adapter[Any]], *extra: Feature
) -> AsyncIterator[Bot]:
    ensure_programs(settings)
    folders = settings.folders
    async with AsyncExitStack() as stack:
        redis_url = await stack.enter_async_context(running_services(settings))
        jobs = JobClient(redis_url, folders, settings.registry)
        stack.push_async_callback(jobs.close)
        store = Store(folders.home)
        stack.callback(store.close)
        for adapter in adapters:
            stack.push_async_callback(adapter.close)
            await adapter.connect()
            store.set_account(adapter.platform, adapter.account)
        if not store.agents.all():
            with store.transaction():
                store.agents.add(
                    MAIN, MAIN, store.agents.add_revision(shipped_revision(), None).id, "main", None
                )

        vault = Vault(folders.home)
        asks = settings.network == "ask"
        proxy = Proxy(Registries(), ca_bundle=settings.ca_bundle, approved_hosts_only=asks)
        activity = ActivityRecorder(store, vault)
        stack.callback(activity.store_repeats)
        authority = Authority(folders.home)
        try:
            sandbox = await choose_sandbox(settings, store, jobs)
            gateway, volumes = None, None
            if sandbox == "kubernetes":
                gateway, volumes = await stack.enter_async_context(
                    _on_cluster(settings, jobs, authority)
                )
            runtime = Runtime(
                folders,
                jobs,
                sandbox,
                proxy,
                vault,
                Keyring(folders.home, store, proxy, vault),
                store.audit,
                activity,
                authority,
                SkillFolders(folders, store.skills),
                volumes or LocalWorkspaces(folders),
                gateway,
                team_mode=settings.mode == "team",
            )
            bot = Bot(
                settings, store, runtime, models, {each.platform: each for each in adapters}, extra
            )
            stack.push_async_callback(bot.supervisor.pool.close)
            stack.push_async_callback(bot.tasks.close)
            await bot.supervisor.open()
        except JobFailed as failure:
            raise CannotStart(str(failure)) from None
        for adapter in adapters:
            await adapter.set_commands(bot.commands.menu, bot.commands.for_admins)
        await stack.enter_async_context(control.answering(folders, bot.controls))
        if store.installation.is_running():  # Any turn that was open may be what killed the bot.
            for conversation in store.conversations.with_work():
                store.conversations.count_interruption(conversation.id)
        store.installation.set_running(True)
        bot.outbox.retry_cards()
        bot.reconcile()
        yield bot
        with suppress(DiskFull):
            store.installation.set_running(False)


@asynccontextmanager
async def _on_cluster(
    settings: Settings, jobs: JobClient, authority: Authority
) -> AsyncIterator[tuple[Gateway, VolumeWorkspaces]]:
    assert settings.link_address
    gateway, shares_team = Gateway(settings.folders, authority), bool(settings.team_storage_class)
    volumes = VolumeWorkspaces(settings.folders, jobs, gateway, shares_team=shares_team)
    async with gateway.listening(int(settings.link_address.rpartition(":")[2])):
        await volumes.open()
        yield gateway, volumes
