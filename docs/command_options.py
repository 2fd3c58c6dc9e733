"""The `command-options` directive, which lists every command's options from their definitions."""

from collections.abc import Iterator
from typing import Any

import typer
from docutils import nodes
from sphinx.application import Sphinx
from sphinx.util.docutils import SphinxDirective

from weir.cli._commands import app


class CommandOptions(SphinxDirective):
    def run(self) -> list[nodes.Node]:
        return self.parse_text_to_nodes("\n".join(_lines()), allow_section_headings=True)


def _lines() -> Iterator[str]:
    for name, command in typer.main.get_command(app).commands.items():
        yield from (f"## weir {name}", "", command.help, "")
        yield from ("| option | meaning | default |", "|---|---|---|")
        yield from (_row(option) for option in command.params if not option.hidden)
        yield ""


def _row(option: Any) -> str:
    usage = f"{', '.join(option.opts + option.secondary_opts)} {option.metavar or ''}".strip()
    default = option.show_default if isinstance(option.show_default, str) else option.default
    meaning = option.help + (f" It is also read from `{option.envvar}`." if option.envvar else "")
    cells = f"`{usage}`", meaning, "" if default is None or default is False else str(default)
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


def setup(sphinx: Sphinx) -> dict[str, bool]:
    sphinx.add_directive("command-options", CommandOptions)
    return {"parallel_read_safe": True}
