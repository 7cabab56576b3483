"""The client's end of ACP, with as little work as can be between the clock's two readings."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path
from typing import Any, Self


def frame(**fields: object) -> bytes:
    return json.dumps({"jsonrpc": "2.0", **fields}, separators=(",", ":")).encode() + b"\n"


class Link:
    """One wrapper process, spoken to as an ACP client would."""

    def __init__(self, command: list[str], folder: Path | None = None) -> None:
        pipe, quiet = subprocess.PIPE, subprocess.DEVNULL
        self.folder = folder or Path.cwd()
        self.process = subprocess.Popen(
            command, cwd=self.folder, stdin=pipe, stdout=pipe, stderr=quiet, bufsize=0, start_new_session=True
        )
        self.next_id = 0
        self.result: Any = None
        self.call("initialize", {"protocolVersion": 1, "clientCapabilities": {}})

    def call(self, method: str, params: object, updates: int = 0) -> float:
        """Return the seconds until `updates` notifications and the reply have all arrived."""
        assert self.process.stdin and self.process.stdout
        self.next_id += 1
        request = frame(id=self.next_id, method=method, params=params)
        lines, tail, source = 0, b"", self.process.stdout.fileno()
        start = time.perf_counter()
        self.process.stdin.write(request)
        while lines <= updates:
            data = os.read(source, 1 << 16)
            if not data:
                sys.exit(f"the wrapper closed its output during {method}")
            lines += data.count(b"\n")
            tail = (tail + data[-512:])[-512:]
        seconds = time.perf_counter() - start
        reply = json.loads(tail.splitlines()[-1])
        if reply.get("id") != self.next_id or "result" not in reply:
            sys.exit(f"wrong reply to {method}: {reply}")
        self.result = reply["result"]
        return seconds

    def open(self) -> str:
        self.call("session/new", {"cwd": str(self.folder), "mcpServers": []})
        return str(self.result["sessionId"])

    def prompt(self, session: str, text: str, updates: int = 0) -> float:
        return self.call("session/prompt", {"sessionId": session, "prompt": [{"type": "text", "text": text}]}, updates)

    def mib(self, field: str) -> float:
        """A memory figure from the kernel: VmHWM is the peak, RssAnon the heap and stacks now."""
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.split(f"{field}:")[1].split()[0]) / 1024

    def cpu_seconds(self) -> float:
        """Of every thread: the process's own `schedstat` covers only the first."""
        threads = Path(f"/proc/{self.process.pid}/task").glob("*/schedstat")
        return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e9

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        assert self.process.stdin
        self.process.stdin.close()
        try:
            self.process.wait(2)
        except subprocess.TimeoutExpired:
            os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()
