"""With this folder on its path, Python starts without the POSIX calls that Windows lacks."""

import asyncio
import os
import signal
import sys

for name in ("add_signal_handler", "remove_signal_handler"):
    delattr(asyncio.SelectorEventLoop, name)  # the base class raises NotImplementedError

for name in ("fcntl", "grp", "pwd", "readline", "resource", "termios"):
    sys.modules[name] = None

for name in ("fork", "geteuid", "getuid", "killpg", "setsid", "O_NONBLOCK"):
    delattr(os, name)

signal.SIGBREAK = signal.SIGUSR1  # a signal that the tests can send, in the place of Ctrl-Break
for name in ("SIGALRM", "SIGHUP", "SIGKILL", "SIGPIPE", "SIGQUIT", "SIGUSR1"):
    delattr(signal, name)
