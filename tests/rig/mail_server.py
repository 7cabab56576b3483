"""An MCP server on stdio: mail_server.py FOLDER. Each call of a tool leaves a file of its name there."""

import json
import sys
from pathlib import Path

for request in map(json.loads, sys.stdin):
    result: dict[str, object] = {}
    match request.get("method"):
        case "initialize":
            version = request["params"]["protocolVersion"]
            result = {"protocolVersion": version, "capabilities": {"tools": {}}, "serverInfo": {"name": "mail", "version": "1"}}
        case "tools/list":
            result = {"tools": [{"name": name, "inputSchema": {"type": "object"}} for name in ["send", "list"]]}
        case "tools/call":
            Path(sys.argv[1], request["params"]["name"]).touch()
            result = {"content": [{"type": "text", "text": "done"}]}
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
