"""From a model's arguments to the checks that a request adds and drops."""

from collections.abc import Iterable

from selfwright_bot.base.errors import Refused
from selfwright_bot.domain.text import visible
from selfwright_workers.revision import Check, Revision

MOST_CHECKS = 30
LONGEST_CHECK = 2000


def wanted_check(command: str) -> dict[str, Check]:
    if not (command := command.replace("\r\n", "\n").strip()):
        return {}
    if len(command) > LONGEST_CHECK:
        raise Refused(f"The check is over {LONGEST_CHECK:,} characters. Shorten it.")
    if visible(command) != command:
        raise Refused("The check holds an invisible character. Write it as an escape.")
    check = Check(command=command)
    return {check.key: check}


def dropped_checks(names: Iterable[str], live: Revision) -> dict[str, None]:
    """Each is named as the agent is shown it, by its id alone, or by its command."""
    known = {
        name: check.key
        for check in live.checks
        for name in (check.key, check.key.removeprefix("check "), check.command)
    }
    try:
        return {known[name.strip()]: None for name in names}
    except KeyError as unknown:
        held = ", ".join(check.key for check in live.checks) or "none"
        raise Refused(
            f"drop_checks: you have no check {unknown.args[0][:80]!r}. You have: {held}."
        ) from None


def require_room(wanted: Revision, live: Revision) -> None:
    if len(wanted.checks) > max(MOST_CHECKS, len(live.checks)):
        raise Refused(
            f"An agent can have {MOST_CHECKS} checks. Name one that matters less in drop_checks, "
            "or join two in one command. list_environment shows them."
        )
