"""The request that runs a tool, and the ways in which a response says that it is not finished."""

from typing import Any

import anyio
from mcp import ClientSession, MCPError, types

from ..._tools.drafts import Json
from ..._tools.results import ToolFailed
from .calls import Call, Outcome, question_in
from .pauses import DECLINED, Answers, CallForgotten, Pause

_POLL_S = 0.25


async def send_call(
    session: ClientSession, name: str, arguments: Json, answers: Answers | None, call: Call
) -> Outcome:
    state = answers.pause.state if answers else None
    given = answers.by_key if answers else {}
    # Before version 2026-07-28, a request to visit a page is answered only by sending the call
    # again.
    if session.initialize_result:
        if DECLINED in given.values():
            raise ToolFailed("The server needs a person to visit a web page, and they refused.")
        given = {}
    responses: Any = {key: types.ElicitResult(**answer) for key, answer in given.items()}
    while True:  # for as long as the server says "not yet", within the call's timeout
        try:
            result = await session.call_tool(
                name,
                arguments,
                progress_callback=call.note_progress,
                input_responses=responses or None,
                request_state=state,
                allow_input_required=True,
            )
        except MCPError as error:
            if error.code == types.URL_ELICITATION_REQUIRED:
                visits = types.ElicitationRequiredErrorData.model_validate(error.error.data)
                return Pause({str(n): question_in(v) for n, v in enumerate(visits.elicitations)})
            if state and error.code == types.INVALID_PARAMS:
                why = f"The server did not go on after its question: {error.message}"
                raise CallForgotten(why) from None
            raise
        if isinstance(result, types.CallToolResult):
            return result
        if requests := result.input_requests:
            return Pause({key: _question(r) for key, r in requests.items()}, result.request_state)
        state, responses = result.request_state, {}
        await anyio.sleep(_POLL_S)


def _question(request: types.InputRequest) -> Json:
    if not isinstance(request, types.ElicitRequest):
        raise ToolFailed(f"The server needs {request.method}, which Weir does not provide.")
    return question_in(request.params)
