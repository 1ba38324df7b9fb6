"""Giving imported questions the ids of a benchmark or of another run, by their text, so that runs pair."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from models.benchmark import Question
from models.errors import BadInput
from models.results import Outcome, RunResults
from models.settings import UNKNOWN
from models.sweep_file import BenchmarkSection
from orchestrator.benchmarks import catalog as benchmarks
from orchestrator.rendering.text import excerpt
from orchestrator.result_files import ids
from orchestrator.result_files.catalog import MATCHED
from orchestrator.result_files.runs import Contents, Matches, in_order, rows_with

# What tells two questions with one text apart, the surest first.
_CLUES: tuple[Callable[[Outcome], object], ...] = (
    lambda each: each.question.key,
    lambda each: each.conversation,
    lambda each: ids.plain(each.question.reference or ""),
    lambda each: each.question.category,
)


def to_benchmark(contents: Contents, name: str | None, data: Path | None) -> Contents:
    """By default to the benchmark that the file implies. If the user named neither, no data is no error."""
    is_asked_for = bool(name or data)
    if not (is_asked_for or contents.needs_matching):
        return contents
    if contents.records:
        raise BadInput("A bundle has its own questions. Leave --benchmark and --data out.")
    name = (name or contents.runs[0].run.settings.benchmark).lower()
    if name not in MATCHED:
        if is_asked_for:
            raise BadInput(
                f"Name the benchmark to match with --benchmark {' or --benchmark '.join(MATCHED)}."
            )
        return contents
    try:
        known = _questions(name, data)
    except BadInput as error:
        cause = str(error).replace("set benchmark.path to", "give --data with")
        cause = cause.replace("benchmark.path", "--data")
        if is_asked_for:
            raise BadInput(cause) from None
        warning = (
            f"not matched to {name}, so it has only the file's own ids, categories and gold answers. {cause}"
        )
        return replace(contents, warnings=(*contents.warnings, warning.removesuffix(".")))
    runs, warnings, matched = [], list[str](), 0
    for results in contents.runs:
        found = partners(results.outcomes, known)
        matched += len(found)
        warnings += _warnings(results.outcomes, found, name)
        settings = results.run.settings.model_copy(update={"benchmark": name if found else UNKNOWN})
        taken = _rekeyed(results, found, _as_benchmarks)
        runs.append(replace(taken, run=replace(results.run, settings=settings)))
    return replace(
        contents,
        runs=tuple(runs),
        warnings=(*contents.warnings, *dict.fromkeys(warnings)),
        matches=Matches(name, matched, sum(len(each.outcomes) for each in runs)),
    )


def to_run(results: RunResults, other: RunResults) -> RunResults:
    """With the other run's ids. It keeps its gold answers, so that a comparison notices other ones."""

    def renamed(mine: Outcome, theirs: Outcome) -> Outcome:
        key, text, category = theirs.question.key, theirs.question.text, theirs.question.category
        question = replace(mine.question, key=key, text=text, category=category)
        return replace(mine, conversation=theirs.conversation, question=question)

    return _rekeyed(results, partners(results.outcomes, other.outcomes), renamed)


def partners(outcomes: Sequence[Outcome], known: Sequence[Outcome]) -> dict[str, Outcome]:
    """By the key of each outcome that has one. No known question is given out twice."""
    by_key = {each.question.key: each for each in known}
    by_text: dict[str, list[Outcome]] = defaultdict(list)
    for each in known:
        by_text[ids.plain(each.question.text)].append(each)
    by_text.pop("", None)
    found: dict[str, Outcome] = {}
    for each in outcomes:
        # Under the right id, the text may be absent, or be a whole prompt around the question.
        same, text = by_key.get(each.question.key), ids.plain(each.question.text)
        if same and (not text or (text not in by_text and ids.plain(same.question.text) in text)):
            found[each.question.key] = same
    taken = set(found)
    for each in outcomes:
        candidates = _narrowed(each, by_text.get(ids.plain(each.question.text), []))
        if partner := next((c for c in candidates if c.question.key not in taken), None):
            found[each.question.key] = partner
            taken.add(partner.question.key)
    return found


def _narrowed(outcome: Outcome, candidates: list[Outcome]) -> list[Outcome]:
    """Empty unless those that are left are copies of one question, which are then given out in order."""
    for clue in _CLUES:
        if known := clue(outcome):
            candidates = [each for each in candidates if clue(each) == known] or candidates
    return candidates if len({(each.conversation, each.question.rubric) for each in candidates}) == 1 else []


def _questions(name: str, data: Path | None) -> list[Outcome]:
    """Every tier has the same questions, so a copy of any will do. Only the smallest is downloaded."""
    benchmark, errors = benchmarks.BENCHMARKS[name], []
    for tier in benchmark.tiers if data else benchmark.tiers[:1]:
        try:
            source = benchmark.open(BenchmarkSection(name=name, path=data), tier)
        except BadInput as error:
            errors.append(error)
            continue
        return [
            Outcome(c.key, question) for c in source.read(source.conversations) for question in c.questions
        ]
    raise errors[0]


def _as_benchmarks(mine: Outcome, theirs: Outcome) -> Outcome:
    """Less the evidence, whose messages an imported run does not have."""
    labels = {**mine.question.labels, **theirs.question.labels}
    question = replace(theirs.question, evidence=(), labels=labels)
    verdicts = tuple(each for each in mine.verdicts if each.item < len(question.rubric))
    return replace(mine, conversation=theirs.conversation, question=question, verdicts=verdicts)


def _rekeyed(
    results: RunResults, found: dict[str, Outcome], merge: Callable[[Outcome, Outcome], Outcome]
) -> RunResults:
    """A question with no partner keeps its id, unless another has now taken that id."""
    taken, outcomes = {each.question.key for each in found.values()}, []
    for each in results.outcomes:
        key = each.question.key
        if key in found:
            outcomes.append(merge(each, found[key]))
        elif key in taken:
            outcomes.append(replace(each, question=replace(each.question, key=f"unmatched-{key}")))
        else:
            outcomes.append(each)
    return replace(results, outcomes=in_order(outcomes))


def _warnings(outcomes: Sequence[Outcome], found: dict[str, Outcome], name: str) -> Iterator[str]:
    odd: dict[str, list[str]] = defaultdict(list)
    for question in (each.question for each in outcomes):
        if question.key not in found:
            shown = repr(excerpt(question.text, 40)) if question.text else question.key
            odd[f"no match in {name}, so the file's own id and category"].append(shown)
        elif _have_other_gold(question, theirs := found[question.key].question):
            odd[f"a gold answer other than {name}'s, which a rescoring will use"].append(theirs.key)
    for what, keys in odd.items():
        yield rows_with(what, keys)


def _have_other_gold(one: Question, other: Question) -> bool:
    return bool(one.reference and other.reference and ids.plain(one.reference) != ids.plain(other.reference))
