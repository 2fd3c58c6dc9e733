"""A server that lists whatever tools it is given, as the SDK would not. It echoes each call."""

import json
import sys

label, tools = sys.argv[1], json.loads(sys.argv[2])

for message in map(json.loads, sys.stdin):
    match message:
        case {"method": "initialize"}:
            about = {"serverInfo": {"name": label, "version": "1"}, "capabilities": {"tools": {}}}
            response = {"result": {"protocolVersion": "2025-06-18", **about}}
        case {"method": "tools/list"}:
            response = {"result": {"tools": tools}}
        case {"method": "tools/call", "params": {"name": name, "arguments": arguments}}:
            content = [{"type": "text", "text": f"{label} {name}"}]
            data = {"structuredContent": arguments["data"]} if "data" in arguments else {}
            response = {"result": {"content": content, **data}}
        case {"id": _}:
            response = {"error": {"code": -32601, "message": "No such method."}}
        case _:
            continue
    print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **response}), flush=True)
