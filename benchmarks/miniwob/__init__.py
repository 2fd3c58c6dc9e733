"""Scripts that solve MiniWoB's tasks through the browser's tools. They measure the tools only."""
