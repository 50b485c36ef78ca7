"""/model."""

from selfwright_bot.base.errors import Refused
from selfwright_bot.domain.agents import Agent, title
from selfwright_bot.domain.feature import Command, Feature, Invocation
from selfwright_bot.model.models import Models
from selfwright_bot.store.store import Store
from selfwright_bot.turns.queue import NO_KEY


def model_feature(store: Store, models: Models | None) -> Feature:
    def model(call: Invocation) -> str:
        if not models:
            raise Refused(NO_KEY)
        agent, sender = _agent(store, call), call.message.sender
        if not call.words:
            return _described(models, agent)
        if not (call.by_admin or agent.creator == sender.id):
            raise Refused("Only an admin, or whoever created an agent, can change its model.")
        store.agents.set_model(agent.id, name := models.named(call.words[0]))
        chosen = models.own(name).name
        store.audit.add(str(sender), "model set", f"{agent.id}: {chosen}")
        return f"{title(agent.name)} now uses {chosen}, in all of its conversations."

    help = "Show the model. Admins, and an agent's creator: /model NAME [AGENT] changes it"
    return Feature(commands=[Command("model", help, model)])


def _agent(store: Store, call: Invocation) -> Agent:
    if not (word := " ".join(call.words[1:]).lower()):
        return store.agents.get(call.conversation.agent)
    known = store.agents.known_to(call.conversation.space().audience)
    found = [agent for agent in known if word in (agent.id, agent.name.lower())]
    if len(found) != 1:
        raise Refused("Name one agent, by its id if two have that name. /agents lists them.")
    return found[0]


def _described(models: Models, agent: Agent) -> str:
    own = models.own(agent.model)
    lines = [f"{title(agent.name)} uses {own.name}."]
    if agent.model and agent.model != own.name:
        lines.append(f"It was set to {agent.model}, which is no longer offered.")
    if (answering := models.answering(own)) is not own:
        lines.append(f"That is failing, so {answering.name} answers for now.")
    elif models.fallback and models.fallback is not own:
        lines.append(f"In an outage, {models.fallback.name} takes over.")
    if others := [name for name in models.offered if name != own.name]:
        lines.append(f"Also offered: {', '.join(others)}. /model NAME changes to one.")
    else:
        lines.append("No other is offered. Whoever runs Selfwright can set SELFWRIGHT_MODELS.")
    return "\n".join(lines)
