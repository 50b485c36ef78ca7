"""What all containers share."""

from dataclasses import dataclass

from selfwright_bot.cluster.gateway import Gateway
from selfwright_bot.containers.activity import ActivityRecorder
from selfwright_bot.containers.skill_folders import SkillFolders
from selfwright_bot.containers.workspaces import Workspaces
from selfwright_bot.jobs.client import JobClient
from selfwright_bot.oauth.keyring import Keyring
from selfwright_bot.proxy.authority import Authority
from selfwright_bot.proxy.server import Proxy
from selfwright_bot.store.audit import Audit
from selfwright_bot.store.vault import Vault
from selfwright_workers.folders import Folders
from selfwright_workers.jobs import SandboxKind


@dataclass(frozen=True)
class Runtime:
    folders: Folders
    jobs: JobClient
    sandbox: SandboxKind
    proxy: Proxy
    vault: Vault
    keyring: Keyring
    audit: Audit
    activity: ActivityRecorder
    authority: Authority
    skills: SkillFolders
    workspaces: Workspaces
    gateway: Gateway | None  # Where containers run on other machines.
    team_mode: bool = False
