"""Giving imported questions the ids of a benchmark or of another run, by their text, so that runs pair."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from models.errors import BadInput
from models.results import Outcome, RunResults
from models.settings import UNKNOWN
from models.sweep_file import BenchmarkSection
from orchestrator.benchmarks import catalog as benchmarks
from orchestrator.rendering.text import excerpt
from orchestrator.result_files import ids
from orchestrator.result_files.catalog import MATCHED
from orchestrator.result_files.runs import Contents, Matches, in_order, rows_with

Clue = Callable[[Outcome], str | None]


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
    """With the other run's ids. It is unchanged if the two share ids that their texts do not contradict."""
    mine, theirs = results.outcomes, other.outcomes
    shared = {each.question.key for each in mine} & {each.question.key for each in theirs}
    if any(not key.startswith(ids.BY_TEXT) for key in shared) and not _ids_clash(mine, theirs):
        return results
    found = partners(mine, theirs)
    if all(key == each.question.key for key, each in found.items()):
        return results
    return _rekeyed(results, found, _as_other_runs)


def partners(outcomes: Sequence[Outcome], known: Sequence[Outcome]) -> dict[str, Outcome]:
    """By the key of each outcome that has one. No known question is given out twice."""
    by_text, found = _grouped(known, _text), dict[str, Outcome]()
    clues: list[Clue] = [_gold, _conversation, lambda each: each.question.category]
    if not _ids_clash(outcomes, known):
        clues.insert(0, _id)
        by_key = {each.question.key: each for each in known}
        for each in outcomes:
            # Under the right id, the text may be absent, or be a whole prompt around the question.
            same, text = by_key.get(each.question.key), _text(each)
            if same and text not in by_text and (not text or _text(same) in text):
                found[each.question.key] = same
    taken = set(found)
    for text, alike in _grouped(outcomes, _text).items():
        free = [each for each in by_text.get(text, ()) if each.question.key not in taken]
        found |= _told_apart(alike, free, clues)
    return found


def _told_apart(mine: list[Outcome], theirs: list[Outcome], clues: Sequence[Clue]) -> dict[str, Outcome]:
    """Questions with one text pair by the clues, the surest first. Copies of one question pair in order."""
    if not (mine and theirs):
        return {}
    if not clues:
        is_clear = _are_copies(theirs) and (_are_copies(mine) or len(mine) <= len(theirs))
        return {a.question.key: b for a, b in zip(mine, theirs, strict=False)} if is_clear else {}
    my_groups, their_groups = _grouped(mine, clues[0]), _grouped(theirs, clues[0])
    common, found = my_groups.keys() & their_groups.keys(), dict[str, Outcome]()
    for value in common:
        found |= _told_apart(my_groups[value], their_groups[value], clues[1:])
    mine, theirs = ([each for each in side if clues[0](each) not in common] for side in (mine, theirs))
    return found | _told_apart(mine, theirs, clues[1:])


def _are_copies(outcomes: Sequence[Outcome]) -> bool:
    return len({(each.conversation, each.question.rubric) for each in outcomes}) == 1


def _ids_clash(outcomes: Sequence[Outcome], known: Sequence[Outcome]) -> bool:
    """Whether an id names one question here and another there, as two files' row numbers do."""
    texts = {each.question.key: _text(each) for each in known}
    every = set(texts.values()) - {""}
    return any(
        (text := _text(each)) in every and texts.get(each.question.key, text) != text for each in outcomes
    )


def _grouped(outcomes: Iterable[Outcome], clue: Clue) -> dict[str, list[Outcome]]:
    groups = defaultdict(list)
    for each in outcomes:
        if value := clue(each):
            groups[value].append(each)
    return dict(groups)


def _text(outcome: Outcome) -> str:
    return ids.plain(outcome.question.text)


def _gold(outcome: Outcome) -> str:
    return ids.plain(outcome.question.reference or "")


def _id(outcome: Outcome) -> str | None:
    return None if outcome.question.key.startswith(ids.BY_TEXT) else outcome.question.key


def _conversation(outcome: Outcome) -> str | None:
    """A row with no group has its id for one, which may be a conversation's number by chance."""
    return None if outcome.conversation == outcome.question.key else outcome.conversation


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


def _as_other_runs(mine: Outcome, theirs: Outcome) -> Outcome:
    """It keeps a gold answer that really differs, so that the comparison notices."""
    own, other = mine.question, theirs.question
    is_same = list(map(ids.plain, own.rubric)) == list(map(ids.plain, other.rubric))
    rubric = other.rubric if is_same else own.rubric
    question = replace(own, key=other.key, text=other.text, category=other.category, rubric=rubric)
    return replace(mine, conversation=theirs.conversation, question=question)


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
    for each in outcomes:
        question, partner = each.question, found.get(each.question.key)
        if partner is None:
            shown = repr(excerpt(question.text, 40)) if question.text else question.key
            odd[f"no match in {name}, so the file's own id and category"].append(shown)
        elif _gold(each) not in ("", _gold(partner)):
            odd[f"a gold answer other than {name}'s, which replaces it"].append(partner.question.key)
    for what, keys in odd.items():
        yield rows_with(what, keys)
