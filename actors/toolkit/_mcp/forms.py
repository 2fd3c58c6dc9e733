"""One question of a server, put to a person as a question of Weir's."""

from typing import Annotated, Any

import msgspec
from jsonschema.exceptions import best_match

from weir.bus import Approval, Context
from weir.bus.errors import Denied

from ..._tools.drafts import Json
from ..._tools.results import ToolFailed
from ..._tools.validation import validator_for
from .pauses import DECLINED
from .specs import usable


async def answer_to(question: Json, asker: str, about: Json, ctx: Context) -> Json:
    """Ask a person, and return their response in MCP's form. `about` says which call asks."""
    text = f"{asker} asks: {question['message']}"
    if "url" in question:  # the person opens it, so that nothing typed there passes through here
        agreed = await agrees(text, {**about, "url": question["url"]}, ctx)
        return {"action": "accept"} if agreed else DECLINED
    try:
        schema = usable(question["requestedSchema"])
    except ValueError as flaw:
        raise ToolFailed(f"The server asked with a form that cannot be used: {flaw}.") from None
    if not schema.get("properties"):
        return {"action": "accept", "content": {}} if await agrees(text, about, ctx) else DECLINED
    try:
        filled = await ctx.question(text, _form_for(schema), about=about)
    except Denied:
        return DECLINED
    return {"action": "accept", "content": msgspec.to_builtins(filled)}


async def agrees(text: str, about: Json, ctx: Context) -> bool:
    try:
        await ctx.step(
            "approval", _nothing, effect="read_only", subject=text, input=about, approval=Approval()
        )
    except Denied:
        return False
    return True


async def _nothing(ctx: Context) -> None:
    pass


def _form_for(schema: Json) -> Any:
    """A type that shows the server's own schema, and takes only what that allows."""
    validator = validator_for(schema)

    def check(form: msgspec.Struct) -> None:
        if error := best_match(validator.iter_errors(msgspec.to_builtins(form))):
            raise ValueError(f"{error.message} - at `{error.json_path}`")

    fields = []
    for number, (name, member) in enumerate(schema["properties"].items()):
        shown = member if isinstance(member, dict) else {}
        absent = msgspec.NODEFAULT if name in schema.get("required", ()) else msgspec.UNSET
        default = absent if shown.get("default") is None else shown["default"]
        # A form's names need not be Python's, and its lists need a factory.
        field = msgspec.field(name=name, default=default)
        if isinstance(default, list | dict):
            field = msgspec.field(name=name, default_factory=default.copy)
        fields.append((f"f{number}", Annotated[Any, msgspec.Meta(extra_json_schema=shown)], field))
    return msgspec.defstruct(
        "Form", fields, namespace={"__post_init__": check}, kw_only=True, forbid_unknown_fields=True
    )
