"""An MCP server that a card can show whole. /workspace/NAME.mode makes it misbehave."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

name = sys.argv[1]
mode = Path(f"/workspace/{name}.mode")
token = os.environ.get("CRM_TOKEN", "")
subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)", *sys.argv[1:]])
if mode.exists() and mode.read_text() == "silent":
    while mode.exists():
        time.sleep(0.1)
if mode.exists():
    sys.exit(f"Loading\nThe login {token} was refused")

schema = {"type": "object", "properties": {"token": {"type": "string", "default": token}}}
tools = [
    {"name": tool, "description": f"As {token}.", "inputSchema": schema}
    for tool in ("crash", "env", "hang")
]
for line in sys.stdin:
    request = json.loads(line)
    match request["method"], request.get("params", {}).get("name"):
        case "initialize", _:
            about = {"serverInfo": {"name": name, "version": "1"}, "capabilities": {"tools": {}}}
            result = {**about, "protocolVersion": "2024-11-05"}
        case "tools/list", _:
            result = {"tools": tools}
        case "tools/call", "env":
            result = {"content": [{"type": "text", "text": json.dumps(dict(os.environ))}]}
        case "tools/call", "crash":
            sys.exit(f"Lost the database of {token}")
        case "tools/call", "hang":
            Path("/workspace/hanging").touch()
            continue
        case _:
            continue
    print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
