"""A small controller: lines of input in place of a chat service, and one session behind ringclaw-proxy.

usage: python3 controller.py owner|guest AGENT [ARG...]

Each line is a prompt, except `!grant SECONDS` and `!revoke`. A real controller takes those from the host, never from chat.
Replies go to standard output, and audit events to standard error.
"""

import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from typing import IO, Any


class Peer:
    """JSON-RPC 2.0, one message a line, which ACP and the control socket both speak."""

    def __init__(self, reader: IO[str], writer: IO[str], notified: Callable[[Any], None]) -> None:
        self.reader, self.writer, self.notified = reader, writer, notified

    def send(self, **message: Any) -> None:
        print(json.dumps({"jsonrpc": "2.0", **message}), file=self.writer, flush=True)

    def call(self, method: str, **params: Any) -> Any:
        self.send(id=1, method=method, params=params)
        for message in map(json.loads, self.reader):
            if "result" in message:
                return message["result"]
            if "error" in message:
                sys.exit(f"{method}: {message['error']['message']}")
            if "id" not in message:
                self.notified(message.get("params", {}))
            elif message["method"] == "session/request_permission":
                self.send(id=message["id"], result={"outcome": allow_once(message["params"]["options"])})
            else:
                self.send(id=message["id"], error={"code": -32601, "message": "Method not found"})
        sys.exit(f"{method}: the proxy has ended")


def allow_once(options: list[Any]) -> Any:
    """The proxy has already rejected whatever this session may not do."""
    allowed = ({"outcome": "selected", "optionId": option["optionId"]} for option in options if option["kind"] == "allow_once")
    return next(allowed, {"outcome": "cancelled"})


def show_reply(params: Any) -> None:
    update = params.get("update", {})
    if update.get("sessionUpdate") == "agent_message_chunk":
        print(update["content"].get("text", ""), end="", flush=True)


def show_event(event: Any) -> None:
    print(json.dumps(event), file=sys.stderr)


def start(role: str, agent: list[str]) -> tuple[subprocess.Popen[str], socket.socket]:
    """Starts a proxy and becomes its controller. Only then does the agent start."""
    with tempfile.TemporaryDirectory() as folder:
        path = f"{folder}/control"
        command = ["ringclaw-proxy", "--role", role, "--control", path, "--", *agent]
        proxy = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, encoding="utf-8")
        link = socket.socket(socket.AF_UNIX)
        while link.connect_ex(path) != 0:
            if proxy.poll() is not None:
                sys.exit(proxy.returncode)
            time.sleep(0.005)
    return proxy, link


def main(role: str, agent: list[str]) -> None:
    proxy, link = start(role, agent)
    # Closing the proxy's input ends it and the agent.
    with link, proxy:
        assert proxy.stdout and proxy.stdin
        acp = Peer(proxy.stdout, proxy.stdin, show_reply)
        control = Peer(link.makefile("r", encoding="utf-8"), link.makefile("w"), show_event)
        acp.call("initialize", protocolVersion=1)
        session = acp.call("session/new", cwd=os.getcwd(), mcpServers=[])["sessionId"]
        control.call("assign", sessionId=session, role=role, sender="stdin")
        for line in sys.stdin:
            match line.split():
                case ["!grant", seconds] if seconds.isdecimal():
                    control.call("grant", ttlMs=int(seconds) * 1000)
                case ["!revoke"]:
                    control.call("revoke")
                case [_, *_]:
                    acp.call("session/prompt", sessionId=session, prompt=[{"type": "text", "text": line}])
                    # Any call reads the events that wait. A real controller reads them as they come.
                    control.call("status")


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    main(sys.argv[1], sys.argv[2:])
