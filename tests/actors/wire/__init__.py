"""The wire server of `weir load --wire`, playing a script and recording what it is sent."""

from weir.cli._wire.answers import Aside, Breaks, Fails, Redacted, Thinks
from weir.cli._wire.dialect import sse

from .script import Raw, Says
from .server import wire_server

__all__ = ["Aside", "Breaks", "Fails", "Raw", "Redacted", "Says", "Thinks", "sse", "wire_server"]
