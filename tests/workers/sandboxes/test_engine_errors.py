import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from selfwright_workers.jobs import JobFailed
from selfwright_workers.sandboxes.docker import DockerSandbox
from selfwright_workers.settings import WorkerSettings


class RefusingEngine(BaseHTTPRequestHandler):
    def do_GET(self):
        greeting = self.path.endswith("/version")
        self.send_response(200 if greeting else 500)
        self.end_headers()
        body = {"ApiVersion": "1.41"} if greeting else {"message": "device is busy"}
        self.wfile.write(json.dumps(body).encode())

    def do_DELETE(self):
        self.do_GET()


@pytest.mark.parametrize(("job", "arguments"), [("stop", ["main"]), ("list_containers", [])])
def test_the_engines_refusal_is_told_plainly(job, arguments, tmp_path, monkeypatch):
    with HTTPServer(("127.0.0.1", 0), RefusingEngine) as engine:
        threading.Thread(target=engine.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("DOCKER_HOST", f"tcp://127.0.0.1:{engine.server_port}")
        try:
            with pytest.raises(JobFailed, match="Docker refused") as failure:
                getattr(DockerSandbox(WorkerSettings(home=tmp_path)), job)(*arguments)
        finally:
            engine.shutdown()
    assert "device is busy" in failure.value.lines
