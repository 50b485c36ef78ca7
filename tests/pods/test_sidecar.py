import asyncio
import random
import shutil
import ssl

import pytest

from selfwright_bot.proxy.authority import Authority
from selfwright_pods.frames import BOT_NAME, FOLDER, KEEPER, Frames
from selfwright_workers.revision import Revision
from tests.support.machine import eventually

REVISION = Revision(files={"Dockerfile": "FROM x", "src/main.py": "print('é')"})


async def admitted(loopback, instance="main", boot="1.1"):
    (folder := loopback.folders.link(instance)).mkdir(parents=True, exist_ok=True)
    (folder / "hosts").write_text("127.0.0.1 localhost and more\n")
    return folder, await loopback.gateway.admit(instance, boot, REVISION)


async def shout(reader, writer):
    """It answers only at the end of what it is sent."""
    writer.write((await reader.read()).upper())
    await writer.drain()
    writer.close()


async def ask(socket, data):
    reader, writer = await asyncio.open_unix_connection(socket)
    writer.write(data)
    writer.write_eof()
    answer = await reader.read()
    writer.close()
    return answer


async def is_let_in(loopback, access, credential, wanted=FOLDER):
    context = ssl.create_default_context(cadata=access.authority)
    reader, writer = await asyncio.open_connection(
        "127.0.0.1", loopback.port, ssl=context, server_hostname=BOT_NAME
    )
    await (frames := Frames(reader.read, writer)).send([credential, wanted])
    answer = await frames.receive()
    frames.abort()
    return answer


async def test_a_pod_gets_the_link_folder_with_its_sockets_and_not_the_credential(loopback):
    folder, access = await admitted(loopback)
    (script := folder / "skills/pdf/run.sh").parent.mkdir(parents=True)
    script.touch(0o755)
    servers = [await asyncio.start_unix_server(shout, folder / "link.sock")]
    pod = loopback.folder / "pod"
    await loopback.start("sidecar", pod, access, await loopback.behind_a_policy())
    assert await asyncio.to_thread(eventually, (pod / "ready").exists)

    assert (pod / "src/main.py").read_text() == "print('é')"
    assert (pod / "skills/pdf/run.sh").stat().st_mode & 0o100
    assert "agent:x:" in (pod / "passwd").read_text() and (pod / "node/preload.cjs").exists()
    secret = access.credential.encode()
    assert not any(secret in each.read_bytes() for each in pod.rglob("*") if each.is_file())
    sent = [random.Random(n).randbytes(n * 20_000) for n in range(80)]
    answers = await asyncio.gather(*(ask(pod / "link.sock", data) for data in sent))
    assert answers == [data.upper() for data in sent]

    # What the bot adds is there before its next message is, and a mounted file stays that file.
    mounted = (pod / "hosts").stat().st_ino
    (folder / "hosts").write_text("127.128.0.1 db\n")
    servers.append(await asyncio.start_unix_server(shout, folder / "tools.sock"))
    await ask(pod / "link.sock", b"call")
    assert (pod / "hosts").read_text() == "127.128.0.1 db\n"
    assert (pod / "hosts").stat().st_ino == mounted
    assert await ask(pod / "tools.sock", b"check") == b"CHECK"
    for server in servers:
        server.close()


async def test_a_pod_that_reaches_the_canary_gets_nothing_and_says_why(loopback):
    _, access = await admitted(loopback)
    sidecar = await loopback.start("sidecar", pod := loopback.folder / "pod", access)
    _, said = await sidecar.communicate()
    assert sidecar.returncode == 1 and b"does not enforce the agents' NetworkPolicy" in said
    assert list(pod.iterdir()) == []


async def test_a_pod_talks_to_no_other_bot(loopback):
    _, access = await admitted(loopback)
    other = (await Authority(loopback.folder).certificate()).decode()
    access = access.model_copy(update={"authority": other})
    sidecar = await loopback.start(
        "sidecar", loopback.folder / "p", access, await loopback.behind_a_policy()
    )
    _, said = await sidecar.communicate()
    assert sidecar.returncode == 1 and b"certificate verify failed" in said


async def test_a_credential_is_for_one_container_and_dies_with_it(loopback):
    folder, first = await admitted(loopback)
    await admitted(loopback, "space.other")
    assert await is_let_in(loopback, first, first.credential)
    for forged in (
        first.credential.replace("main", "space.other"),
        first.credential.replace("1.1", "1.2"),
        first.credential[:-1],
        f"../links/{first.credential}",
        "é\0",
        None,
    ):
        assert not await is_let_in(loopback, first, forged)
    for wanted in (KEEPER, "../space.other/link.sock", "../../control.sock", ".credential"):
        assert not await is_let_in(loopback, first, first.credential, wanted)

    _, second = await admitted(loopback, boot="1.2")
    assert not await is_let_in(loopback, first, first.credential)
    assert await is_let_in(loopback, second, second.credential)
    shutil.rmtree(folder)
    assert not await is_let_in(loopback, second, second.credential)


async def test_a_long_hello_is_not_read(loopback):
    _, access = await admitted(loopback)
    with pytest.raises(ConnectionError):
        await is_let_in(loopback, access, "x" * 2000)
