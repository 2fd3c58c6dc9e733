"""Loading a cases file into pydantic-evals, with every mistake found before anything runs."""

import dataclasses
import typing
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError
from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import Contains, EqualsExpected, Evaluator, HasMatchingSpan
from pydantic_evals.evaluators.common import DEFAULT_EVALUATORS
from pydantic_evals.evaluators.report_common import DEFAULT_REPORT_EVALUATORS

from weir.bus._internal import Secrets

from .script import Line, read_script
from .source import FileMistake, Place, Source, suggest

_Dataset = Dataset[Any, Any, Any]
_FILE_KEYS = ("name", "cases", "evaluators", "report_evaluators")
_CASE_KEYS = ("name", "inputs", "expected_output", "evaluators", "metadata")
_KINDS: dict[str, dict[str, Any]] = {
    "evaluators": {kind.__name__: kind for kind in DEFAULT_EVALUATORS},
    "report_evaluators": {kind.__name__: kind for kind in DEFAULT_REPORT_EVALUATORS},
}
_CHECKED_ELSEWHERE = ("model", "model_settings", "questions", "output_type")


@dataclass(frozen=True)
class Cases:
    source: Source
    dataset: _Dataset
    scripts: dict[str, list[Line]]
    """Each case's messages by the case's name, in the order of the file."""
    secrets: Secrets

    def evaluators(self) -> Iterator[tuple[Evaluator[Any, Any, Any], Place]]:
        for index, evaluator in enumerate(self.dataset.evaluators):
            yield evaluator, self.source.at("evaluators", index)
        for number, case in enumerate(self.dataset.cases):
            for index, evaluator in enumerate(case.evaluators):
                yield evaluator, self.source.at("cases", number, "evaluators", index)

    def warnings(self) -> Iterator[str]:
        for number, case in enumerate(self.dataset.cases):
            evaluators = [*case.evaluators, *self.dataset.evaluators]
            if case.expected_output is not None and not any(map(_reads_expected, evaluators)):
                place = self.source.at("cases", number, "expected_output")
                yield f"{place}: no evaluator reads this expected_output. Add EqualsExpected."


def load_cases(path: Path) -> Cases:
    source = Source.read(path)
    dataset, secrets, scripts = _dataset(source), Secrets(), {}
    for number, case in enumerate(dataset.cases):
        case.name = name_of(case) or f"Case {number + 1}"  # as pydantic-evals would name it
        place = source.at("cases", number)
        if case.name in scripts:
            raise place.mistake(f"an earlier case is named {case.name!r} too. Rename one.")
        scripts[case.name] = read_script(case.inputs, place.at("inputs"), secrets)
    cases = Cases(source, dataset, scripts, secrets)
    for evaluator, place in cases.evaluators():
        _check_arguments(evaluator, place)
    return cases


def name_of(case: Case[Any, Any, Any]) -> str:
    return case.name or ""


def _dataset(source: Source) -> _Dataset:
    data, top = source.data, source.at()
    if isinstance(data, dict):
        top.require_keys(data.keys() - {"$schema"}, _FILE_KEYS)
    if not (isinstance(data, dict) and isinstance(data.get("cases"), list) and data["cases"]):
        raise top.at("cases").mistake(
            "there are no cases. List them under `cases:`, each with its `inputs` and `evaluators`."
        )
    _check_specs(data, top, "evaluators")
    _check_specs(data, top, "report_evaluators")
    names = []
    for number, case in enumerate(data["cases"]):
        place = top.at("cases", number)
        if isinstance(case, dict):
            place.require_keys(case, _CASE_KEYS)
        if not (isinstance(case, dict) and "inputs" in case):
            raise place.mistake("this case has no inputs. Add `inputs:` with the text to send.")
        _check_specs(case, place, "evaluators")
        names.append(None if case.get("name") is None else str(case["name"]))
    # The names are put back afterwards, so that one that is given twice is reported with its line.
    unnamed = data | {"cases": [case | {"name": None} for case in data["cases"]]}
    try:
        dataset = _Dataset.from_dict(unnamed, default_name=source.path.stem)
    except ValidationError as error:
        first = error.errors()[0]
        problem = f"{first['loc'][-1]} is not valid: {first['msg']}. Correct it."
        raise top.at(*first["loc"]).mistake(problem) from None
    for case, name in zip(dataset.cases, names, strict=True):
        case.name = name
    return dataset


def _check_specs(owner: dict[str, Any], place: Place, key: str) -> None:
    """Load each evaluator alone, since pydantic-evals does not say which one it has refused."""
    if owner.get(key) is None:
        owner.pop(key, None)
    if not isinstance(specs := owner.get(key, []), list):
        raise place.at(key).mistake(f"{key} must be a list. Begin each one's line with `- `.")
    for index, spec in enumerate(specs):
        try:
            _Dataset.from_dict({"name": "one", "cases": [], key: [spec]})
        except (ValueError, ExceptionGroup) as error:
            raise _refusal(spec, _KINDS[key], error, place.at(key, index)) from None


def _refusal(spec: Any, kinds: dict[str, Any], error: Exception, place: Place) -> FileMistake:
    if not isinstance(error, ExceptionGroup):
        return place.mistake(
            "this is not one evaluator. Write `- Name`, `- Name: value`, or `- Name:` with its "
            "arguments indented further below it."
        )
    name = spec if isinstance(spec, str) else next(iter(spec)) if len(spec) == 1 else spec["name"]
    if name not in kinds:
        return place.mistake(f"pydantic-evals has no evaluator {name!r}. {suggest(name, kinds)}")
    cause = str(error.exceptions[0].__cause__).removeprefix(f"{name}.__init__() ")
    first, *rest = (field.name for field in dataclasses.fields(kinds[name]))
    hint = " To check a reply's fields, put them under `value:`." if first == "value" else ""
    return place.mistake(f"{name}: {cause}. It takes: {', '.join([first, *rest])}.{hint}")


def _check_arguments(evaluator: Evaluator[Any, Any, Any], place: Place) -> None:
    """Check an evaluator's arguments, which pydantic-evals does not.

    A span query with a misspelt key, for example, would match every span.
    """
    kind = type(evaluator)
    hints = typing.get_type_hints(kind)
    for name in (field.name for field in dataclasses.fields(evaluator)):
        if name in _CHECKED_ELSEWHERE:
            continue
        try:
            adapter: TypeAdapter[Any] = TypeAdapter(hints[name])
            value = adapter.validate_python(getattr(evaluator, name), extra="forbid")
        except ValidationError as error:
            first = error.errors()[0]
            unknown = first["type"] == "extra_forbidden"
            problem = f"{first['loc'][-1]!r} is not a known key" if unknown else first["msg"]
            raise place.mistake(f"in {kind.__name__}'s {name}: {problem}. Correct it.") from None
        setattr(evaluator, name, value)
    match evaluator:
        case Contains(value=sought) | HasMatchingSpan(query=sought) if sought in ("", {}, None):
            raise place.mistake(
                f"{kind.__name__} has nothing to look for. Give it a value, in quotes if it "
                "begins with #."
            )


def _reads_expected(evaluator: object) -> bool:
    is_shown_it = getattr(evaluator, "include_expected_output", False)
    return is_shown_it or isinstance(evaluator, EqualsExpected)
