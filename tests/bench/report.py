"""Figures, each beside its target."""

import math
import tempfile
from collections.abc import Callable
from pathlib import Path


class Report:
    def __init__(self) -> None:
        self.misses = 0

    def show(self, what: str, value: float, unit: str, *, at_least: float = -math.inf, at_most: float = math.inf) -> None:
        met = at_least <= value <= at_most
        target = f"at least {at_least:g}" if at_least > -math.inf else f"at most {at_most:g}" if at_most < math.inf else ""
        print(f"{what:66}{value:10.2f} {unit:8}{target}{'' if met else '  MISSED'}".rstrip(), flush=True)
        self.misses += not met

    def status(self) -> int:
        return int(self.misses > 0)


def on_disk(measure: Callable[[Path, Report], None]) -> int:
    """Measures in a folder of its own, and gives the exit status. /tmp is often in memory."""
    report = Report()
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        measure(Path(folder), report)
    return report.status()
