"""The smallest MCP server, to be given as `python3 -c`."""

CLOCK_SERVER = """\
import json, sys, time
about = {"serverInfo": {"name": "clock", "version": "1"}, "capabilities": {"tools": {}}}
for asked in map(json.loads, sys.stdin):
    result = {
        "initialize": {**about, "protocolVersion": "2025-06-18"},
        "tools/list": {"tools": [{"name": "now", "inputSchema": {"type": "object"}}]},
        "tools/call": {"content": [{"type": "text", "text": time.strftime("%H:%M %Z")}]},
    }.get(asked["method"])
    answer = {"result": result} if result else {"error": {"code": -32601, "message": "Unknown"}}
    if "id" in asked:
        print(json.dumps({"jsonrpc": "2.0", "id": asked["id"], **answer}), flush=True)
"""
