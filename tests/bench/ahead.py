"""The operator's first message to real Claude, against a later one. It runs itself again in the rig, offline."""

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

from report import Report

ROUNDS = 5
WARM = 5
# Nobody types a message in less.
PAUSE = 2
RIG = Path(__file__).resolve().parents[1] / "rig"
LOG = Path("../bot.log")


def chat_ms(text: str) -> float:
    start = time.perf_counter()
    subprocess.run(["ringclaw", "chat", text], check=True, stdout=subprocess.DEVNULL)
    return (time.perf_counter() - start) * 1e3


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
            await_log("ready", 1)
            yield
        finally:
            bot.terminate()


def measure() -> int:
    Path("~/.ringclaw").expanduser().mkdir()
    subprocess.run("git init -q && git add . && git -c user.name=A -c user.email=a@b commit -qm first", shell=True, check=True)
    firsts: dict[str, list[float]] = defaultdict(list)
    warm: list[float] = []

    def converse(case: str, started_ahead: int) -> None:
        await_log("agent started ahead", started_ahead)
        time.sleep(PAUSE)
        firsts[case].append(chat_ms("hello"))
        for _ in range(WARM):
            time.sleep(PAUSE)
            warm.append(chat_ms("hello"))

    for _ in range(ROUNDS):
        with running_bot(True):
            converse("after the start", 1)
            chat_ms("/new")
            converse("after /new", 2)
        with running_bot(True):
            converse("after a restart", 1)
            chat_ms("/new")
        with running_bot(False):
            cold = chat_ms("hello")
            firsts["without start_ahead"].append(cold)
            chat_ms("/new")

    report, usual = Report(), statistics.median(warm)
    report.show("real Claude: a warm message", usual, "ms")
    for case, times in firsts.items():
        limit = float("inf") if case == "without start_ahead" else 2
        report.show(f"real Claude: the first {case}, against that", statistics.median(times) / usual, "x", at_most=limit)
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
