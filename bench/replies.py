"""How soon a reply shows: warm, in a crowd, and from a stopped agent. And what is sent for it."""

import subprocess
import time
from statistics import median

from bench.bots import Bot, bare, ours
from bench.report import Row, compared, duration
from tests.support.machine import eventually

APART = 1.2
_WARM_UPS = 2
_IDLE_SECONDS = 1.2


def warm_turns(count, *speakers, until=lambda: False, kind=Bot.question):
    """The exchanges of each bot and person. They alternate, so that noise falls on all alike."""
    taken = [[] for _ in speakers]
    share = APART / len(speakers)
    for _ in range(count):
        for exchanges, (bot, person) in zip(taken, speakers, strict=True):
            bot.exchange(question := kind(bot, person))
            time.sleep(share / 2)
            bot.check()
            if until():
                return taken
            exchanges.append(question)
            time.sleep(max(0, question.ended + share - time.perf_counter()))
    return taken


def warm_up(*speakers):
    warm_turns(_WARM_UPS, *speakers)


def middle(exchanges):
    return median(each.seconds for each in exchanges)


def warm(options):
    count = 3 if options.quick else 30
    with ours(options) as bot, bare() as floor:
        speakers = [(each, each.people[0]) for each in (bot, floor)]
        warm_up(*speakers)
        with bot.profiled("warm"):
            our, its = warm_turns(count, *speakers)
    yield compared("Message to visible reply, warm, median", middle(our), middle(its), 2)
    slowest = [duration(max(each.seconds for each in side)) for side in (our, its)]
    costs = [duration(median(each.own_cost for each in side)) for side in (our, its)]
    yield (
        f"Warm: {count} turns each, {APART} s apart, from Telegram having the message to its "
        f"having the whole answer. The slowest took {slowest[0]}, and the floor's {slowest[1]}. "
        f"The stand-ins' own work is {costs[0]} of our median, and {costs[1]} of the floor's."
    )


def burst(options):
    crowd, rounds = 50, 1 if options.quick else 3

    def last_reply(bot):
        """Each round has new people."""
        taken = []
        for start in range(0, crowd * rounds, crowd):
            time.sleep(2)  # Telegram's allowance fills up again.
            taken.append(bot.exchange(*map(bot.question, bot.people[start : start + crowd])))
        return median(taken)

    with ours(options) as bot, bot.profiled("burst"):
        our = last_reply(bot)
    with bare() as floor:
        limit = floor.telegram.lift_overall_limit()
        its = last_reply(floor)
    yield compared(f"{crowd} people write at once; last reply", our, its, 4)
    yield (
        f"At once: the median of {rounds} rounds. We are held to Telegram's {limit.per_second} "
        "messages a second, and none was refused. Kept within every second, that puts the last "
        f"reply {duration((crowd - 1) // limit.per_second)} after the first. The bare bot has "
        "no pacing, and waiting out refusals would raise the floor, so the limit is lifted for it: "
        f"{limit.excess} of its {crowd * rounds} replies would have been refused."
    )


def prompt(options):
    with ours(options) as bot:
        warm_turns(3, (bot, bot.people[0]))
        bot.exchange(bot.tool_request(bot.people[0]), bot.question(bot.people[1]))
        bot.stop()
        bot.start()
    size, forms = max(map(len, bot.model.prefixes)), len(bot.model.prefixes)
    name = "Fixed prompt and tool descriptions, as JSON"
    yield Row(name, size, None, "at most 14,000", size <= 14_000, "{:,} characters".format)
    name = "Forms of that prefix, across turns, people and a restart"
    yield Row(name, forms, None, "1: byte-identical", forms == 1, str)


def stopped(options):
    count = 1 if options.quick else 5
    with ours(options, SELFWRIGHT_IDLE_MINUTES=str(_IDLE_SECONDS / 60)) as bot:
        people, image = iter(bot.people), bot.installation.image()

        def wait_for_sleep():
            time.sleep(_IDLE_SECONDS)
            assert eventually(lambda: not bot.containers(all=True)), "The agent stays awake."
            time.sleep(0.5)

        tool_requests, questions, starts = [], [], []
        with bot.profiled("stopped"):
            for _ in range(count):
                wait_for_sleep()
                starts.append(_empty_start(image))
                tool_requests.append(bot.exchange(bot.tool_request(next(people))))
                wait_for_sleep()
                questions.append(bot.exchange(bot.question(next(people))))
    printed, removed = map(median, zip(*starts, strict=True))
    yield compared("Message to a stopped agent, to reply", median(tool_requests), printed, 2)
    yield (
        f"Stopped: the median of {count}, for a reply that needs a command run in the container. "
        f"One that needs none takes {duration(median(questions))}. The floor is `docker run --rm` "
        f"of `echo` in the same image, until it prints; until it returns is {duration(removed)}."
    )


def _empty_start(image):
    command = ["docker", "run", "--rm", "--network=none", "--cap-drop=ALL", "--read-only"]
    began = time.perf_counter()
    with subprocess.Popen([*command, image, "echo", "up"], stdout=subprocess.PIPE) as run:
        assert run.stdout.readline() == b"up\n"
        printed = time.perf_counter()
    return printed - began, time.perf_counter() - began
