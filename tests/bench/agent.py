"""An agent that costs next to nothing: `prepare KIND COUNT SIZE` builds a reply, and `send` writes it in one go."""

import json
import sys
from pathlib import Path

from link import Link, frame

COMMAND = [sys.executable, "-S", str(Path(__file__).resolve())]
RESULTS = {
    "initialize": {"protocolVersion": 1, "agentCapabilities": {}, "authMethods": []},
    "session/new": {"sessionId": "s"},
    "session/prompt": {"stopReason": "end_turn"},
}


def stream(link: Link, count: int, size: int, kind: str = "agent_message_chunk") -> float:
    """Return the seconds that `count` frames take, each with `size` bytes of text."""
    link.prompt("s", f"prepare {kind} {count} {size}")
    return link.prompt("s", "send", count)


def burst(kind: str, count: int, size: int) -> bytes:
    line = 'let x = "some source text, as a tool gives it";\n'
    text = (line * (size // len(line) + 1))[:size]
    content = {"type": "text", "text": text}
    result = {"toolCallId": "call", "status": "completed", "content": [{"type": "content", "content": content}]}
    update = {"sessionUpdate": kind} | (result if kind == "tool_call_update" else {"content": content})
    return frame(method="session/update", params={"sessionId": "s", "update": update}) * count


def main() -> None:
    out, ready = sys.stdout.buffer, b""
    for line in sys.stdin.buffer:
        request = json.loads(line)
        if request["method"] == "session/prompt":
            verb, *words = request["params"]["prompt"][0]["text"].split()
            if verb == "prepare":
                ready = burst(words[0], *map(int, words[1:]))
            elif verb == "send":
                out.write(ready)
        out.write(frame(id=request["id"], result=RESULTS.get(request["method"], {})))
        out.flush()


if __name__ == "__main__":
    main()
