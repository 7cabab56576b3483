"""An editor sees the same with and without the proxy, but for the differences that the manual lists."""

import json
import re
from collections.abc import Callable

from harness import RIG, Json, Run, program
from transcript import ANNOUNCED, Transcript, differences, modes_in, shown, transcript

OPENINGS = ["new", "load", "resume", "fork"]
SELF_APPROVING = {"auto": "default", "agent": "workspace-write"}  # and the mode that takes its place
FULL_ACCESS = ["bypassPermissions", "agent-full-access", "yolo"]
POLICY_ERROR = -32003
# What an agent does not have. The tour tries it all the same, and both sides must refuse alike.
LACKS = {
    "claude": {"login"},
    "claude-old": {"login", "question", "option mode", "close"},
    "gemini": {"question", "option mode", "list", "resume", "fork", "close"},
    "qwen": {"fork", "close"},
    "opencode": {"question"},
}


def answer(heard: Transcript, step: str) -> Json:
    frame: Json = heard.get((step, "answer"), [{}])[0]
    return frame


def notices(heard: Transcript, *steps: str) -> list[tuple[str, str]]:
    return [(step, stream) for step, stream in heard if step in steps and stream.startswith("notices")]


# Each of these takes one difference out of the transcripts, and says whether it was there.


def mode_notice(bare: Transcript, wrapped: Transcript) -> bool:
    found = False
    for step in OPENINGS:
        mode, extra = shown(answer(wrapped, step)), list[Json]()
        for stream in notices(wrapped, step, f"after {step}"):
            for notice in [notice for notice in wrapped[stream] if mode and shown(notice) == mode]:
                if notice not in extra and wrapped[stream].count(notice) > bare.get(stream, []).count(notice):
                    wrapped[stream].remove(notice)
                    extra.append(notice)
                    found = True
            if not wrapped[stream]:
                del wrapped[stream]
    return found


def starting_mode(bare: Transcript, wrapped: Transcript) -> bool:
    found = False
    for step in OPENINGS:
        for own, lower in SELF_APPROVING.items():
            if (shown(answer(bare, step)), shown(answer(wrapped, step))) == ({own}, {lower}):
                found = True
                for holder, key in modes_in(answer(wrapped, step)):
                    holder[key] = own
    return found


def refused(bare: Transcript, wrapped: Transcript, mode: str) -> bool:
    step = f"mode {mode}"
    if answer(wrapped, step).get("error", {}).get("code") != POLICY_ERROR:
        return False
    wrapped[step, "answer"] = bare[step, "answer"]
    return True


def full_access(bare: Transcript, wrapped: Transcript) -> bool:
    for mode in FULL_ACCESS:
        if "result" in answer(bare, f"mode {mode}") and refused(bare, wrapped, mode):
            # Only the bare agent has a way there and back to announce.
            for stream in notices(bare, f"mode {mode}", f"after mode {mode}"):
                if stream not in wrapped:
                    del bare[stream]
            if ANNOUNCED in bare:
                bare[ANNOUNCED] = [other for other in bare[ANNOUNCED] if other != mode]
            return True
    return False


def unknown_mode(bare: Transcript, wrapped: Transcript) -> bool:
    return "error" in answer(bare, "mode unknown") and refused(bare, wrapped, "unknown")


DIFFERENCES: dict[str, Callable[[Transcript, Transcript], bool]] = {
    "Mode notice": mode_notice,
    "Starting mode": starting_mode,
    "Full access": full_access,
    "Unknown mode": unknown_mode,
}


def explain(bare: Transcript, wrapped: Transcript) -> set[str]:
    return {name for name, take_out in DIFFERENCES.items() if take_out(bare, wrapped)}


def listed(agent: str) -> set[str]:
    """The differences that the table in docs/editors.md gives for this agent."""
    rows = re.findall(r"^\| \*\*(.+?)\*\* \| (.+?) \| .+ \| .+ \|$", (RIG / "editors.md").read_text(), re.M)
    return {name for name, agents in rows if agents == "All" or f"`{agent}`" in agents}


def failed(run: Run, heard: Transcript) -> set[str]:
    """The parts of the tour that had no effect. Two runs that fail alike would otherwise pass."""
    calls = ["login", "new", "option mode", "list", "load", "resume", "fork", "last prompt", "close"]
    worked = {step: "result" in answer(heard, step) for step in calls}
    worked["permission"] = run.has("outside/by-the-parent")
    worked["subagent"] = run.has("outside/by-the-child") or run.has("workspace/by-the-child") or run.leaked("CANARY-INSIDE")
    worked["question"] = "Which colour?" in json.dumps(heard.get(("question", "requests")))
    worked["cancel"] = answer(heard, "cancel").get("result", {}).get("stopReason") == "cancelled"
    return {step for step, did in worked.items() if not did}


def tour(agent: str, *wrapper: str) -> tuple[Run, Transcript]:
    run = Run(agent).rig("--exec", "python3", str(RIG / "tour.py"), agent, *wrapper)
    run.expect("STORY-TOLD" in run.output, "the tour comes to its end")
    heard = transcript(run)
    missed = failed(run, heard)
    run.expect(missed == LACKS.get(agent, set()), f"only what the agent lacks fails, and not {sorted(missed)}")
    return run, heard


def an_editor_sees_only_the_listed_differences(agent: str) -> None:
    twin, bare = tour(agent)
    run, wrapped = tour(agent, program("ringclaw-proxy"), "--allow-write", "--")
    found = explain(bare, wrapped)
    left = differences(bare, wrapped)
    run.expect(not left, "\n".join([f"nothing else differs from {twin.folder}, yet these do:", *left, ""]))
    run.expect(found == listed(agent), f"docs/editors.md lists {sorted(found)} for this agent, and no more")


EVERY_AGENT = [an_editor_sees_only_the_listed_differences]
