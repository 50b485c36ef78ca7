"""What Kubernetes costs beside Docker, and how many spaces one bot keeps linked."""

import os
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psutil

from bench.bots import Bot, ours
from bench.footprint import held
from bench.replies import middle, warm_turns
from bench.report import LINKED, PODS, Row, duration, megabytes
from bench.spaces import TEAM
from tests.cluster.cluster import HOST, Cluster
from tests.support.machine import CHECKOUT, eventually

_AT_ONCE = 20


@contextmanager
def _running(*command, **options):
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, **options) as process:
        try:
            yield
        finally:
            process.terminate()


@contextmanager
def _redis():
    """On a Unix socket, which works on both sides of the cluster's network."""
    with tempfile.TemporaryDirectory() as folder:
        place = Path(folder, "redis")
        with _running("redis-server", "--port", "0", "--unixsocket", place, "--save", ""):
            assert eventually(place.exists)
            yield f"unix://{place}"


def _settings(redis_url, address, registry, namespace, image):
    return TEAM | {
        "REDIS_URL": redis_url,
        "SELFWRIGHT_SANDBOX": "kubernetes",
        "SELFWRIGHT_LINK_ADDRESS": address,
        "SELFWRIGHT_REGISTRY": registry,
        "SELFWRIGHT_NAMESPACE": namespace,
        "SELFWRIGHT_POD_IMAGE": image,
    }


def _row(name, ours, usual, table, unit=duration):
    return Row(name, ours, usual, "", None, unit, table)


def pods(options):
    """Needs the cluster of `.ci/cluster up`. The bot and the workers run beside it."""
    count, wakes = (2, 1) if options.quick else (20, 7)
    cluster, namespace = Cluster(os.environ["CLUSTER"]), f"bench-{uuid.uuid4().hex[:8]}"
    with ExitStack() as stack:
        stack.enter_context(_closed_namespace(cluster, namespace, 7443))
        image, redis_url = cluster.push_pod_image(), stack.enter_context(_redis())
        settings = _settings(redis_url, f"{HOST}:7443", cluster.registry, namespace, image)
        docker = stack.enter_context(ours(options, **TEAM))
        # A build machine needs the way out that the cluster's network lacks.
        outside = {name: settings[name] for name in ("REDIS_URL", "SELFWRIGHT_REGISTRY")}
        docker.installation.start("worker", "--queues", "build", **outside)

        @contextmanager
        def workers(bot):
            access = {"KUBECONFIG": str(cluster.kubeconfig), "NO_PROXY": HOST}
            yield bot.installation.start("worker", "--queues", "control", **access)

        with cluster.network():
            bot = stack.enter_context(ours(options, beside=workers, **settings))
        woken = [[], []]
        for number in range(-2, wakes):  # The first on each node pulls the images.
            for times, each in zip(woken, (bot, docker), strict=True):
                each.exchange(request := each.tool_request(each.people[number + 2]))
                times += [request] * (number >= 0)
                time.sleep(2)
        speakers = [(each, each.people[0]) for each in (bot, docker)]
        for kind, name in ((Bot.question, "A reply"), (Bot.tool_request, "One with a command")):
            warm_turns(2, *speakers, kind=kind)
            yield _row(name, *map(middle, warm_turns(count, *speakers, kind=kind)), PODS)
        yield _row("The same from a space that has to wake", *map(middle, woken), PODS)
    yield f"Pods: medians of {count} turns and of {wakes} new spaces, the two bots in turn."


@contextmanager
def _closed_namespace(cluster, namespace, port):
    to_the_bot = {"to": [{"ipBlock": {"cidr": f"{HOST}/32"}}], "ports": [{"port": port}]}
    rules = {"podSelector": {}, "policyTypes": ["Ingress", "Egress"], "egress": [to_the_bot]}
    policy = {"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "spec": rules}
    cluster.kubectl("create", "namespace", namespace)
    try:
        cluster.create(policy | {"metadata": {"name": "closed", "namespace": namespace}})
        cluster.run("enforce", namespace)
        yield
    finally:
        cluster.kubectl("delete", "namespace", namespace, "--wait=false")


def linked(options):
    """The pods are light clients, since two cores hold far fewer real ones."""
    count, spaces, rest = (2, 30, 2) if options.quick else (20, 1000, 30)
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    with _redis() as redis_url:
        settings = _settings(redis_url, address, "localhost/none", "none", "none")

        def light_pods(bot):
            volumes, environment = bot.installation.folder / "volumes", bot.installation.environment
            command = (sys.executable, "-m", "bench.light_pods", redis_url, volumes)
            return _running(*command, env=environment, cwd=CHECKOUT)

        limit = {"SELFWRIGHT_AWAKE_SPACES": str(spaces + 1)}
        with ours(options, beside=light_pods, people=spaces, **settings, **limit) as bot:
            process, speaker = psutil.Process(bot.pid), (bot, bot.people[-1])

            def measure():
                medians = []
                for kind in (Bot.question, Bot.tool_request):
                    warm_turns(2, speaker, kind=kind)
                    medians.append(middle(*warm_turns(count, speaker, kind=kind)))
                before = _processor_seconds(process)
                time.sleep(rest)
                idle = (_processor_seconds(process) - before) / rest
                return *medians, idle, *held([process])

            few = measure()
            for start in range(0, spaces, _AT_ONCE):
                bot.exchange(*map(bot.tool_request, bot.people[start : start + _AT_ONCE]))
                bot.check()
            assert len(list(bot.folders.link("").glob("space.*"))) == spaces
            many = measure()
            before = _processor_seconds(process)
            crowd = bot.exchange(*map(bot.tool_request, bot.people))
            each = (_processor_seconds(process) - before) / spaces
    rows = {
        "A reply": duration,
        "One with a command": duration,
        "Share of a core, while all are idle": "{:.1%}".format,
        "The bot's memory (PSS)": megabytes,
        "Its threads": str,
        "Its file descriptors": "{:,}".format,
    }
    for (name, unit), *figures in zip(rows.items(), many, few, strict=True):
        yield _row(name, *figures, LINKED, unit)
    yield (
        f"Linked: {spaces:,} spaces against one, medians of {count} turns. When all asked for a "
        f"command at once, the last answer took {duration(crowd)}, and each turn "
        f"{duration(each)} of the bot's processor time."
    )


def _processor_seconds(process):
    return sum(process.cpu_times()[:2])
