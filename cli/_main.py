"""The `weir` command's entry point."""

import logging
import sys

from weir.bus.errors import ConfigError, JournalError, NotFound

from ._commands import EXIT_USAGE, app
from ._output.terminal import LogHandler, complain
from ._settings import load_dotenv


def main() -> None:
    logging.basicConfig(handlers=[LogHandler()], format="%(name)s: %(message)s")
    # Strands logs what Weir goes on to report, or to handle, in its own words.
    logging.getLogger("strands").setLevel(logging.CRITICAL)
    try:
        load_dotenv()
        app()
    except (ConfigError, JournalError, NotFound) as error:
        complain(str(error))
        sys.exit(EXIT_USAGE)
