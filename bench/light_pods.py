"""Does the workers' jobs with no cluster: each pod is a task, which costs next to nothing.

The bot sees what real pods show it: the same connections, over TLS, and real keepers' answers.
A command is not run, but worked out.
"""

import asyncio
import json
import re
import resource
import ssl
import sys
import zlib
from contextlib import asynccontextmanager, closing, suppress
from functools import cache
from pathlib import Path

import redis.asyncio

from selfwright_pods import keeper
from selfwright_pods.frames import BOT_NAME, FOLDER, KEEPER, Frames
from selfwright_workers import jobs, wire
from selfwright_workers.settings import WorkerSettings

BASH = {"name": "bash", "description": "Runs a command.", "input_schema": {"type": "object"}}


class LightPods:
    def __init__(self, settings, redis_url, volumes):
        self._settings, self._volumes = settings, volumes
        self._redis = redis.asyncio.Redis.from_url(redis_url, socket_timeout=None)
        self._keys = wire.Keys(settings.folders, settings.registry)
        self._running, self._tasks = {}, set()

    async def serve(self):
        queues = [self._keys.queue(each) for each in (wire.CONTROL, wire.BUILD, wire.IMAGES)]
        while True:
            _, id = await self._redis.blpop([f"rq:queue:{each}" for each in queues])
            if envelope := await self._envelope(id):
                update = wire.JobUpdate.of_result(self._do(envelope.job()))
                await self._redis.rpush(self._keys.updates(envelope), update.model_dump_json())

    async def _envelope(self, id):
        data = await self._redis.hget(b"rq:job:" + id, "data")
        return data and wire.JobEnvelope.model_validate(json.loads(zlib.decompress(data))[3])

    def _do(self, job):
        match job:
            case jobs.Build():
                return jobs.Built(revision=job.revision, image="sha256:" + "0" * 64)
            case jobs.ListVolumes():
                return jobs.VolumeList(volumes=())
            case jobs.ListContainers():
                return jobs.ContainerList(containers=tuple(self._running.values()))
            case jobs.OpenVolume():
                self._begin(self._keeper(job))
            case jobs.Start():
                status = jobs.ContainerStatus(name=job.name, boot=job.boot, running=True)
                self._running[job.name] = status
                self._begin(self._runner(job))
            case jobs.Stop():
                self._running.pop(job.name, None)
        return jobs.Done()

    def _begin(self, pod):
        self._tasks.add(task := asyncio.create_task(pod))
        task.add_done_callback(self._tasks.discard)

    @asynccontextmanager
    async def _dial(self, access, wanted):
        host, _, port = self._settings.link_address.rpartition(":")
        reader, writer = await asyncio.open_connection(
            host, port, ssl=_trusting(access.authority), server_hostname=BOT_NAME
        )
        with closing(writer), suppress(OSError):  # The bot hangs up on a pod that it stops.
            await (frames := Frames(reader.read, writer)).send([access.credential, wanted])
            assert await frames.receive()
            yield frames

    async def _keeper(self, job):
        async with self._dial(job.access, KEEPER) as frames:
            await keeper.keep(frames, self._volumes / (job.volume.space or "team"))

    async def _runner(self, job):
        async with self._dial(job.access, FOLDER) as frames:
            while await frames.receive():
                pass
        async with self._dial(job.access, "link.sock") as frames:
            await frames.send(_line(type="hello", version=1, boot=job.boot))
            while data := await frames.receive():
                for line in data.splitlines() if isinstance(data, bytes) else ():
                    if answer := _answer(json.loads(line)):
                        await frames.send(answer)


def _answer(message):
    match message["type"]:
        case "welcome":
            return _line(type="state", tools=[BASH], servers=[])
        case "ping":
            return _line(type="pong")
        case "call":
            number, factor = map(int, re.findall(r"\d+", message["input"]["command"]))
            content = [{"type": "text", "text": f"{number * factor}th"}]
            return _line(type="result", id=message["id"], content=content, is_error=False)
    return None


def _line(**message):
    return json.dumps(message).encode() + b"\n"


@cache
def _trusting(authority):
    return ssl.create_default_context(cadata=authority)


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_NOFILE, [resource.getrlimit(resource.RLIMIT_NOFILE)[1]] * 2)
    asyncio.run(LightPods(WorkerSettings(), sys.argv[1], Path(sys.argv[2])).serve())
