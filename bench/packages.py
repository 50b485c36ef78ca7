"""How soon a package is in use, against building the whole list again."""

import os
import subprocess
import time
import uuid
from typing import NamedTuple

from bench.bots import ours
from bench.report import Row, compared, duration
from bench.standins import Exchange
from selfwright_bot.domain.change import MOVING, State
from selfwright_workers.sandboxes.docker_images import APT_VOLUME
from selfwright_workers.sandboxes.network import proxies
from tests.installation import PATIENCE
from tests.support.machine import eventually

# Each with a command that fails without it.
_REAL = {"ffmpeg": "ffmpeg -version", "ripgrep": "rg --version", "fd-find": "fdfind --version"}
_SMALL = {"tree": "tree --version", "ed": "ed --version", "hello": "hello"}


class Moments(NamedTuple):
    asked: float
    tapped: float
    used: float  # The model has the output of the package's command.
    shown: float


def open_card(bot):
    shown = bot.telegram.shown(bot.telegram.dm(bot.admin))
    return next((each for each in shown if each.buttons and each.id not in bot.tapped), None)


def install(bot, person, manager, name, proof=None):
    """A person asks the agent, an admin approves at once, and the agent uses the package."""
    proof = proof or f"test -d /opt/packages/npm/node_modules/{name}"
    mark = f"{name} works {next(bot.numbers)}"
    bot.model.once_live = f"{proof} >/dev/null && echo {mark}"
    request = Exchange(person, f"install {manager} {name}", f"It printed {mark}")
    bot.telegram.begin(request)
    card = bot.telegram.wait_for(lambda: open_card(bot), PATIENCE)
    bot.tapped.add(card.id)
    tapped = time.perf_counter()
    bot.telegram.tap(bot.admin, card, "Approve")
    bot.telegram.finish(request)
    return Moments(request.began, tapped, bot.model.asked_at, request.ended)


def undo(bot):
    with bot.store() as store:
        [last] = store.changes.recent(1)
        bot.telegram.say(bot.admin, bot.telegram.dm(bot.admin), f"/undo {last.id}")
        undone = eventually(lambda: store.changes.get(last.id).state is State.UNDONE)
        assert undone and not store.changes.having(MOVING), bot.telegram.summary()[-3000:]


def packages(options):
    chosen = _SMALL if options.quick else _REAL
    first, second, third = chosen
    with ours(options) as bot:
        foundation, moments = bot.installation.image(), []
        [tag] = [t for t in bot.engine.inspect_image(foundation)["RepoTags"] if "-foundation:" in t]
        lists = f"{APT_VOLUME}-{tag.partition(':')[2]}"
        for person, (name, proof) in zip(bot.people, chosen.items(), strict=False):
            time.sleep(3)  # For the clean-up after a change, and the admin's chat to rest.
            if name != second:
                for volume in bot.engine.volumes({"name": lists})["Volumes"] or ():
                    bot.engine.remove_volume(volume["Name"])
            with bot.profiled(name):
                moments.append(install(bot, person, "apt", name, proof))
    one, both = (_plain_build(foundation, names) for names in ([first], [first, second]))
    big, small, later = moments
    name, seconds = f"Approve tap to the agent using {first}", big.used - big.tapped
    yield Row(name, seconds, one, "at most 500 ms", seconds <= 0.5)
    name = f"Request to live for {first}, with an instant tap"
    yield compared(name, big.used - big.asked, one, 1)
    name = f"Adding {second} once {first} is there, request to live"
    yield compared(name, small.used - small.asked, both, 1 / 6)
    name = f"The same for {third}, when Debian's lists are over an hour old"
    yield compared(name, later.used - later.asked, both, 1 / 6)
    yield (
        "Packages: one run each. Our clock stops when the model has the output of the new command. "
        f"Its reply showed {duration(big.shown - big.used)} later for {first}, and "
        f"{duration(small.shown - small.used)} later for {second}. The floor is `docker build "
        "--no-cache` of one apt-get step with the whole list, on the agent's first image. It runs "
        "after ours, so a mirror's cache can only favour it."
    )


def _plain_build(image, names):
    dockerfile = (
        f"FROM {image}\nRUN apt-get update && DEBIAN_FRONTEND=noninteractive apt-get install --yes "
        f"--no-install-recommends {' '.join(names)} && rm -rf /var/lib/apt/lists/*\n"
    )
    tag = f"selfwright-bench-floor:{uuid.uuid4().hex[:12]}"
    command = ["docker", "build", "--no-cache", "--force-rm", "--tag", tag]
    command += [f"--build-arg={name}" for name in proxies(shares_loopback=False)]
    if network := os.environ.get("SELFWRIGHT_BUILD_NETWORK"):
        command.append(f"--network={network}")
    began = time.perf_counter()
    built = subprocess.run([*command, "-"], input=dockerfile, text=True, capture_output=True)
    seconds = time.perf_counter() - began
    assert built.returncode == 0, built.stdout[-2000:] + built.stderr[-2000:]
    subprocess.run(["docker", "rmi", tag], check=True, stdout=subprocess.DEVNULL)
    return seconds
