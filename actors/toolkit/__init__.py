"""Tools for real work: files, commands, MCP servers, a browser and artifacts."""

from .._tools.read_artifact import read_artifact
from ._browser import WebBrowser
from ._files import Workspace
from ._mcp.server import McpServer, ServerDown

__all__ = ["McpServer", "ServerDown", "WebBrowser", "Workspace", "read_artifact"]
