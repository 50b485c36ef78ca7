"""Who may talk and approve, as a feature."""

from selfwright_bot.chat import access_requests, setup_card
from selfwright_bot.chat.access import Access
from selfwright_bot.chat.access_requests import AccessRequests
from selfwright_bot.chat.role_commands import role_commands
from selfwright_bot.chat.setup_card import SetupCards
from selfwright_bot.domain.feature import CardKind, Feature


def access_feature(access: Access, requests: AccessRequests, setup_cards: SetupCards) -> Feature:
    return Feature(
        commands=role_commands(access),
        cards=[
            CardKind(access_requests.KIND, requests.vet, requests.decide),
            CardKind(setup_card.KIND, setup_cards.vet, setup_cards.decide),
        ],
        reconcile=[requests.reconcile],
    )
