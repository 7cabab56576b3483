"""The operator's first message to real Claude, against Claude's own first turn. It runs itself again in the rig, offline."""

import json
import os
import shlex
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from link import frame
from report import Report

ROUNDS = 5
WARM = 3
# Nobody types a message in less.
PAUSE = 2
RIG = Path(__file__).resolve().parents[1] / "rig"
LOG = Path("../bot.log")


def chat_ms(text: str) -> float:
    start = time.perf_counter()
    subprocess.run(["ringclaw", "chat", text], check=True, stdout=subprocess.DEVNULL)
    return (time.perf_counter() - start) * 1e3


def alone_ms() -> list[float]:
    """The turns of a session that is already open, with no RingClaw: the floor for a first message."""
    pipe = subprocess.PIPE
    with subprocess.Popen(shlex.split(os.environ["RIG_COMMAND"]), stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL) as agent:

        def call(method: str, **params: object) -> Any:
            assert agent.stdin and agent.stdout
            agent.stdin.write(frame(id=method, method=method, params=params))
            agent.stdin.flush()
            return next(reply["result"] for reply in map(json.loads, agent.stdout) if reply.get("id") == method)

        call("initialize", protocolVersion=1, clientCapabilities={})
        session, times = call("session/new", cwd=os.getcwd(), mcpServers=[])["sessionId"], []
        for _ in range(1 + WARM):
            time.sleep(PAUSE)
            start = time.perf_counter()
            call("session/prompt", sessionId=session, prompt=[{"type": "text", "text": "hello"}])
            times.append((time.perf_counter() - start) * 1e3)
        agent.terminate()
        return times


def await_log(words: str, times: int) -> None:
    deadline = time.monotonic() + 120
    while LOG.read_text().count(words) < times:
        if time.monotonic() > deadline:
            sys.exit(f"the bot never said {words!r}:\n{LOG.read_text()}")
        time.sleep(0.05)


@contextmanager
def running_bot(start_ahead: bool) -> Iterator[None]:
    agents = {"real": {"command": shlex.split(os.environ["RIG_COMMAND"])[0]}}
    config = {"api_addr": "127.0.0.1:0", "agent_workspace": os.getcwd(), "start_ahead": start_ahead, "agents": agents}
    Path("~/.ringclaw/config.json").expanduser().write_text(json.dumps(config))
    with LOG.open("w") as file, subprocess.Popen(["ringclaw-bot"], stderr=file) as bot:
        try:
            await_log("ready; talk with", 1)
            yield
        finally:
            bot.terminate()


def measure() -> int:
    Path("~/.ringclaw").expanduser().mkdir()
    subprocess.run("git init -q && git add . && git -c user.name=A -c user.email=a@b commit -qm first", shell=True, check=True)
    firsts: dict[str, list[float]] = defaultdict(list)
    warm: list[float] = []
    alone: list[list[float]] = []

    def converse(case: str, started_ahead: int) -> None:
        await_log("agent started ahead", started_ahead)
        time.sleep(PAUSE)
        firsts[case].append(chat_ms("hello"))
        for _ in range(WARM):
            time.sleep(PAUSE)
            warm.append(chat_ms("hello"))

    for _ in range(ROUNDS):
        alone.append(alone_ms())
        with running_bot(True):
            converse("after the start", 1)
            chat_ms("/new")
            converse("after /new", 2)
        with running_bot(True):
            converse("after a restart", 1)
            chat_ms("/new")
        with running_bot(False):
            firsts["without start_ahead"].append(chat_ms("hello"))
            chat_ms("/new")

    report, usual = Report(), statistics.median(warm)
    report.show("real Claude: a warm message", usual, "ms")
    own_first = statistics.median(times[0] for times in alone)
    own_warm = statistics.median(later for times in alone for later in times[1:])
    report.show("Claude with no RingClaw: a warm turn", own_warm, "ms")
    report.show("Claude with no RingClaw: an open session's first turn", own_first, "ms")
    for case, times in firsts.items():
        limit = float("inf") if case == "without start_ahead" else 1.2
        report.show(f"real Claude: the first {case}, against that", statistics.median(times) / own_first, "x", at_most=limit)
    return report.status()


def main() -> int:
    if "RIG_COMMAND" in os.environ:
        os.environ["PATH"] = f"{sys.argv[1]}:{os.environ['PATH']}"
        return measure()
    if os.geteuid() != 0:
        sys.exit("this part needs root, to cut the agent off from the network")
    agents = os.environ.setdefault("RIG_AGENTS", "/opt/ringclaw-agents")
    subprocess.run([RIG / "setup.sh", agents, "claude"], check=True)
    programs = Path(shutil.which("ringclaw") or sys.exit("ringclaw is not on PATH")).resolve().parent
    with tempfile.TemporaryDirectory() as folder:
        inside = ["--exec", "python3", "-B", str(Path(__file__).resolve()), str(programs)]
        return subprocess.run(["bash", RIG / "run.sh", "claude", *inside], env=os.environ | {"RIG_DIR": folder}).returncode


if __name__ == "__main__":
    sys.exit(main())
