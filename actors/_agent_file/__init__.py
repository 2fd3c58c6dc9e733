"""Agents as Markdown files: YAML front matter, and then the instructions."""

import os
from collections.abc import Mapping
from dataclasses import fields, replace
from functools import partial
from pathlib import Path
from typing import Any

from strands.models import Model

from weir.bus import Actor, Boundary, Bus, ConfigError, Resource

from .._limits import AgentLimits
from .._llm import AgentOptions, llm
from .._patterns.dag import dag
from .._patterns.router import HandBack, Routed, router
from .._patterns.supervisor import supervisor
from .._providers import check_spec, open_model
from .._replies import Text
from .._tools import tool
from .code import load_behaviour, with_behaviour
from .equipment import skills_of, tools_of
from .messages import message_type
from .source import Entry, read_source, suggest

MAX_FILES = 100

_KEYS = (
    *("id", "role", "description", "model", "base_url", "conversation"),
    *("parameters", "reply", "caps", "limits", "pins"),
    *("tools", "commands", "command_timeout", "root", "mcp", "browser", "skills"),
    *("subagents", "routes", "planning", "behaviour", "final"),
)
_ALIASES = {"name": "id", "behavior": "behaviour"}
_PLANNING = ("enabled", "parallel_execution", "max_steps", "max_plan_revisions", "reflect")
# What has no meaning beside each of these keys.
_EXCLUDES = {
    "routes": ("parameters", "reply", "tools", "mcp", "browser", "skills", "subagents", "planning"),
    "planning": ("reply", "conversation"),
}


def load_agent(
    path: str | os.PathLike[str], *, root: str | os.PathLike[str] | None = None
) -> Actor[Any, Any]:
    """The actor that a file describes, with those that it names. A mistake raises `ConfigError`.

    File tools work under `root`, the working directory by default, unless a file sets its own.
    A file that names code, commands or servers must be trusted like code.
    """
    actor = _Loader().load(Path(path), Path(root or ".").resolve())
    try:
        Bus(actor)
    except ConfigError as error:
        raise ConfigError(f"{path}: {error}") from None
    return actor


class _Loader:
    def __init__(self) -> None:
        self._loaded: dict[Path, Actor[Any, Any] | None] = {}  # None while it is being loaded
        self._terms: dict[Path, tuple[Path, bool]] = {}
        self._final: set[Actor[Any, Any]] = set()
        self._models: dict[tuple[str, str | None], Resource[Model]] = {}

    def load(self, path: Path, root: Path, *, sticky: bool = False) -> Actor[Any, Any]:
        """`sticky` is for a route of a conversation: it gets a brief, and can hand back."""
        key = path.resolve()
        if self._terms.setdefault(key, (root, sticky)) != (root, sticky):
            raise ConfigError(
                f"{path.name} is used elsewhere under another root, or in another way. "
                "Make a copy with its own id."
            )
        if key in self._loaded:
            if actor := self._loaded[key]:
                return actor
            raise ConfigError(f"{path.name} leads back to itself. Remove it from this list.")
        if len(self._loaded) >= MAX_FILES:
            raise ConfigError(f"A team has at most {MAX_FILES} files.")
        self._loaded[key] = None
        front, instructions = read_source(path)
        with front.blamed():
            given = front.mapping(_KEYS, _ALIASES)
            self._loaded[key] = actor = self._build(path, given, instructions, root, sticky)
        if twin := next(
            (p for p, a in self._loaded.items() if p != key and a and a.name == actor.name), None
        ):
            raise given.get("id", front).mistake(f"{twin.name} has this id too. Change one.")
        if _flag(given, "final"):
            self._final.add(actor)
        return actor

    def _build(
        self, path: Path, given: dict[str, Entry], instructions: str, root: Path, sticky: bool
    ) -> Actor[Any, Any]:
        planning = _planning(given)
        for key, others in _EXCLUDES.items():
            for other in others if key in given else ():
                if other in given:
                    raise given[other].mistake(f"{other} cannot go with {key}. Remove one.")
        name = _text(given, "id") or path.stem
        if "root" in given:
            root = (path.parent / given["root"].text()).resolve()
            if not root.is_dir():
                raise given["root"].mistake(f"{root} is not a folder. Give one, from this file's.")
        behaviour = load_behaviour(given["behaviour"]) if "behaviour" in given else None
        pins = {k: e.plain() for k, e in given["pins"].mapping().items()} if "pins" in given else {}
        inner = f"{name}.agent" if behaviour or pins else name
        conversation, about = _flag(given, "conversation"), _text(given, "description")
        team = self._team(
            given.get("subagents") or given.get("routes"), root, conversation and "routes" in given
        )
        # A behaviour that builds the flow itself decides who calls the subagents.
        members = (
            [] if hasattr(behaviour, "build") and "routes" not in given else list(team.values())
        )
        helpers = [tool(member, final=member in self._final) for member in members]
        options, tools, caps = self._options(given, name), list(tools_of(given, root)), _caps(given)
        request = message_type(f"{name}_request", given.get("parameters"))
        reply = message_type(f"{name}_reply", given.get("reply"), tagged=True)
        if sticky and request is Text:
            request, reply = Routed, reply | HandBack
        boundary: Boundary[Any, Any] = Boundary(request, reply, **caps)
        common: Any = {"description": about, **options}
        if planning is not None or "routes" in given:
            common["max_request_bytes"] = boundary.max_request_bytes
        if "routes" in given:
            agent = router(
                inner, members, instructions=instructions, conversation=conversation, **common
            )
        elif planning is not None:
            agent = dag(
                inner,
                instructions,
                targets=[*members, *tools],
                request=request,
                **planning,
                **common,
            )
        elif helpers:
            agent = supervisor(
                inner,
                boundary,
                instructions,
                specialists=helpers,
                tools=tools,
                conversation=conversation,
                **common,
            )
        else:
            agent = llm(
                inner, boundary, instructions, tools=tools, conversation=conversation, **common
            )
        agent = replace(agent, boundary=replace(agent.boundary, **caps))
        if inner == name:
            return agent
        with (given.get("behaviour") or given["pins"]).blamed():
            return with_behaviour(name, agent, team, behaviour, pins)

    def _team(self, entry: Entry | None, root: Path, sticky: bool) -> dict[str, Actor[Any, Any]]:
        team = {}
        for item in entry.items() if entry else ():
            written = item.text()
            path = item.path.parent / (
                written if written.lower().endswith(".md") else f"{written}.md"
            )
            if not path.is_file():
                near = [file.stem for file in item.path.parent.glob("*.md") if file != item.path]
                fix = suggest(path.stem, near) if near else "Create it."
                raise item.mistake(f"there is no file {path}. {fix}")
            with item.blamed():
                member = self.load(path, root, sticky=sticky)
            team[member.name] = member
        return team

    def _options(self, given: Mapping[str, Entry], name: str) -> AgentOptions:
        options = AgentOptions(role=_text(given, "role") or name)
        if entry := given.get("model"):
            spec = (entry.text(), _text(given, "base_url") or None)
            with entry.blamed():
                check_spec(*spec)
            opener = partial(open_model, spec[0], base_url=spec[1])
            options["model"] = self._models.setdefault(spec, Resource(spec[0], opener, shared=True))
        elif entry := given.get("base_url"):
            raise entry.mistake("base_url is that of a model. Add `model: compat:NAME`.")
        if entry := given.get("limits"):
            known = [field.name for field in fields(AgentLimits)]
            with entry.blamed():
                options["limits"] = AgentLimits(
                    **{k: e.number() for k, e in entry.mapping(known).items()}
                )
        if entry := given.get("skills"):
            options["plugins"] = [skills_of(entry)]
        return options


def _planning(given: dict[str, Entry]) -> dict[str, Any] | None:
    """The arguments for `dag`. Planning that is switched off is taken out of `given`."""
    if not (entry := given.get("planning")):
        return None
    settings = entry.mapping(_PLANNING) if entry.is_mapping else {"enabled": entry}
    arguments = {key: e.number() for key, e in settings.items() if key.startswith("max_")}
    if "reflect" in settings:
        arguments["reflect"] = settings["reflect"].choice(("batch", "end"))
    if not _flag(settings, "parallel_execution", True):
        arguments["max_parallel"] = 1
    if _flag(settings, "enabled", True):
        return arguments
    del given["planning"]
    return None


def _caps(given: Mapping[str, Entry]) -> dict[str, Any]:
    aliases = {f"max_{side}_bytes": side for side in ("request", "reply")}
    caps = given["caps"].mapping(("request", "reply"), aliases) if "caps" in given else {}
    for entry in caps.values():
        if not (isinstance(entry.number(), int) and entry.number() > 0):
            raise entry.mistake(f"the cap on the {entry.key} is a whole number of bytes, above 0.")
    return {f"max_{side}_bytes": entry.number() for side, entry in caps.items()}


def _text(given: Mapping[str, Entry], key: str) -> str:
    return given[key].text() if key in given else ""


def _flag(given: Mapping[str, Entry], key: str, default: bool = False) -> bool:
    return given[key].flag() if key in given else default
