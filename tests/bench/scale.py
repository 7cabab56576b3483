"""Whether the proxy's time grows faster than its work, and whether its memory comes back."""

import statistics
import sys
from collections.abc import Callable

import agent
from link import Link
from report import Report

ROUNDS = 3
PROBE = ["ringclaw-proxy", "--", "ringclaw", "probe-agent"]
# Ten is linear. The rest is for noise, and for caches that hold the small case and not the large.
LINEAR = 13


def frames(count: int) -> float:
    with Link(["ringclaw-proxy", "--", *agent.COMMAND]) as link:
        link.open()
        before = link.cpu_seconds()
        agent.stream(link, count, 40)
        return link.cpu_seconds() - before


def live(link: Link, count: int) -> None:
    """Open this many sessions at once, run a turn in each, and close them."""
    sessions = [link.open() for _ in range(count)]
    for session in sessions:
        link.prompt(session, "hello", updates=1)
    for session in sessions:
        link.call("session/close", {"sessionId": session})


def sessions(count: int) -> float:
    with Link(PROBE) as link:
        before = link.cpu_seconds()
        live(link, count)
        return link.cpu_seconds() - before


def growth(work: Callable[[int], float], count: int) -> float:
    return statistics.median(work(10 * count) / work(count) for _ in range(ROUNDS))


def main() -> int:
    report = Report()
    report.show("proxy: CPU time for 1,000,000 frames over 100,000", growth(frames, 100_000), "x", at_most=LINEAR)
    report.show("proxy: CPU time for 10,000 open sessions over 1,000", growth(sessions, 1_000), "x", at_most=LINEAR)
    with Link(PROBE) as link:
        live(link, 10)
        session, before = link.open(), link.mib("RssAnon")
        for _ in range(100_000):
            link.prompt(session, "hello", updates=1)
        for _ in range(1_000):
            live(link, 10)
        report.show("proxy: heap added by 100,000 turns and 10,000 sessions", link.mib("RssAnon") - before, "MiB", at_most=0.25)
    return report.status()


if __name__ == "__main__":
    sys.exit(main())
