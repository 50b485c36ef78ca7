"""Hands each tap to the feature whose card it is on, if it would count."""

import logging
from collections.abc import Iterable

from selfwright_bot.base.errors import Refused
from selfwright_bot.chat.access import Access, is_person
from selfwright_bot.domain.chat import Tap
from selfwright_bot.domain.feature import CardKind
from selfwright_bot.store.audit import Audit

log = logging.getLogger(__name__)

NOT_MINE = "This card is not one of mine, so it can't be answered."


class Cards:
    def __init__(self, kinds: Iterable[CardKind], access: Access, audit: Audit) -> None:
        self._kinds = {kind.name: kind for kind in kinds}
        self._access = access
        self._audit = audit

    def refusal(self, tap: Tap) -> str | None:
        """Why this tap would not count, if so."""
        try:
            self._vet(tap)
        except Refused as refusal:
            log.warning("Refused a tap by %s on %r: %s", tap.sender.id, tap.card, refusal)
            self._audit.add(str(tap.sender), "tap refused", f"{tap.card[:64]}: {refusal}")
            return str(refusal)
        return None

    def would_count(self, tap: Tap) -> bool:
        """For a tap that nobody has made, so that a refusal is not recorded."""
        try:
            self._vet(tap)
        except Refused:
            return False
        return True

    def decide(self, tap: Tap) -> str:
        """For a tap that has no refusal."""
        return self._kind(tap).decide(tap)

    def add_reason(self, tap: Tap) -> bool:
        """Whether its reason was taken, for a card that is rejected already."""
        return self._is_open_to(tap) and self._kind(tap).add_reason(tap)

    def _vet(self, tap: Tap) -> None:
        if not self._is_open_to(tap):
            hidden = "" if is_person(tap.sender.id) else ", and under their own name"
            raise Refused(f"Only an admin can answer this card{hidden}.")
        kind = self._kind(tap)
        if tap.choice and tap.choice not in kind.choices:
            raise Refused("This card has no such button.")
        kind.vet(tap)

    def _is_open_to(self, tap: Tap) -> bool:
        kind = self._kinds.get(tap.card.partition(":")[0])
        return bool(kind and not kind.admins_only) or self._access.is_admin(tap.sender.id)

    def _kind(self, tap: Tap) -> CardKind:
        if kind := self._kinds.get(tap.card.partition(":")[0]):
            return kind
        raise Refused(NOT_MINE)
