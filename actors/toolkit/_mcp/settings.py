"""What was declared about a server, and the mistakes that show before it is started."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from weir.bus.errors import ConfigError
from weir.bus.lowlevel import StepInfo

from ..._limits import require_positive
from ..._models.providers import check_url
from ..._tools.convert import ToolOptions, tool
from ..._tools.names import tool_name
from ..._tools.policy import EffectPolicy
from ..._tools.trust import check_paths

if TYPE_CHECKING:
    from httpx2 import Auth

MAX_NAME = 64


@dataclass(kw_only=True)
class Settings:
    """An `McpServer`'s options. `allowed` and `options` use the server's own names for tools."""

    name: str
    words: Sequence[str]
    url: str | None
    env: Mapping[str, str]
    headers: Mapping[str, str]
    auth: "Auth | None"
    cwd: str | os.PathLike[str] | None
    timeout: float
    allowed: Sequence[str] | None
    prefix: str | None
    options: Mapping[str, ToolOptions]
    trust_annotations: bool
    questions: bool
    untrusted: bool

    def __post_init__(self) -> None:
        self._check_address()
        require_positive("timeout", self.timeout, whole=False, of=self.title)
        if isinstance(self.allowed, str):
            raise self.mistake(f"its tools are a list. Write tools=[{self.allowed!r}].")
        if isinstance(self.allowed, Mapping) and any(map(_is_options, self.allowed.values())):
            raise self.mistake("its tools are only names. Give their options in options={...}.")
        if self.prefix is not None and not _is_prefix(self.prefix):
            raise self.mistake(
                f"its prefix is {self.prefix!r}. Give up to 32 ASCII letters, digits, '_' or '-'."
            )
        for flag in ("trust_annotations", "questions", "untrusted"):
            if not isinstance(getattr(self, flag), bool):
                raise self.mistake(f"{flag} is {getattr(self, flag)!r}. Give True or False.")
        self._check_options()

    @property
    def title(self) -> str:
        return f"The MCP server {self.name}"

    def mistake(self, problem: object) -> ConfigError:
        return ConfigError(f"{self.title}: {problem}")

    def name_for(self, tool: str) -> str:
        """What a model calls this tool of the server, unless another tool has that name too."""
        joint = "_" if self.prefix and self.prefix[-1].isalnum() else ""
        usual = f"{self.prefix or ''}{joint}{tool_name(tool)}"[:MAX_NAME]
        return self.options.get(tool, {}).get("name", usual)

    @property
    def steps(self) -> list[StepInfo]:
        """The server's steps, as far as they are known before it has listed its tools."""
        steps = [StepInfo(self.name, untrusted=self.untrusted)]
        for name, given in self.options.items():
            declared: Any = {k: v for k, v in given.items() if k in vars(EffectPolicy())}
            steps.append(EffectPolicy(**declared).step_info(self.name_for(name), None))
        return steps

    def _check_address(self) -> None:
        if bool(self.words) == bool(self.url):
            raise ConfigError(f"{self.title} needs a command or a url, and not both.")
        if self.url:
            check_url(self.url, f"{self.title}: its url")
        if self.auth is None:
            return
        from httpx2 import Auth

        if not self.url:
            raise self.mistake("auth is for a url. Give a command its credentials in env.")
        if not isinstance(self.auth, Auth):
            raise self.mistake(
                f"auth is a {type(self.auth).__name__}. Give an httpx2.Auth, such as the MCP "
                "SDK's OAuthClientProvider, or put a fixed token in headers."
            )

    def _check_options(self) -> None:
        example = "Write options={'send': {'effect': 'irreversible'}}."
        if not isinstance(self.options, Mapping):
            raise self.mistake(f"its options go by tool. {example}")
        for name, given in self.options.items():
            if not isinstance(given, Mapping):
                raise self.mistake(f"the options for {name!r} are {given!r}. {example}")
            if self.allowed is not None and name not in self.allowed:
                raise self.mistake(f"it has options for {name!r}. Add that to its tools.")
            # `once` and `reconcile` name parameters, which are known only once the server runs.
            early: Any = {k: v for k, v in given.items() if k not in ("once", "reconcile")}
            early |= {"once": str} if "once" in given and "scope" in given else {}
            try:
                check_paths(name, "trusted", early.pop("trusted", ()), "['account']")
                tool(_any_tool, **{**early, "name": self.name_for(name)})
            except ConfigError as error:
                raise self.mistake(f"in the options for {name!r}: {error}") from None


def _is_options(value: object) -> bool:
    return isinstance(value, Mapping) and not value.keys().isdisjoint(ToolOptions.__annotations__)


def _is_prefix(value: object) -> bool:
    return isinstance(value, str) and bool(re.fullmatch(r"[A-Za-z0-9_-]{0,32}", value))


def _any_tool() -> None:
    """A stand-in on which a tool's options are checked before the server has started."""
