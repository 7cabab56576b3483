"""What 100 and 1,000 idle sessions cost the bot. Each has had a turn, and has a commit on its own branch."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from report import Report

HOME = Path(os.environ["RINGCLAW_HOME"])
ROUNDS = 15


def ringclaw(*args: str) -> str:
    return subprocess.run(["ringclaw", *args], check=True, capture_output=True, text=True).stdout


def timed(*args: str) -> float:
    return median_ms(["ringclaw", *args])


def median_ms(command: list[str]) -> float:
    times = []
    for _ in range(ROUNDS):
        start = time.perf_counter()
        subprocess.run(command, check=True, capture_output=True)
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1e3


@contextmanager
def bot() -> Iterator[tuple[int, float]]:
    """Gives its process id, and the milliseconds until it was ready."""
    start = time.perf_counter()
    with subprocess.Popen(["ringclaw-bot"], stderr=subprocess.PIPE, text=True) as process:
        assert process.stderr and any("ready; talk with" in line for line in process.stderr)
        ready = (time.perf_counter() - start) * 1e3
        with subprocess.Popen(["cat"], stdin=process.stderr, stdout=subprocess.DEVNULL):
            try:
                yield process.pid, ready
            finally:
                process.terminate()


def at_start() -> tuple[float, float]:
    """The time to start in milliseconds, and the heap in KiB once it is idle."""
    rounds = []
    for _ in range(5):
        with bot() as (pid, ready):
            time.sleep(1)
            rounds.append((ready, int(Path(f"/proc/{pid}/status").read_text().split("RssAnon:")[1].split()[0])))
    return statistics.median(ready for ready, _ in rounds), statistics.median(heap for _, heap in rounds)


def main(work: Path) -> int:
    commit = "git init -q && echo a > a && git add . && git -c user.name=A -c user.email=a@b commit -qm first"
    subprocess.run(commit, shell=True, check=True, cwd=work)
    agents = {"probe": {"command": "ringclaw", "args": ["probe-agent", "--remember"], "allow_write": True}}
    config = {"api_addr": 0, "start_ahead": False, "agent_workspace": str(work), "agents": agents}
    (HOME / "config.json").write_text(json.dumps(config))
    report, made, (_, empty) = Report(), 0, at_start()
    for count in [100, 1000]:
        with bot():
            for number in range(made, count):
                ringclaw("chat", f"/start self run echo a task of an ordinary length, number {number} > done")
        made, (ready, heap) = count, at_start()
        assert sum(session["change"]["files"] for session in json.loads(ringclaw("sessions", "--json"))) == count
        report.show(f"{count:,} sessions: the bot's start", ready, "ms", at_most=50)
        report.show(f"{count:,} sessions: heap for each", (heap - empty) / count, "KiB", at_most=2)
        with bot():
            time.sleep(1)
            report.show(f"{count:,} sessions: ringclaw chat /sessions", timed("chat", "/sessions"), "ms", at_most=50)
            report.show(f"{count:,} sessions: ringclaw chat /resume", timed("chat", "/resume 1"), "ms", at_most=50)
            report.show(f"{count:,} sessions: ringclaw sessions", timed("sessions"), "ms", at_most=100)
    return report.status()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(main(Path(folder)))
