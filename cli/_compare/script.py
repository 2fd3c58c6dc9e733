"""A case's `inputs`: the messages to send, and what to say when the app asks a person."""

import os
import re
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar

from weir.bus import Question
from weir.bus._internal import Secrets

from .source import Place

T = TypeVar("T")

KEYS = ("request", "pins", "attachments", "answers", "may_give_up", "actor")
_ANSWER_KEYS = {"approve": ("approve",), "deny": ("deny", "note"), "answer": ("answer", "to")}
_PLACEHOLDER = re.compile(r"<secret:([\w#]{1,50})>")


@dataclass(frozen=True, eq=False)
class Response:
    """A scripted answer. With a `subject`, it fits only a question or approval about that."""

    decision: Literal["approve", "deny", "answer"]
    subject: str = ""
    value: Any = None
    note: str = ""
    from_environment: bool = False

    def fits(self, question: Question) -> bool:
        if question.kind == "approval":
            return self.decision != "answer" and self.subject in ("", question.subject)
        is_asked = question.kind == "question" and self.subject in question.subject
        return is_asked and self.decision != "approve"


@dataclass(frozen=True)
class Line:
    """One message of a case, as the file gives it, whichever app it goes to."""

    place: Place
    request: Any
    pins: dict[str, Any] = field(default_factory=dict)
    attachments: list[str] = field(default_factory=list)
    responses: list[Response] = field(default_factory=list)
    may_give_up: bool = False
    actor: str = ""


def read_script(inputs: Any, place: Place, secrets: Secrets) -> list[Line]:
    """Read a case's inputs. A list is a conversation, and anything else is one request.

    Each secret that they use is added to `secrets`, so that it can be redacted later.
    """
    if not isinstance(inputs, list):
        if inputs is None:
            raise place.mistake("inputs is empty. Give the text or the request to send.")
        return [Line(place, _request(inputs, place, secrets))]
    if not inputs:
        raise place.mistake("inputs has no message. Give at least one.")
    return [_line(item, place.at(index), secrets) for index, item in enumerate(inputs)]


def variables_in(inputs: object) -> list[str]:
    """The environment variables that hold the secrets of these inputs."""
    return sorted(set(map(_variable, _PLACEHOLDER.findall(str(inputs)))))


def _variable(secret: str) -> str:
    return "WEIR_SECRET_" + secret.replace("#", "_").upper()


def _line(item: Any, place: Place, secrets: Secrets) -> Line:
    if not isinstance(item, dict):
        return Line(place, _request(item, place, secrets))
    if "request" not in item:
        raise place.mistake(
            "this message has no request. Put its text or its fields under `request:`, "
            "and quote text that holds a colon."
        )
    place.require_keys(item, KEYS)

    def optional(key: str, empty: T, form: str) -> T:
        value = empty if item.get(key) is None else item[key]
        if not isinstance(value, type(empty)):
            raise place.at(key).mistake(f"{key} must be {form}.")
        return value

    paths = optional("attachments", list[Any](), "a list of paths, as in [photo.png]")
    answers = optional("answers", list[Any](), "a list, as in [approve]")
    pins = optional("pins", dict[Any, Any](), "names with values, as in {max_price: 50}")
    return Line(
        place,
        _request(item["request"], place.at("request"), secrets),
        {str(name): _revealed(value, place.at("pins"), secrets) for name, value in pins.items()},
        [str(path) for path in paths],
        [_response(each, place.at("answers", n), secrets) for n, each in enumerate(answers)],
        optional("may_give_up", False, "true or false"),
        optional("actor", "", "an actor's name"),
    )


def _request(request: Any, place: Place, secrets: Secrets) -> Any:
    if not isinstance(request, str | dict | None):
        raise place.mistake(
            f"this message is read as a {type(request).__name__}, and not as text. Put it in "
            "quotes, or give the fields of a typed request."
        )
    return _revealed(request, place, secrets)


def _response(given: Any, place: Place, secrets: Secrets) -> Response:
    given = {given: None} if given in ("approve", "deny") else given
    decisions = [key for key in _ANSWER_KEYS if isinstance(given, dict) and key in given]
    if len(decisions) != 1:
        raise place.mistake(
            "this is not an answer. Write `approve`, `deny`, `approve: TOOL`, `deny: TOOL` "
            "or `answer: VALUE`."
        )
    decision: Any = decisions[0]
    place.require_keys(given, _ANSWER_KEYS[decision])
    subject = given.get("to" if decision == "answer" else decision)
    if not isinstance(subject, str | None):
        raise place.mistake(
            f"{subject!r} does not say what is asked about. Give a tool's name or a question's "
            f"words, or leave it out."
        )
    value = given.get("answer")
    whole = isinstance(value, str) and bool(_PLACEHOLDER.fullmatch(value))
    note = str(given.get("note") or "")
    return Response(decision, subject or "", _revealed(value, place, secrets), note, whole)


def _revealed(value: Any, place: Place, secrets: Secrets) -> Any:
    """A copy in which the environment has filled in each placeholder of a secret."""

    def secret(match: re.Match[str]) -> str:
        variable = _variable(match[1])
        if not (found := os.environ.get(variable, "")).strip():
            raise place.mistake(
                f"{match[0]} stands for a secret, which a cases file does not hold. "
                f"Set {variable} in the environment or in .env."
            )
        return secrets.admit(match[1], found)

    if isinstance(value, dict):
        return {key: _revealed(each, place, secrets) for key, each in value.items()}
    if isinstance(value, list):
        return [_revealed(each, place, secrets) for each in value]
    return _PLACEHOLDER.sub(secret, value) if isinstance(value, str) else value
