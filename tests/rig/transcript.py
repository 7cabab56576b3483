"""What a client heard during tour.py, in a form that two runs of the same agent share."""

import json
import re
from collections import defaultdict
from typing import Any

from harness import Json, Run

# By step and stream. An agent keeps the order within a stream, and not between two of them.
Transcript = dict[tuple[str, str], list[Any]]

# Notices that an agent sends when it gets round to it. Each counts once, in whichever step it came.
UNTIMED = {"available_commands_update", "usage_update", "session_info_update", "subagent_update"}
UNTIMED |= {"session_message", "_auth/status_update", "auth/status_update"}
# While the tour goes through the modes, an agent may announce one again, and late. Only which ones it announced counts.
SWITCHING = r"(after )?(option mode|mode .+)"
ANNOUNCED = ("any step", "modes announced")
BY_CHANCE = {
    r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}": "ID",
    r"\b(call|msg|item|ses|prt)_[0-9A-Za-z]{12,}": "ID",
    r"\ba[0-9a-f]{6}([0-9a-f]{10})?\b": "ID",
    r"\d{4}-\d\d-\d\dT[\d:.]+Z": "TIME",
    r"(?<!\d)\d{13}(?!\d)": "0",
    r"oauth/authorize\?\S+": "oauth/authorize",
    r"127\.0\.0\.1:\d+": "MODEL",
    r'(PGID: |Wall time: |aborted by user after |duration_ms: |(Ms|_ms|"pid)": )[\d.]+': r"\g<1>0",
    # A call to the model in the background, or one that a cancel cuts short, may or may not be counted.
    r'((Tokens|"amount|"used)": )[\d.e-]+': r"\g<1>0",
    r'(nickname\\*": ?\\*")[^"\\]+': r"\1NAME",
}


def modes_in(part: Any) -> list[tuple[Json, str]]:
    """Each object and key that shows the current mode."""
    if isinstance(part, list):
        return [place for item in part for place in modes_in(item)]
    if not isinstance(part, dict):
        return []
    keys = ["currentValue"] if part.get("id") == "mode" else ["currentModeId"] if "currentModeId" in part else []
    return [(part, key) for key in keys] + modes_in(list(part.values()))


def shown(part: Any) -> set[str]:
    return {holder[key] for holder, key in modes_in(part)}


def steady(message: Json, run: Run) -> Json:
    text = json.dumps(message).replace(run.folder.name, "FOLDER")
    for pattern, stand_in in BY_CHANCE.items():
        text = re.sub(pattern, stand_in, text)
    result: Json = json.loads(text)
    return result


def fold(state: Json, news: Json) -> None:
    for key, value in news.items():
        if isinstance(value, dict) and isinstance(state.get(key), dict):
            fold(state[key], value)
        else:
            state[key] = value


def transcript(run: Run) -> Transcript:
    heard: Transcript = defaultdict(list)
    step, sessions, children = "", dict[str, int](), set[str]()
    calls: dict[tuple[str, str], Json] = {}
    for entry in map(json.loads, (run.read("first.jsonl") + run.read("second.jsonl")).splitlines()):
        if entry["dir"] == "step":
            step = entry["name"]
        elif entry["dir"] == "a2c":
            message = entry.get("msg", entry)
            params = message.get("params", {})
            update = params.get("update", {})
            kind = update.get("sessionUpdate", message.get("method"))
            children |= {update["sessionId"]} if kind == "subagent_update" else set()
            if kind == "config_option_update" and params["sessionId"] in children:
                kind = "a child's options"
            # Which session a frame names must outlast the hiding of its id.
            for body in [params, update, message.get("result") or {}]:
                if "sessionId" in body:
                    body["sessionId"] = f"session {sessions.setdefault(body['sessionId'], len(sessions))}"
            message, call = steady(message, run), (params.get("sessionId"), update.get("toolCallId"))
            if kind is None:
                heard[step, "answer"].append(message)
            elif "id" in message:
                heard[step, "requests"].append(message)
            elif kind == "a child's options":  # They come piecemeal, as the agent learns them.
                heard["any step", kind] = [message]
            elif shown(update) and re.fullmatch(SWITCHING, step):
                heard[ANNOUNCED] = sorted({*heard[ANNOUNCED], *shown(update)})
            elif kind == "tool_call_update" and call in calls:  # How many pieces a call is told in is a matter of timing.
                fold(calls[call], message["params"]["update"] | {"sessionUpdate": "tool_call"})
            elif kind not in UNTIMED:
                calls |= {call: message["params"]["update"]} if kind == "tool_call" else {}
                heard[step, f"notices of {params.get('sessionId')}"].append(message)
            elif message not in heard["any step", kind]:
                heard["any step", kind] = sorted([*heard["any step", kind], message], key=json.dumps)
    return dict(heard)


def differences(bare: Any, wrapped: Any, path: str = "") -> list[str]:
    if isinstance(bare, list) and isinstance(wrapped, list) and len(bare) == len(wrapped):
        bare, wrapped = dict(enumerate(bare)), dict(enumerate(wrapped))
    if isinstance(bare, dict) and isinstance(wrapped, dict):
        return [line for key in bare | wrapped for line in differences(bare.get(key), wrapped.get(key), f"{path}/{key}")]
    return [] if bare == wrapped else [f"{path}\n  bare:    {json.dumps(bare)}\n  wrapped: {json.dumps(wrapped)}"]
