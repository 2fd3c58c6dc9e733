"""The arguments and options of the commands that carry on or fork a recorded session."""

from dataclasses import dataclass
from typing import Annotated

import typer

SessionId = Annotated[
    str, typer.Argument(metavar="ID", help="The session's id, as weir sessions lists it.")
]
QuestionId = Annotated[
    str,
    typer.Argument(
        metavar="ID", help="The id of a pending question, or of a session that has only one."
    ),
]


@dataclass(frozen=True)
class ForkOptions:
    at: Annotated[
        str | None,
        typer.Option(
            metavar="WHERE",
            help="Where the fork begins: a turn's number, or the path of a step, such as "
            "1/clerk/model#2.",
            show_default="the last turn",
        ),
    ] = None
    pins: Annotated[
        list[str] | None,
        typer.Option(
            "--pin",
            metavar="NAME=VALUE",
            help="A pin to set from that point on, as in max_price=50. Repeat it for more.",
        ),
    ] = None
    instructions: Annotated[
        list[str] | None,
        typer.Option(
            metavar="AGENT=TEXT",
            help="New instructions for one agent. AGENT=@FILE reads them from a file. Repeat it "
            "for more.",
        ),
    ] = None
