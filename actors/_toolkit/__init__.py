"""Tools for real work: files, commands, MCP servers and a browser."""
