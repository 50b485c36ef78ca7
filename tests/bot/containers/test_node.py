"""Node in a container: its way to the network, and to the approved packages."""

import json
import ssl
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

# Not 127.0.0.1, which a container keeps for itself.
ADDRESS = "127.0.0.2"
LARGE = 3_000_000


class Echo(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0))) or b"reached"
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_POST = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def sites(agent, tmp_path_factory):
    """The URLs of a plain and a TLS server, which the agent may reach."""
    pem = tmp_path_factory.mktemp("tls") / "site.pem"
    make = f"openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=site -keyout {pem} -out {pem}.crt"
    subprocess.run([*make.split(), "-addext", f"subjectAltName=IP:{ADDRESS}"], check=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(f"{pem}.crt", pem)
    agent.use("write_file", path="site.crt", content=pem.with_suffix(".pem.crt").read_text())
    plain, secure = servers = [ThreadingHTTPServer((ADDRESS, 0), Echo) for _ in range(2)]
    secure.socket = context.wrap_socket(secure.socket, server_side=True)
    for server in servers:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        agent.use("allow_host", host=f"{ADDRESS}:{server.server_port}")
        assert "Live." in agent.chat.say("/approve")
    agent.use("install_packages", npm=["axios@1.7.9", "node-fetch@3.3.2", "undici@6.21.0"])
    assert "Live." in agent.chat.say("/approve")
    yield [f"http://{ADDRESS}:{plain.server_port}/", f"https://{ADDRESS}:{secure.server_port}/"]
    for server in servers:
        server.shutdown()
        server.server_close()


def node(agent, script, before=""):
    trusting = "NODE_EXTRA_CA_CERTS=/workspace/site.crt NODE_NO_WARNINGS=1"
    return agent.shell(f"{before}{trusting} node --input-type=module <<'END'\n{script}\nEND")


def test_every_client_goes_through_the_proxy(agent, sites):
    script = f"""
    import http from "http"; import https from "https"; import {{ text }} from "stream/consumers";
    import axios from "axios"; import nodeFetch from "node-fetch"; import undici from "undici";
    for (const url of {json.dumps(sites)}) {{
      const get = (url.startsWith("https") ? https : http).get, body = "x".repeat({LARGE});
      console.log(
        await (await fetch(url)).text(), await text(await new Promise((got) => get(url, got))),
        await (await nodeFetch(url)).text(), await (await undici.request(url)).body.text(),
        (await axios.get(url, {{ proxy: false }})).data,
        (await (await fetch(url, {{ method: "POST", body }})).text()).length);
    }}
    console.log((await axios.get("{sites[0]}")).data);"""
    assert node(agent, script).split() == [*(["reached"] * 5 + [str(LARGE)]) * 2, "reached"]


def test_localhost_is_the_container_and_a_refusal_says_why(agent, sites):
    script = f"""
    import http from "http"; import net from "net"; import {{ once }} from "events";
    const own = http.createServer((_, answer) => answer.end("own")).listen(0);
    for (const host of ["localhost", "127.0.0.1"])
      console.log(await (await fetch(`http://${{host}}:${{own.address().port}}`)).text());
    own.close(); own.closeAllConnections();
    console.log((await once(net.connect(1, "{ADDRESS}"), "error"))[0].message);"""
    first, second, refusal = node(agent, script).splitlines()
    assert first == second == "own" and "ask for it with allow_host" in refusal


def test_import_finds_what_require_does_and_a_projects_own_comes_first(agent, sites):
    script = """
    mkdir -p /tmp/far/away /tmp/own/node_modules/axios; cd /tmp/far/away
    echo 'import f from "node-fetch"; import "axios/unsafe/utils.js"; console.log(f.name)' > a.mjs
    node a.mjs; node -e 'import("node-fetch").then((m) => console.log(m.default.name))'
    node -p 'require("axios").VERSION'
    node -e 'import("absent").catch((error) => console.log(error.code))'
    npm prefix
    cd /tmp/own; echo 'exports.VERSION = "own"' > node_modules/axios/index.js
    node --no-deprecation -e 'import("axios").then((m) => console.log(m.VERSION))'"""
    said = ["fetch", "fetch", "1.7.9", "ERR_MODULE_NOT_FOUND", "/tmp/far/away", "own"]
    assert agent.shell(script).split() == said


SERVER = """
require("readline").createInterface({ input: process.stdin }).on("line", async (line) => {
  const { id, method, params } = JSON.parse(line);
  const results = {
    initialize: () => ({ protocolVersion: params.protocolVersion, capabilities: { tools: {} },
      serverInfo: { name: "getter", version: "1" } }),
    "tools/list": () => ({ tools: [{ name: "get", inputSchema: { type: "object" } }] }),
    "tools/call": async () => ({ content: [
      { type: "text", text: await (await fetch(params.arguments.url)).text() }] }),
  };
  const answer = results[method] ? { result: await results[method]() }
    : { error: { code: -32601, message: "No such method" } };
  if (id !== undefined) console.log(JSON.stringify({ jsonrpc: "2.0", id, ...answer }));
});
"""


def test_an_mcp_server_reaches_its_service_even_with_options_of_its_own(agent, sites):
    env = {"NODE_OPTIONS": "--max-old-space-size=200"}
    agent.use("add_mcp_server", name="getter", command="node", args=["-e", SERVER], env=env)
    assert "Live." in agent.chat.say("/approve")
    assert agent.use("mcp__getter__get", url=sites[0]) == "reached"


def test_a_host_that_does_not_resolve_can_be_asked_for(agent):
    answer = json.loads(agent.use("allow_host", host="wiki.invalid"))
    assert "wiki.invalid does not resolve" in answer["note"]
    assert "+ host wiki.invalid (private)" in agent.shown
    agent.use("withdraw_request", change=answer["change"])
