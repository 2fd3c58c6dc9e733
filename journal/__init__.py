"""The journal that lets sessions survive a crash, in SQLite or PostgreSQL."""

from weir.bus._internal import SessionInfo

from ._journal import Journal

__all__ = ["Journal", "SessionInfo"]
