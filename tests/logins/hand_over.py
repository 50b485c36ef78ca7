"""The command that the conformance suite runs. It hands the scenario to the test and its bot."""

import json
import os
import socket
import sys

path, url = sys.argv[1:]
context = json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT", "{}"))
with socket.socket(socket.AF_UNIX) as test:
    test.connect(path)
    test.sendall(json.dumps([url, context]).encode() + b"\n")
    test.recv(1)
