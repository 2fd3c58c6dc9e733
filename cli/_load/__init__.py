"""`weir load`. `run` is its entry point, and `options` is all that `weir --help` imports."""
