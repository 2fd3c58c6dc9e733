"""What the journal, the service, telemetry and the command use beyond the bus's public names.

None of it is promised to users. `weir.actors` must not import it, which ensures that users can
build all that Weir's own agents and patterns do.
"""

from ._api.access import (
    answer,
    check_attachments,
    check_budget,
    check_pins,
    check_request,
    copy_for_fork,
    edges_of,
    forget_other_sessions,
    journal_of,
    listen_to_spans,
    note,
    open_pin,
    open_to_forks,
    provided_to,
    recording_of,
    replay_to,
    require_open,
    run_again,
    store_of,
    take_over,
    turn_of,
    unguarded_paths_of,
    until_at_rest,
)
from ._app.checks import is_session_id, require_amount, require_count, takes
from ._app.exposure import UnguardedPath, remedy_for_unguarded
from ._app.payloads import hidden_request, reply_schema, typed_reply
from ._app.topology import EdgeInfo
from ._effects.questions import local_user
from ._effects.turns import DECISIONS, Decision
from ._messages.failures import first_cause, tells_of_effects
from ._messages.masking import HIDDEN, MASK
from ._messages.secrets import Secrets
from ._messages.values import check_values, problem_and_path
from ._replay.forking import Changes, Copy
from ._replay.format import Answered
from ._replay.history import StoredSession, StoredTurn, stored_session, stored_turns
from ._replay.reading import has_unsettled_effect, stored_answers, stored_file, stored_secrets
from ._replay.store import UNFINISHED, SessionInfo, SessionStatus, Update
from ._runtime.records import Address, Row
from ._runtime.tracing import traceparent, under

__all__ = [
    "DECISIONS",
    "HIDDEN",
    "MASK",
    "UNFINISHED",
    "Address",
    "Answered",
    "Changes",
    "Copy",
    "Decision",
    "EdgeInfo",
    "Row",
    "Secrets",
    "SessionInfo",
    "SessionStatus",
    "StoredSession",
    "StoredTurn",
    "UnguardedPath",
    "Update",
    "answer",
    "check_attachments",
    "check_budget",
    "check_pins",
    "check_request",
    "check_values",
    "copy_for_fork",
    "edges_of",
    "first_cause",
    "forget_other_sessions",
    "has_unsettled_effect",
    "hidden_request",
    "is_session_id",
    "journal_of",
    "listen_to_spans",
    "local_user",
    "note",
    "open_pin",
    "open_to_forks",
    "problem_and_path",
    "provided_to",
    "recording_of",
    "remedy_for_unguarded",
    "replay_to",
    "reply_schema",
    "require_amount",
    "require_count",
    "require_open",
    "run_again",
    "store_of",
    "stored_answers",
    "stored_file",
    "stored_secrets",
    "stored_session",
    "stored_turns",
    "take_over",
    "takes",
    "tells_of_effects",
    "traceparent",
    "turn_of",
    "typed_reply",
    "under",
    "unguarded_paths_of",
    "until_at_rest",
]
