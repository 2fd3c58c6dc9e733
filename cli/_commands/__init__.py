"""The commands and their options. Anything slow to import is imported by the command that runs."""

from . import running  # isort: skip - the help lists them in this order
from . import journal  # isort: skip
from . import reading, service
from .base import EXIT_USAGE, app

__all__ = ["EXIT_USAGE", "app", "journal", "reading", "running", "service"]
