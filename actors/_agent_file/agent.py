"""One agent file's settings, and the actor that they make."""

import re
from collections.abc import Mapping
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from weir.bus import Actor, Boundary

from .._agent.llm import AgentOptions, llm
from .._limits import AgentLimits
from .._models.choice import OwnModel
from .._replies import Text
from .._tools.convert import tool
from .._tools.names import tool_name
from .._tools.tool import Tool
from ..patterns._dag import dag
from ..patterns._router import HandBack, Routed, router
from ..patterns._supervisor import supervisor
from .code import load_behaviour, with_behaviour
from .defaults import trusting_defaults
from .equipment import Equipment
from .grants import Grants
from .keys import is_foreign, keys_of, sidecar_of, without_suffix
from .messages import message_type
from .models import settings_of
from .omissions import Omissions
from .planning import Planning, planners_prompt
from .skills import skills_of
from .source import read_source
from .template import split
from .terminal import with_terminal

_NAME = re.compile(r"\w[\w.-]{0,79}")
# For each of these keys, the keys that a file cannot have together with it.
_EXCLUDES = {
    "routes": (
        *("parameters", "reply", "tools", "mcp", "mcp-servers", "browser", "skills"),
        *("subagents", "agents", "planning", "terminal_tools"),
    ),
    "planning": ("reply", "conversation", "terminal_tools"),
    "reply": ("terminal_tools",),
}


class AgentFile:
    """A parsed agent file.

    `sticky` is true for a route of a conversational router. Such a route is sent a `Routed`
    request, and can reply with `HandBack`.
    """

    def __init__(self, path: Path, root: Path, grants: Grants, *, sticky: bool) -> None:
        self.front, body = read_source(path)
        self.omissions = omissions = Omissions(path)
        self.given = given = keys_of(self.front, omissions)
        self.name = self._name()
        self.root = (path.parent / self.text("root")).resolve() if "root" in given else root
        self._grants, self._sticky = grants, sticky

        declared = given.get("parameters")
        parameters = declared.mapping() if declared and declared.is_mapping else {}
        self._instructions, self._template = split(body, parameters, omissions)
        # A template marks a file as agent_framework's, where empty `parameters` mean text.
        if self._template:
            given |= sidecar_of(path, given, omissions)
            if not parameters and declared and declared.is_mapping:
                del given["parameters"]
        # What is switched off counts as left out.
        self._planning = (
            Planning.read(given["planning"], omissions) if "planning" in given else None
        )
        if not self._planning:
            given.pop("planning", None)
        if "terminal_tools" in given and given["terminal_tools"].is_empty:
            del given["terminal_tools"]
        self._check()
        inherits = "tools" not in given and is_foreign(self.front, given)
        self.equipment = Equipment(given, self.root, omissions, inherits=inherits)

    def _name(self) -> str:
        """Copilot's `name` is a title, such as "API Architect", and its id is the file's name."""
        stem = self.front.path.stem
        name = self.text("id") or self.text("name") or stem
        if self.text("id") or _NAME.fullmatch(name):
            return name
        return re.sub(r"[^\w.-]+", "-", without_suffix(stem)).strip("-.")[:80]

    def _check(self) -> None:
        given = self.given
        if "root" in given and not self.root.is_dir():
            raise given["root"].mistake(
                f"{self.root} is not a folder. Give a path relative to this file's folder."
            )
        if "default" in given and "routes" not in given:
            raise given["default"].mistake("default names one of the routes. Add `routes: [...]`.")
        for key, others in _EXCLUDES.items():
            if key in given and (other := next(filter(given.get, others), None)):
                raise given[other].mistake(f"{other} cannot go with {key}. Remove one.")

    def text(self, key: str) -> str:
        return self.given[key].text() if key in self.given else ""

    def flag(self, key: str) -> bool:
        return key in self.given and self.given[key].flag()

    def actor(
        self,
        team: Mapping[Actor[Any, Any], bool],
        model: OwnModel | None,
        default: Actor[Any, Any] | None,
    ) -> Actor[Any, Any]:
        """Build the actor. `team` says of each subagent or route whether its reply is final."""
        given = self.given
        behaviour = load_behaviour(given["behaviour"]) if "behaviour" in given else None
        pins = {k: e.plain() for k, e in given["pins"].mapping().items()} if "pins" in given else {}
        if not (behaviour or pins):
            return self._agent(self.name, team, model, default)
        # A behaviour that builds the flow decides for itself who calls the subagents.
        flows = hasattr(behaviour, "build") and "routes" not in given
        agent = self._agent(f"{self.name}.agent", {} if flows else team, model, default)
        with (given.get("behaviour") or given["pins"]).blamed():
            front = with_behaviour(self.name, agent, {a.name: a for a in team}, behaviour, pins)
        return self._with_defaults(front)

    def _with_defaults(self, actor: Actor[Any, Any]) -> Actor[Any, Any]:
        return trusting_defaults(actor) if "parameters" in self.given else actor

    def _agent(
        self,
        name: str,
        team: Mapping[Actor[Any, Any], bool],
        model: OwnModel | None,
        default: Actor[Any, Any] | None,
    ) -> Actor[Any, Any]:
        caps, words = self._caps(), self._instructions
        boundary, tools = self._boundary(caps), self.equipment.tools(self._grants)
        if terminal := self.given.get("terminal_tools"):
            tools = with_terminal(tools, terminal)
        options: dict[str, Any] = {**self._options(model), "description": self.text("description")}
        if self._planning is None:
            options["conversation"] = self.flag("conversation")
        if self._planning is not None or "routes" in self.given:
            options["max_request_bytes"] = boundary.max_request_bytes

        if "routes" in self.given:
            agent = router(name, list(team), instructions=words, default=default, **options)
        elif self._planning is not None:
            options |= self._planning.arguments
            targets = [self._planning.timed(target) for target in (*map(_handoff, team), *tools)]
            agent = dag(name, words, targets=targets, request=boundary.request, **options)
        elif team:
            handoffs = [_handoff(member, final=final) for member, final in team.items()]
            agent = supervisor(name, boundary, words, specialists=handoffs, tools=tools, **options)
        else:
            agent = llm(name, boundary, words, tools=tools, **options)
        return self._with_defaults(replace(agent, boundary=replace(agent.boundary, **caps)))

    def _boundary(self, caps: Mapping[str, Any]) -> Boundary[Any, Any]:
        request = message_type(f"{self.name}_request", self.given.get("parameters"))
        reply = message_type(f"{self.name}_reply", self.given.get("reply"), tagged=True)
        if self._sticky and request is Text:
            return Boundary(Routed, reply | HandBack, **caps)
        return Boundary(request, reply, **caps)

    def _caps(self) -> dict[str, Any]:
        sides = ("request", "reply")
        aliases = {f"max_{side}_bytes": side for side in sides}
        caps = self.given["caps"].mapping(sides, aliases) if "caps" in self.given else {}
        for entry in caps.values():
            if not (isinstance(entry.number(), int) and entry.number() > 0):
                raise entry.mistake(f"the cap on the {entry.key} is a whole number of bytes.")
        return {f"max_{side}_bytes": entry.number() for side, entry in caps.items()}

    def _options(self, model: OwnModel | None) -> AgentOptions:
        options = AgentOptions(model=model, role=self.text("role") or self.name)
        options["settings"] = settings_of(self.given)
        options["limits"] = self._limits()
        if template := self._template:
            options["prompt"] = planners_prompt(template) if self._planning else template.fill
        if entry := self.given.get("meters"):
            options["meters"] = [item.text() for item in entry.items()]
        if entry := self.given.get("skills"):
            options["plugins"] = skills_of(entry, self.omissions)
        return options

    def _limits(self) -> AgentLimits | None:
        entry, turns = self.given.get("limits"), self.given.get("maxTurns")
        given = entry.mapping([field.name for field in fields(AgentLimits)]) if entry else {}
        if turns and given.setdefault("max_turns", turns) is not turns:
            raise turns.mistake("max_turns is under limits too. Keep one.")
        if not (blamed := entry or turns):
            return None
        with blamed.blamed():
            return AgentLimits(**{key: each.number() for key, each in given.items()})


def _handoff(member: Actor[Any, Any], *, final: bool = False) -> Tool:
    """A subagent as a tool. One called `qa.agent` is named `qa`, and not by its last part."""
    if (name := without_suffix(member.name)) != member.name:
        return tool(member, final=final, name=tool_name(name))
    return tool(member, final=final)
