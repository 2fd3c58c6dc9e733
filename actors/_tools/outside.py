"""Tools that a JSON Schema describes: those of MCP servers and of Strands."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from jsonschema.exceptions import best_match

from weir.bus import Context, SchemaViolation

from .._content import printable
from .drafts import in_latest_draft
from .policy import Prepared
from .results import Result, ToolFailed, text_of_result
from .schemas import spell_out_types
from .tool import Invocation, Tool
from .validation import validator_for


def outside_tool(
    name: str,
    description: str,
    schema: dict[str, Any],
    run: Callable[[Invocation, Context], Awaitable[Mapping[str, Any]]],
) -> Tool:
    """Make a tool from a JSON Schema and a function that returns a result in Strands' shape."""
    spell_out_types(schema := in_latest_draft(schema))
    validator = validator_for(schema)

    async def prepare(call: Invocation, ctx: Context) -> Prepared:
        if error := best_match(validator.iter_errors(call.use.input)):
            problem, path = ctx.redact((error.message, error.json_path))
            text = f"input is not valid: {problem} at `{path}`."
            raise SchemaViolation(text, path=path, problem=problem)

        async def work(ctx: Context) -> object:
            result = await run(call, ctx)
            text = printable(text_of_result(result, ctx))
            if result.get("status") == "error":
                raise ToolFailed(text) from result.get("cause")
            # The journal needs only the text, unless the tool has changed the agent's state.
            state = result.get("state")
            return Result(text, True, text, "str", state=state) if state else text

        return Prepared(call.use.input, (), work)

    # Bedrock refuses an empty description.
    return Tool(name, description or name, schema, prepare)
