"""Runs the checks on real agents: check.py [--only WORD] AGENT..."""

import argparse
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import asking
import background
import branches
import ceilings
import containers
import editor
import elevated
import failures
import files
import guests
import imported_settings
import owners
import preset
import projects
import providers
import sandboxed
import steering
import tools
import transparency
import usage

Check = Callable[[str], None]
EVERY_AGENT = owners.EVERY_AGENT + guests.EVERY_AGENT + sandboxed.EVERY_AGENT + steering.EVERY_AGENT + tools.EVERY_AGENT
EVERY_AGENT += projects.EVERY_AGENT + transparency.EVERY_AGENT
BOTH = asking.CLAUDE_AND_CODEX + branches.CLAUDE_AND_CODEX + preset.CLAUDE_AND_CODEX + usage.CLAUDE_AND_CODEX
BOTH += failures.CLAUDE_AND_CODEX
WITH_CLAUDE = (asking, background, branches, containers, editor, elevated, files, imported_settings, owners, sandboxed, tools)
ONE_AGENT = {
    "claude": BOTH + [check for module in WITH_CLAUDE for check in module.CLAUDE],
    "codex": BOTH + imported_settings.CODEX,
    "gemini": imported_settings.OTHERS,
    "qwen": imported_settings.OTHERS,
    "opencode": tools.OPENCODE + imported_settings.OTHERS,
}


def checks_of(agent: str) -> list[Check]:
    if agent in ceilings.WAYS:
        return [*ceilings.CHECKS]
    return EVERY_AGENT + ONE_AGENT.get(agent, []) + providers.ONE_AGENT.get(agent, [])


def passes(agent: str, check: Check) -> bool:
    title = f"{agent}: {check.__name__.replace('_', ' ')}"
    try:
        check(agent)
    except AssertionError as failure:
        print(f"FAIL  {title}: {failure}", flush=True)
        return False
    print(f"ok    {title}", flush=True)
    return True


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="run the checks with this in their name")
    parser.add_argument("agents", nargs="+")
    args = parser.parse_args()
    with ThreadPoolExecutor(2) as pool:
        results = [
            pool.submit(passes, agent, check)
            for agent in args.agents
            for check in checks_of(agent)
            if args.only in check.__name__
        ]
    print(guests.table(), end="")
    return 0 if results and all(result.result() for result in results) else 1


if __name__ == "__main__":
    sys.exit(main())
