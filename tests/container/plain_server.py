"""A hand-made MCP server on stdio, for the old and sloppy ways that the SDK won't serve."""

import json
import os
import subprocess
import sys
import threading
import time
from pathlib import Path

options = json.loads(sys.argv[1])
tools = options.get("tools") or [{"name": name} for name in ("reply", "about", "hang", "crash")]

if options.get("silent"):
    print("Waiting for the database", file=sys.stderr, flush=True)
if "pids" in options:
    child = subprocess.Popen(["sleep", "600"])
    with Path(options["pids"]).open("a") as file:
        print(os.getpid(), child.pid, file=file)
if options.get("silent"):
    time.sleep(600)
print("A banner, which is not JSON", flush=True)


def call(name, arguments):
    if name == "reply":
        return arguments
    if name == "crash":
        sys.exit("starting up\nlost the database\n")
    about = {"pid": os.getpid(), "cwd": str(Path.cwd()), "env": dict(os.environ)}
    value = about if name == "about" else [name, arguments]
    return {"result": {"content": [{"type": "text", "text": json.dumps(value)}]}}


for line in sys.stdin:
    request = json.loads(line)
    params = request.get("params") or {}
    if request["method"] == "initialize":
        if "dies_while" in options and Path(options["dies_while"]).exists():
            threading.Timer(0.7, os._exit, [1]).start()
        result = {"capabilities": {"tools": {}}, "serverInfo": {"name": "plain", "version": "1"}}
        answer = {"result": {**result, "protocolVersion": options.get("version", "2025-06-18")}}
    elif request["method"] == "tools/list":
        at = int(params.get("cursor") or 0)
        more = {"nextCursor": str(at + 2)} if tools[at + 2 :] else {}
        answer = {"result": {"tools": tools[at : at + 2], **more}}
    elif request["method"] == "tools/call" and params["name"] != "hang":
        answer = call(params["name"], params.get("arguments"))
        answer = json.loads(json.dumps(answer).replace("SURROGATE", "\\ud800"))
    else:
        if "log" in options:
            with Path(options["log"]).open("a") as file:
                print(request["method"], file=file)
        continue  # The oldest servers are silent, too, on what they don't know.
    print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}), flush=True)
