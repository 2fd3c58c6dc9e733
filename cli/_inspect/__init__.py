"""The commands that describe an app or a trace, and run nothing."""
