"""Runs a candidate's checks, and tells one that a change breaks from one that was broken."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from selfwright_bot.base.errors import Refused
from selfwright_bot.base.types import Progress
from selfwright_bot.changes.trials.check_shell import CheckShell
from selfwright_bot.changes.trials.trial import TrialResult
from selfwright_bot.containers.container import Unhealthy
from selfwright_bot.containers.runtime import Runtime
from selfwright_bot.domain.change import Change
from selfwright_bot.domain.checks import CheckResult, command_lines, output_lines
from selfwright_bot.store.agents import StoredRevision
from selfwright_bot.turns.tool_rules import ToolRules
from selfwright_workers.revision import Check

_MOST_SHOWN = 3


@dataclass(frozen=True)
class Baseline:
    """The revision without the change."""

    revision: StoredRevision
    approved: bool


class Checks:
    def __init__(self, runtime: Runtime, rules: ToolRules) -> None:
        self._runtime = runtime
        self._rules = rules

    async def run(
        self,
        change: Change,
        checks: Sequence[Check],
        tried: TrialResult,
        base: Baseline,
        progress: Progress,
        *,
        approved: bool,
    ) -> list[CheckResult]:
        """Raises `Refused` if a new one fails, or if the change breaks an earlier one."""
        progress("Running the checks")
        agent = change.agent
        results = await self._in(tried.candidate, agent, checks, approved, tried.waiting)
        for check, result in results.items():
            if result.outcome == "failed" and tried.is_unfinished:
                needs = "the steps of the build that wait for approval"
                results[check] = CheckResult(check=check, outcome="waits", needs=needs)
        failed = [each for each in results.values() if each.outcome == "failed"]
        if new := [each for each in failed if each.check not in base.revision.content.checks]:
            raise Refused("\n".join(["Its check failed.", *_shown(new)]))
        if failed:
            progress("A check failed. Running it without the change")
            for check in await self._failing_in(base, agent, [each.check for each in failed]):
                results[check] = results[check].model_copy(update={"outcome": "failed before"})
        if broken := [each for each in results.values() if each.outcome == "failed"]:
            raise Refused(_breaks(broken, change))
        return list(results.values())

    async def _failing_in(self, base: Baseline, agent: str, checks: list[Check]) -> list[Check]:
        try:
            results = await self._in(base.revision, agent, checks, base.approved, {})
        except Unhealthy:
            return checks  # What is live does not even start, and this change may be the cure.
        return [check for check, result in results.items() if result.outcome == "failed"]

    async def _in(
        self,
        revision: StoredRevision,
        agent: str,
        checks: Sequence[Check],
        approved: bool,
        waiting: Mapping[str, str],
    ) -> dict[Check, CheckResult]:
        shell = CheckShell(self._runtime, self._rules, agent, revision, approved, waiting)
        async with shell.open():
            return {check: await shell.run(check) for check in checks}


def _shown(results: list[CheckResult]) -> list[str]:
    return [
        line
        for each in results[:_MOST_SHOWN]
        for line in (f"{each.check.key}:", *command_lines(each.check), *output_lines(each))
    ]


def _breaks(broken: list[CheckResult], change: Change) -> str:
    ids = ", ".join(f'"{each.check.key.removeprefix("check ")}"' for each in broken)
    what = "an earlier check, which passes" if len(broken) == 1 else "earlier checks, which pass"
    advice = f"If that is meant, ask again with drop_checks: [{ids}]. The admins will see that."
    if change.is_upgrade:
        advice = (
            f"Ask the agent to mend what fails, or to drop {ids} with drop_checks. "
            "The upgrade then follows by itself."
        )
    return "\n".join([f"It breaks {what} without it.", *_shown(broken), advice])
