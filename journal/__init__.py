"""The journal that lets sessions survive a crash, in SQLite or PostgreSQL."""

from ._journal import Journal

__all__ = ["Journal"]
