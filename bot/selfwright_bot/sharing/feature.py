"""What `selfwright import` asks of the bot."""

from selfwright_bot.changes.feature import ChangesFeature
from selfwright_bot.chat.access import Access
from selfwright_bot.containers.runtime import Runtime
from selfwright_bot.domain.feature import Feature
from selfwright_bot.sharing.importing import Imports
from selfwright_bot.store.store import Store


def sharing_feature(
    store: Store, runtime: Runtime, changes: ChangesFeature, access: Access
) -> Feature:
    imports = Imports(store, runtime, changes, access)
    return Feature(controls={"import": imports.offer, "import outcome": imports.outcome})
