"""Tools for real work: files, commands, MCP servers, a browser, artifacts and memory."""

from .._tools.read_artifact import read_artifact
from ._browser.browser import WebBrowser
from ._browser.commits import Commit
from ._files import Workspace
from ._mcp.errors import ServerDown
from ._mcp.server import McpServer
from ._memory import Memory

__all__ = [
    "Commit",
    "McpServer",
    "Memory",
    "ServerDown",
    "WebBrowser",
    "Workspace",
    "read_artifact",
]
