"""Settings of the whole process, which a command may change and a library may not."""

import gc
import sys
from contextlib import suppress
from importlib.util import find_spec

_MAX_FILES = 1_048_576
_OBJECTS_BETWEEN_COLLECTIONS = 10_000


def allow_many_files() -> None:
    """Each stream has a socket, and many systems begin with a limit of 256 or 1,024 files."""
    if sys.platform != "win32" and find_spec("resource"):
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        for wanted in (_MAX_FILES, hard, 10_240):  # macOS has a ceiling below its hard limit
            with suppress(ValueError, OSError):
                resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
                return


def prepare_for_many_sessions() -> None:
    allow_many_files()
    # At Python's default threshold, the garbage collector spends a third of the CPU on scanning
    # sessions that are still in use.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
