"""Debian's PostgreSQL, Redis and OpenSSH, each on a free port of this machine."""

import os
import pwd
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import pytest


def lacking(what):
    (pytest.fail if os.environ.get("REQUIRE_DOCKER") else pytest.skip)(f"it needs {what}")


def program(name, package):
    postgres = map(str, Path("/usr/lib/postgresql").glob("*/bin"))
    path = os.pathsep.join([os.environ["PATH"], "/usr/sbin", *postgres])
    return shutil.which(name, path=path) or lacking(f"{name}: apt-get install {package}")


def free_port(address="127.0.0.1"):
    """It is left in TIME_WAIT, so for a minute it goes only to a server that asks for it."""
    with (
        socket.create_server((address, 0), reuse_port=True) as probe,
        socket.create_connection(probe.getsockname()),
    ):
        probe.accept()[0].close()
        return probe.getsockname()[1]


def _answers(address, port):
    with socket.socket() as probe:
        return probe.connect_ex((address, port)) == 0


@contextmanager
def running(argv, is_ready, **how):
    with tempfile.TemporaryFile() as log:
        server = subprocess.Popen(argv, stdout=log, stderr=log, **how)
        try:
            while not is_ready():
                assert server.poll() is None, os.pread(log.fileno(), 4000, 0)
                time.sleep(0.02)
            yield
        finally:
            server.terminate()
            server.wait()


@contextmanager
def postgres_server(address="127.0.0.1"):
    """Yields its port. The user `postgres` needs no password for the database `postgres`."""
    initdb, postgres, isready = (
        program(name, "postgresql") for name in ("initdb", "postgres", "pg_isready")
    )
    port, user = free_port(address), {"user": "nobody"} if os.geteuid() == 0 else {}
    with tempfile.TemporaryDirectory() as folder:
        if user:  # It won't run as root.
            shutil.chown(folder, "nobody")
        how = {"cwd": folder, **user}
        make = [initdb, "--no-sync", "-Atrust", "-Upostgres", "-EUTF8", "--no-locale", folder]
        subprocess.run(make, check=True, capture_output=True, **how)
        Path(folder, "pg_hba.conf").write_text("host all all all trust\n")
        ask = [isready, "-q", "-h", address, "-p", str(port), "-Upostgres"]
        argv = [postgres, "-F", "-D", folder, "-k", "", "-h", address, "-p", str(port)]
        with running(argv, lambda: subprocess.run(ask).returncode == 0, **how):
            yield port
            # At SIGTERM alone it would wait for its clients.
            stop = [program("pg_ctl", "postgresql"), "stop", "-W", "-mimmediate", "-D", folder]
            subprocess.run(stop, capture_output=True, **how)


@contextmanager
def redis_server(address="127.0.0.1", port=None):
    """Yields its port."""
    port = port or free_port(address)
    argv = [program("redis-server", "redis-server"), "--bind", address, "--port", str(port)]
    with running([*argv, "--save", "", "--protected-mode", "no"], lambda: _answers(address, port)):
        yield port


@contextmanager
def ssh_server(folder, address, port):
    """Yields a user and their private key. Whatever they ask to run, it only repeats that."""
    sshd, keygen = program("sshd", "openssh-server"), program("ssh-keygen", "openssh-client")
    for name in ("host", "user"):
        subprocess.run([keygen, "-q", "-ted25519", "-N", "", "-f", folder / name], check=True)
    if os.geteuid() == 0:
        Path("/run/sshd").mkdir(exist_ok=True)
    (folder / "config").write_text(
        f"ListenAddress {address}:{port}\nHostKey {folder}/host\nPidFile none\nStrictModes no\n"
        f"AuthorizedKeysFile {folder}/user.pub\nAuthenticationMethods publickey\nUsePAM no\n"
        'DisableForwarding yes\nForceCommand echo "asked: $SSH_ORIGINAL_COMMAND"; cat\n'
    )
    with running([sshd, "-De", "-f", folder / "config"], lambda: _answers(address, port)):
        yield pwd.getpwuid(os.geteuid()).pw_name, (folder / "user").read_text()


@contextmanager
def own_address(address):
    """Give this machine a further address, such as a private one."""
    ip = program("ip", "iproute2")
    if os.geteuid() != 0:
        lacking("root, to give this machine a further address")
    at_once = ["nodad"] if ":" in address else []  # Or the kernel checks it first, in its own time.
    subprocess.run([ip, "address", "add", address, "dev", "lo", *at_once], check=True)
    try:
        yield address
    finally:
        subprocess.run([ip, "address", "delete", address, "dev", "lo"], capture_output=True)
