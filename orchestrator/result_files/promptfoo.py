"""promptfoo's output, as JSON or JSON Lines. Each pair of a provider and a prompt is an arm."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Annotated, Any

from pydantic import AliasChoices, AliasGenerator, BaseModel, BeforeValidator, ConfigDict
from pydantic.alias_generators import to_camel

from models.results import Score
from models.settings import partly_known
from orchestrator.result_files import ids
from orchestrator.result_files.entries import Amount, Entry, Tokens, as_run, usage_of
from orchestrator.result_files.found import Found, record_keys
from orchestrator.result_files.runs import Contents, as_name

_ERROR = 2  # The `failureReason` of a test that could not run. That of a failed assertion is 1.
# Older versions do not mark a grader's failure, and give only its reason.
_GRADER_FAILED = re.compile(r"API (call )?error\b|Could not extract JSON|.{0,30} produced malformed response")
_QUESTIONS = ("question", "query", "input", "prompt")
_WITH_GOLD = ("equals", "contains", "icontains", "similar", "factuality", "llm-rubric")
_VARIABLE = re.compile(r"\{\{\s*(\w+)\s*\}\}")


def _spellings(name: str) -> AliasChoices:
    """The keys at the top of a line of JSON Lines have been put in lower case."""
    return AliasChoices(to_camel(name), to_camel(name).lower())


class _CamelCase(BaseModel):
    model_config = ConfigDict(alias_generator=AliasGenerator(validation_alias=_spellings))


class _Provider(_CamelCase):
    id: str = ""
    label: str | None = None


class _Prompt(_CamelCase):
    label: str | None = None
    display: str | None = None  # Its name before `label`.


class _TokenUsage(_CamelCase):
    prompt: Tokens | None = None
    completion: Tokens | None = None


class _Response(_CamelCase):
    output: Any = None
    error: Any = None
    cached: bool | None = None
    token_usage: _TokenUsage | None = None


class _Grading(_CamelCase):
    reason: Any = None
    metadata: dict[str, Any] | None = None
    component_results: list["_Grading | None"] | None = None


class _Result(_CamelCase):
    test_idx: int | None = None
    prompt_idx: int | None = None
    provider: Annotated[_Provider, BeforeValidator(lambda v: {"id": v} if isinstance(v, str) else v)] = (
        _Provider()
    )
    prompt: _Prompt = _Prompt()
    vars: dict[str, Any] | None = None
    test_case: dict[str, Any] | None = None
    response: _Response | None = None
    success: bool
    score: float | None = None
    error: str | None = None
    failure_reason: int | None = None
    grading_result: _Grading | None = None
    cost: Amount | None = None
    latency_ms: Amount | None = None


class _Summary(BaseModel):
    results: list[_Result]


class _File(BaseModel):
    results: _Summary


def recognises(found: Found) -> bool:
    keys = {key.lower() for key in _result_keys(found.document)} or found.columns
    return "success" in keys and (keys >= {"testidx", "promptidx"} or keys >= {"vars", "prompt"})


def _result_keys(document: dict[str, Any]) -> set[str]:
    """The command writes the summary under `results`, and the library returns it bare."""
    results = document.get("results")
    return record_keys(results.get("results") if isinstance(results, dict) else results)


def read(found: Found) -> Contents:
    if not _result_keys(found.document):
        results = list(found.rows_as(_Result))
    elif isinstance(found.document["results"], dict):
        results = found.document_as(_File).results.results
    else:
        results = found.document_as(_Summary).results
    results.sort(key=lambda each: (each.prompt_idx or 0, each.test_idx or 0))
    columns: dict[tuple[str, object], list[_Result]] = defaultdict(list)
    for each in results:
        # A test may name a provider of its own, and stays in its column.
        by_name = (each.provider.label or each.provider.id, each.prompt.label or each.prompt.display)
        columns[by_name if each.prompt_idx is None else ("", each.prompt_idx)].append(each)
    config = found.document.get("config")
    benchmark = ids.benchmark_in(str(config.get("description")) if isinstance(config, dict) else None)
    runs, warnings = [], list[str]()
    for arm, column in zip(_arms(list(columns.values())), columns.values(), strict=True):
        settings = partly_known(benchmark, column[0].provider.id)
        run, own = as_run(found.path, arm, settings, list(_entries(column)))
        runs.append(run)
        warnings += (f"{arm}: {each}" if len(columns) > 1 else each for each in own)
    return Contents("promptfoo", tuple(runs), tuple(warnings), needs_matching=True)


def _arms(columns: Sequence[Sequence[_Result]]) -> Iterator[str]:
    """By provider, and numbered if the provider has several prompts."""
    names = [as_name((first.provider.label or first.provider.id)[-60:]) for first, *_ in columns]
    for place, name in enumerate(names):
        yield name if names.count(name) == 1 else f"{name}-prompt{names[: place + 1].count(name)}"


def _entries(column: Sequence[_Result]) -> Iterator[Entry]:
    """`--repeat` gives each repeat its own `testIdx`. Repeats are not independent, so they are a group."""
    groups: dict[str, str] = {}
    for each in column:
        test, response = each.test_case or {}, each.response or _Response()
        variables = _variables(each)
        id = None if each.test_idx is None else str(each.test_idx)
        content = json.dumps([variables, test.get("description"), test.get("assert")], sort_keys=True)
        failure, tokens = _failure(each), response.token_usage or _TokenUsage()
        is_share = each.score is not None and 0 <= each.score <= 1
        value = each.score if each.score is not None and is_share else float(each.success)
        reason = _text(each.grading_result and each.grading_result.reason) or each.error
        doubt = None if is_share else "no score from 0 to 1, so 1 if passed and 0 if not"
        metadata = test.get("metadata")
        yield Entry(
            _question(variables) or _text(test.get("description")) or "",
            _text(response.output),
            _gold(test, variables),
            failure or Score(value, each.success),
            id=id,
            conversation=groups.setdefault(content, id) if id and test else None,
            category=_text(metadata.get("category")) if isinstance(metadata, dict) else None,
            reason=reason,
            usage=usage_of(None)
            if response.cached
            else usage_of(each.latency_ms, each.cost or None, tokens.prompt, tokens.completion),
            doubt="no assertion, which promptfoo counts as a pass" if reason == "No assertions" else doubt,
        )


def _failure(each: _Result) -> str | None:
    """`error` also holds the reason of a failed assertion, which is a result."""
    if each.failure_reason == _ERROR or (each.response and each.response.error):
        return each.error or _text(each.response and each.response.error) or "the test could not run"
    if each.grading_result:
        return next(_grader_failures(each.grading_result), None) if not each.success else None
    return None if each.success or each.failure_reason else each.error


def _grader_failures(grading: _Grading) -> Iterator[str]:
    reason = _text(grading.reason) or "the grader failed"
    if (grading.metadata or {}).get("graderError") or _GRADER_FAILED.match(reason):
        yield reason
    for part in filter(None, grading.component_results or ()):
        yield from _grader_failures(part)


def _variables(each: _Result) -> dict[str, Any]:
    """Less those that promptfoo adds, which differ between runs."""
    given = each.vars or (each.test_case or {}).get("vars")
    pairs = given.items() if isinstance(given, dict) else ()
    return {name: value for name, value in pairs if not name.startswith("_") and name != "sessionId"}


def _question(variables: dict[str, Any]) -> str | None:
    named = [variables[name] for name in _QUESTIONS if name in variables]
    if named or len(variables) == 1:
        return _text([*named, *variables.values()][0])
    return "\n".join(f"{name}: {_text(variables[name])}" for name in sorted(variables))


def _gold(test: dict[str, Any], variables: dict[str, Any]) -> str | None:
    """What the assertions expect, where that is a text."""
    assertions = test.get("assert")
    values = [
        _VARIABLE.sub(lambda name: _text(variables.get(name[1])) or name[0], str(each["value"]))
        for each in (assertions if isinstance(assertions, list) else ())
        if isinstance(each, dict) and each.get("type") in _WITH_GOLD and each.get("value") is not None
    ]
    return "\n".join(each for each in values if not each.startswith("file://"))


def _text(value: object) -> str | None:
    return value if value is None or isinstance(value, str) else json.dumps(value, ensure_ascii=False)
