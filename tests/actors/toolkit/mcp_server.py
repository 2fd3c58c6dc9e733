"""A real MCP server for tests: over stdio, or over HTTP on the socket whose number it is given."""

import os
import sys
from base64 import b64encode

import anyio
import uvicorn
from mcp.server.mcpserver import Context, Image, MCPServer
from mcp.types import BlobResourceContents, EmbeddedResource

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


if os.getenv("WITH_FILES"):

    @server.tool(structured_output=False)
    def scan() -> list[Image | EmbeddedResource]:
        pdf = b64encode(b"%PDF-1.7 a bill").decode()
        bill = BlobResourceContents(uri="file:///bill.pdf", mime_type="application/pdf", blob=pdf)
        photo = Image(data=b"\x89PNG\r\n\x1a\n a photo", format="png")
        return [photo, EmbeddedResource(type="resource", resource=bill)]


if sys.argv[1:]:
    uvicorn.run(server.streamable_http_app(), fd=int(sys.argv[1]), log_level="critical")
else:
    server.run()
