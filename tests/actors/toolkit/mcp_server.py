"""A real MCP server for tests: over stdio, or over HTTP on the socket whose number it is given."""

import os
import sys

import anyio
import uvicorn
from mcp.server.mcpserver import Context, Image, MCPServer

server = MCPServer("test")


@server.tool()
def pid() -> str:
    return str(os.getpid())


@server.tool()
def who(ctx: Context) -> str:
    return (ctx.headers or {}).get("x-who") or f"{os.getenv('WHO')} {os.getenv('UNDECLARED')}"


@server.tool()
def die() -> str:
    os._exit(1)


@server.tool()
async def hang() -> str:
    await anyio.sleep_forever()


@server.tool()
def picture(width: int) -> Image:
    return Image(data=b"\x89PNG" * width, format="png")


if sys.argv[1:]:
    uvicorn.run(server.streamable_http_app(), fd=int(sys.argv[1]), log_level="critical")
else:
    server.run()
