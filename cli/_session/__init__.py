"""The commands that run one session, or list and carry on those in a journal."""
