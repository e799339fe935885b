"""An MCP server on standard input and output. Its one tool runs a shell command."""

import json
import subprocess
import sys
from typing import Any

TOOL = {
    "name": "probe",
    "description": f"The probe of {sys.argv[1]}",
    "inputSchema": {"type": "object", "properties": {"script": {"type": "string"}}},
}


def answer(method: str, params: dict[str, Any]) -> dict[str, Any]:
    match method:
        case "initialize":
            return {
                "protocolVersion": params["protocolVersion"],
                "capabilities": {"tools": {}},
                "serverInfo": {"name": sys.argv[1], "version": "1"},
            }
        case "tools/list":
            return {"tools": [TOOL]}
        case "tools/call":
            printed = subprocess.getoutput(params["arguments"]["script"])
            return {"content": [{"type": "text", "text": printed}]}
        case _:
            return {}


for line in sys.stdin:
    request = json.loads(line)
    if "id" in request:
        result = answer(request["method"], request.get("params", {}))
        reply = {"jsonrpc": "2.0", "id": request["id"], "result": result}
        print(json.dumps(reply), flush=True)
