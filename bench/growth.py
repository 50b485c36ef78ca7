"""The warm reply at the usual size and at ten times it, and while a build runs."""

import os
import signal
from contextlib import contextmanager
from statistics import quantiles

import rq
from redis import Redis

from bench import seeds
from bench.bots import Bot, bare, ours
from bench.footprint import total
from bench.packages import install, open_card, undo
from bench.replies import middle, warm_turns, warm_up
from bench.report import GROWTH, Row, compared, duration, megabytes, tell
from bench.standins import ASKED, Exchange
from selfwright_workers.folders import Folders
from selfwright_workers.wire import BUILD, Keys

# Tiny, with no dependencies and no scripts. There are more than an image may have layers.
_LAYERS = """
    isarguments isarray isarraylike isarraylikeobject isboolean isdate iselement isempty isequal
    isequalwith iserror isfinite isfunction isinteger islength ismap ismatch ismatchwith isnan
    isnative isnil isnull isnumber isobject isobjectlike isplainobject isregexp issafeinteger isset
    isstring issymbol istypedarray isundefined toarray tofinite tointeger tolower tonumber topairs
    topath toplainobject tosafeinteger tostring toupper
"""
_SEEDED = "written through the store's classes while the bot is stopped"


def _count(options):
    return 2 if options.quick else 15


def _tenfold(options, name, usual, grow):
    """Returns the row, and how many messages the model was last sent."""
    usual = 2 if options.quick else usual
    sizes, medians = (usual, usual * (2 if options.quick else 10)), []
    with ours(options) as bot:
        for have, want in zip((0, usual), sizes, strict=True):
            grow(bot, have, want)
            speaker = bot, bot.people[0]
            warm_up(speaker)
            with bot.profiled(f"{name.replace(' ', '-')}-{want}"):
                medians += map(middle, warm_turns(_count(options), speaker))
            tell(f"  {want:,} {name}: {duration(medians[-1])}")
        history = bot.model.history
    row = compared(f"{sizes[1]:,} {name}, against {usual:,}", *medians[::-1], 1.5, table=GROWTH)
    return row, history


def agents(options):
    held = []

    def grow(bot, have, want):
        seeds.agents(bot, have, want)
        held.append(f"{megabytes(total(bot).pss)} with {want}")

    yield _tenfold(options, "running agents", 10, grow)[0]
    yield (
        f"Agents are {_SEEDED}. Each then runs a command in a real container, which stays up. "
        f"All processes hold {' and '.join(held)}."
    )


def conversations(options):
    yield _tenfold(options, "conversations", 1000, seeds.conversations)[0]
    yield f"Conversations, of {seeds.TURNS_IN_EACH} turns each, are {_SEEDED}."


def turns(options):
    row, history = _tenfold(options, "turns in one conversation", 200, seeds.turns)
    yield row
    yield f"Earlier turns are {_SEEDED}. The last request to the model held {history:,} messages."


def files(options):
    """Two bots are asked in turn, so that noise falls on both alike."""
    count, few, many = (2, 2, 4) if options.quick else (30, 100, 1000)
    kinds = (Bot.question, "A reply", 1.5), (Bot.tool_request, "A tool call", 1.2)
    with ours(options) as bot, ours(options) as usual:
        seeds.files(bot, many)
        seeds.files(usual, few)
        speakers = [(each, each.people[0]) for each in (bot, usual)]
        for kind, words, most in kinds:
            warm_turns(2, *speakers, kind=kind)
            with bot.profiled(f"files-{kind.__name__}"):
                medians = map(middle, warm_turns(count, *speakers, kind=kind))
            yield compared(f"{words} over {many:,} notes, against {few}", *medians, most)
    yield (
        f"Notes, of 1 kB each, are written into the workspace while the bot is stopped. Each "
        f"figure is the median of {count} turns, from the message to the reply."
    )


def revisions(options):
    names = [f"lodash.{name}" for name in _LAYERS.split()]
    most_real = 2 if options.quick else 200 if options.all_real else len(names)
    layers = []  # After each real change.

    def grow(bot, have, want):
        while len(layers) < min(want, most_real):
            beyond = len(layers) - len(names)
            if beyond >= 0 and beyond % 2 == 0:
                undo(bot)
            else:
                install(bot, bot.people[1 + len(layers) % 50], "npm", names[min(beyond, -1)])
            image = bot.engine.inspect_image(bot.installation.image())
            layers.append(len(image["RootFS"]["Layers"]))
            tell(f"  change {len(layers)}: {layers[-1]} layers")
        seeds.revisions(bot, len(layers), want)

    yield _tenfold(options, "revisions", 20, grow)[0]
    yield (
        f"{len(layers)} revisions are real changes: asked for, built, approved and used. The first "
        f"{min(len(layers), len(names))} each add an npm package. The image had at most "
        f"{max(layers)} layers, and {layers[-1]} at the end. Any further ones are {_SEEDED}."
    )


def build(options):
    package = "tree" if options.quick else "ffmpeg"
    with ours(options) as bot, bare() as floor:
        speakers = [(each, each.people[0]) for each in (bot, floor)]
        warm_up(*speakers)
        quiet = warm_turns(_count(options), *speakers)
        with _build_worker_held(bot):
            bot.exchange(Exchange(bot.people[1], f"install apt {package}", ASKED))
            waiting = warm_turns(_count(options), *speakers)
        with bot.profiled("build"):
            busy = warm_turns(2 * _count(options), *speakers, until=lambda: open_card(bot))
        with bot.store() as store:
            [change] = store.changes.recent(1)
        assert all(busy) and not change.outcome, f"No turn met the build. {change.outcome}"
    most = quantiles((each.seconds for each in quiet[0]), method="inclusive")[2]
    for how, (our, _) in {"in the queue": waiting, "running on the same cores": busy}.items():
        name, met = f"A build {how}, against none", middle(our) <= most
        yield Row(name, middle(our), middle(quiet[0]), "no slower", met, table=GROWTH)
    yield (
        f"The build is a real one of {package}. Its worker is held at first, so that the job "
        f"has to wait. Then {len(busy[0])} turns fell within its run, which "
        f"took the bare bot from {duration(middle(quiet[1]))} to {duration(middle(busy[1]))}. "
        f"No slower means within the quiet turns' upper quartile, {duration(most)}."
    )


@contextmanager
def _build_worker_held(bot):
    folders = Folders(bot.installation.home.resolve())
    queue = Keys(folders, None).queue(BUILD)
    with Redis(unix_socket_path=str(folders.runtime / "redis.sock")) as redis:
        [pid] = [each.pid for each in rq.Worker.all(redis) if queue in each.queue_names()]
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)
