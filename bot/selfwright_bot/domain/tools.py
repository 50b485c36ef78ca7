"""A tool that the bot runs itself, and not the agent's container."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Generic, TypeVar, get_args

from pydantic import BaseModel, ConfigDict

from selfwright_bot.base.types import Json, Progress
from selfwright_bot.domain.agents import Agent, AgentRole, Conversation, Space
from selfwright_bot.domain.chat import Message


class Arguments(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)


Given = TypeVar("Given", bound=Arguments)
EVERY_ROLE: tuple[AgentRole, ...] = get_args(AgentRole)


@dataclass(frozen=True)
class Caller:
    agent: Agent
    conversation: Conversation
    cause: Message
    progress: Progress
    answered: asyncio.Event = field(default_factory=asyncio.Event)  # To the agent that asked.
    approval: str = ""  # The card of the call, if that waited and has been approved.
    approver: str = ""  # The id of whoever tapped it.

    @property
    def space(self) -> Space:
        return self.conversation.space(self.cause)


@dataclass(frozen=True)
class BotTool(Generic[Given]):
    name: str
    description: str
    arguments: type[Given]
    run: Callable[[Caller, Given], Awaitable[Json]]  # May raise `Refused`.
    roles: tuple[AgentRole, ...] = ("main", "specialist")
    is_offered: bool = True  # If not, a model that remembers it can still call it.
