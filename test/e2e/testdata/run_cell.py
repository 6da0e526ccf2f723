"""Starts a kernel of the Jupyter server at the first argument, and runs the second as a cell.

It talks to the kernel's websocket as a browser does, and leaves at the cell's first output, as someone
who closes the tab.
"""

import json
import os
import sys
import urllib.request
import uuid

import websocket

base, code = sys.argv[1:]
headers = {"Authorization": "token " + os.environ["JUPYTER_TOKEN"]}
with urllib.request.urlopen(urllib.request.Request(f"http://{base}/api/kernels", b"{}", headers)) as reply:
    kernel = json.load(reply)["id"]

channels = websocket.create_connection(f"ws://{base}/api/kernels/{kernel}/channels", header=headers)
channels.send(json.dumps({
    "channel": "shell",
    "header": {"msg_id": uuid.uuid4().hex, "msg_type": "execute_request", "session": "e2e", "username": "e2e", "version": "5.3"},
    "parent_header": {},
    "metadata": {},
    "content": {"code": code, "silent": False},
}))
while (message := json.loads(channels.recv()))["msg_type"] != "stream":
    if message["msg_type"] == "error":
        sys.exit(str(message["content"]))
channels.close()
