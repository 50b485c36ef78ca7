"""Prometheus metrics. They are read off the store at each scrape, so a restart resets none."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from selfwright_bot.base.types import Json
from selfwright_bot.containers.supervisor import SERVER_STATES, STATES
from selfwright_bot.domain.change import State
from selfwright_bot.store.store import Store


def metrics(status: Json, lag: float, store: Store) -> bytes:
    registry = CollectorRegistry()
    ProcessCollector(registry=registry)
    registry.register(_BotCollector(status, lag, store))
    return generate_latest(registry)


@dataclass(eq=False)
class _BotCollector(Collector):
    status: Json
    lag: float
    store: Store

    def collect(self) -> Iterator[Metric]:
        status = self.status
        for name, text, value in (
            ("problems", "What /healthz finds wrong", len(status["problems"])),
            ("conversations_waiting", "With a turn open or due", status["conversations_waiting"]),
            ("chats_behind", "Chats with a post that is not delivered yet", status["chats_behind"]),
            ("today_dollars", "The estimated cost of this UTC day", status["dollars_today"]),
            ("cap_dollars", "The cap on that", status["dollars_cap"]),
            ("event_loop_lag_seconds", "Its longest delay in the last minute", self.lag),
        ):
            yield GaugeMetricFamily(f"selfwright_{name}", text, value)
        yield _gauge("chat_connected", "1 while messages come in", "platform", status["chats"])
        agents = dict.fromkeys(STATES, 0) | Counter(status["agents"].values())
        yield _gauge("agents", "Agents in each state", "state", agents)
        servers = dict.fromkeys(SERVER_STATES, 0) | Counter(status.get("servers", {}).values())
        yield _gauge("isolated_servers", "Isolated MCP servers in each state", "state", servers)
        changes = {state.value: 0 for state in State} | self.store.changes.counts()
        yield _gauge("changes", "Changes in each state", "state", changes)

        labels = ["agent", "direction"]
        tokens = CounterMetricFamily("selfwright_tokens", "Cached ones too", labels=labels)
        cost = CounterMetricFamily("selfwright_cost_dollars", "An estimate", labels=["agent"])
        for total in self.store.spending.totals("", "agent"):
            tokens.add_metric([total.name, "in"], total.tokens_in)
            tokens.add_metric([total.name, "out"], total.tokens_out)
            cost.add_metric([total.name], total.dollars)
        yield from (tokens, cost)


def _gauge(name: str, text: str, label: str, values: Mapping[str, int]) -> Metric:
    gauge = GaugeMetricFamily(f"selfwright_{name}", text, labels=[label])
    for key, value in values.items():
        gauge.add_metric([key], value)
    return gauge
