from contextlib import closing

from selfwright_bot.app.sandbox import choose_sandbox, wanted_sandbox
from selfwright_bot.base.settings import Settings
from selfwright_bot.store.store import Store


async def test_it_is_chosen_with_no_probe_and_never_by_auto(tmp_path):
    needed = {"namespace": "agents", "pod_image": "ours", "registry": "registry.example.com"}
    settings = Settings(home=tmp_path, sandbox="kubernetes", link_address="bot:7443", **needed)
    with closing(Store(tmp_path)) as store:
        assert await choose_sandbox(settings, store, jobs=None) == "kubernetes"
        assert store.installation.sandbox() == "kubernetes"
        assert wanted_sandbox(settings.model_copy(update={"sandbox": "auto"}), store) == "auto"
