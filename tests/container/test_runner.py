import ssl
import subprocess
import sys
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from container.src.tests.harness import SOURCE
from selfwright_bot.proxy.server import NetworkPolicy


def test_the_runners_own_tests_pass_on_the_standard_library_alone():
    discover = ["-m", "unittest", "discover", "-s", SOURCE / "tests", "-t", SOURCE]
    run = subprocess.run([sys.executable, "-ISB", *discover], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    assert "Ran 0 tests" not in run.stderr


@pytest.fixture
def secure_site(tmp_path):
    """Its address, and its certificate."""
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=site"
    more = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run([*request.split(), *more], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    (tmp_path / "index.html").write_text("<h1>Hello</h1>")
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"127.0.0.1:{server.server_port}", str(certificate)
        server.shutdown()


def test_https_goes_through_the_proxy_and_is_verified(start, serve_proxy, secure_site):
    site, certificate = secure_site
    trusting, wary = start(env={"SSL_CERT_FILE": certificate}), start()
    for runner in (trusting, wary):
        serve_proxy(runner, NetworkPolicy(hosts=frozenset([site])))
    assert trusting.ok("fetch_page", url=f"https://{site}/") == "# Hello"
    assert "certificate verify failed" in wary.error("fetch_page", url=f"https://{site}/")


def test_the_proxys_refusal_reaches_the_model(start, serve_proxy, secure_site):
    runner = start()
    serve_proxy(runner, NetworkPolicy())
    for scheme in ("http", "https"):
        status, body = runner.error("fetch_page", url=f"{scheme}://{secure_site[0]}/").splitlines()
        assert status.endswith(f": 403 {body.removesuffix('.')}")
