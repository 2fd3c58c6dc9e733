"""The keys that a file can have: Weir's, other programs', and misspellings of Weir's."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import fields
from pathlib import Path

from weir.bus.errors import ConfigError

from .._limits import AgentLimits
from .._models.providers import check_spec
from .models import is_alias
from .omissions import Omissions
from .source import read_json
from .values import Value, near_miss

_SHARED = ("name", "description", "model", "tools", "skills")
_OURS = (
    *("id", "role", "base_url", "settings", "conversation", "parameters", "reply"),
    *("caps", "limits", "pins", "meters", "commands", "command_timeout", "root", "mcp", "browser"),
    *("subagents", "routes", "default", "planning", "behaviour", "final", "terminal_tools"),
)
# Other programs' keys that we honour.
_ADOPTED = ("agents", "disallowedTools", "maxTurns", "mcp-servers", "permissionMode", "temperature")
_KEYS = (*_SHARED, *_OURS, *_ADOPTED)
_ALIASES = {
    "behavior": "behaviour",
    "disallowed-tools": "disallowedTools",
    "max_turns": "maxTurns",
    "mcpServers": "mcp-servers",
    "mcp_servers": "mcp-servers",
}
_SECTIONS = {
    **{field.name: "limits" for field in fields(AgentLimits)},
    **dict.fromkeys(("max_output_tokens", "reasoning_effort", "top_p"), "settings"),
    **dict.fromkeys(("max_steps", "max_plan_revisions", "reflect"), "planning"),
    **dict.fromkeys(("max_request_bytes", "max_reply_bytes"), "caps"),
}

_UNUSED = "Weir has no such setting. Remove it to silence this."
_REMEDIES = {
    "agent": _UNUSED,
    **dict.fromkeys(("allowed-tools", "allowedTools"), "list the tools under `tools`."),
    **dict.fromkeys(("permission", "permissions"), "it is not enforced. Use `disallowedTools`."),
    "hooks": "a file's hooks are never run, so they guard nothing. Write a `behaviour`.",
    "handoffs": "these are an editor's buttons. To delegate, list the agents under `subagents`.",
    "trusted": "it marks nothing here. Put it on a field, or in the `options` of a server's tool.",
    "effort": "write `settings: {reasoning_effort: ...}`.",
    "isolation": "it works in the root itself. Give it a copy as its `root`.",
    "memory": "nothing is kept between sessions. Within one, set `conversation: true`.",
    "response_mode": "the reply is text. For JSON, declare its fields under `reply`.",
    "behaviors": "agent_framework's classes do not run here. Write a `behaviour`.",
}
_MODES = ("agent", "all", "ask", "edit", "primary", "subagent")

_SIDECAR = ("model", "provider", "temperature", "planning")
_SUFFIXES = (".agent", ".chatmode")


def keys_of(front: Value, omissions: Omissions) -> dict[str, Value]:
    def foreign(key: Value, entry: Value) -> None:
        if section := _SECTIONS.get(entry.key):
            raise key.mistake(f"{entry.key} belongs under `{section}:`. Move it there.")
        # `mode` is a key of other programs, and it is also one letter short of `model`.
        is_mode = entry.key == "mode" and entry.is_text and entry.text() in _MODES
        leave_out(key, entry, () if is_mode else _KEYS, omissions)

    given = front.mapping(_KEYS, _ALIASES, foreign)
    if "id" in given and "name" in given:
        raise given["name"].mistake("id is given twice, since name means the same. Keep one.")
    return given


def leave_out(key: Value, entry: Value, ours: Collection[str], omissions: Omissions) -> None:
    """Report another program's key as left out, or raise if it misspells one of `ours`."""
    if entry.key not in _REMEDIES and (meant := near_miss(entry.key, ours)):
        raise key.unknown_key([meant])
    omissions.add(entry.key, _REMEDIES.get(entry.key, _UNUSED))


def is_foreign(front: Value, given: dict[str, Value]) -> bool:
    """Whether the file has none of Weir's own keys, and shows signs of another program's format."""
    if given.keys() & _OURS:
        return False
    path, model = front.path, given.get("model")
    return bool(
        front.mapping().keys() - _SHARED
        or path.stem.endswith(_SUFFIXES)
        or ".claude" in path.absolute().parts
        or (model and not model.is_mapping and any(map(is_alias, model.items())))
    )


def without_suffix(name: str) -> str:
    """`review` for the `review.agent` of Copilot's `review.agent.md`."""
    return name.rpartition(".")[0] if name.endswith(_SUFFIXES) else name


def sidecar_of(path: Path, given: dict[str, Value], omissions: Omissions) -> dict[str, Value]:
    """The settings that agent_framework keeps in a JSON file of the same name."""
    if not (file := path.with_suffix(".json")).is_file():
        return {}

    def omit(key: str, reason: str) -> None:
        omissions.add(f"{key} in {file.name}", reason)

    def foreign(key: Value, entry: Value) -> None:
        omit(entry.key, _REMEDIES.get(entry.key, _UNUSED))

    try:
        found = read_json(file).mapping(_SIDECAR, {"behavior": "behaviors"}, foreign)
    except ConfigError as error:  # it may be data that only happens to have this name
        omissions.add(file.name, f"it cannot be read as settings. {error}")
        return {}
    for key in [key for key in found if key in given]:
        omit(found.pop(key).key, "the front matter has it too, and comes first. Keep one.")
    if "provider" in found and not ("model" in found and _is_provider(found["provider"])):
        omit(found.pop("provider").key, "write the model as PROVIDER:NAME, or give --model.")
    return found


def _is_provider(entry: Value) -> bool:
    with suppress(ConfigError):
        return bool(check_spec(f"{entry.text()}:NAME", None))
    return False
