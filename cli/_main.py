"""The `weir` command's entry point."""

import sys

from weir.bus.errors import ConfigError, JournalError, NotFound

from ._commands import EXIT_USAGE, app
from ._output.terminal import complain, log_to_terminal
from ._settings import load_dotenv


def main() -> None:
    """Run the `weir` command on `sys.argv`, after reading `.env`, and exit with its status."""
    log_to_terminal()
    try:
        load_dotenv()
        app()
    except (ConfigError, JournalError, NotFound) as error:
        complain(str(error))
        sys.exit(EXIT_USAGE)
