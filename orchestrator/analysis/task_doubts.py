"""Signs that the failures of tasks are not the agent's."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from models.results import Outcome
from models.tasks import last_error, notes_in

_LACKS_SOMETHING = re.compile("not found|No module named")


def warnings(arms: Sequence[Sequence[Outcome]]) -> Iterator[str]:
    failed = [(at, each) for at, outcomes in enumerate(arms) for each in outcomes if _has_failed(each)]
    errors = [(at, each.question.key, last_error(each.attempts[-1].output)) for at, each in failed]
    for error, count in Counter(error for _, _, error in errors).most_common(1):
        places, tasks = ({each[part] for each in errors if each[2] == error} for part in (0, 1))
        is_telling = error not in ("", "AssertionError")  # Any wrong solution gives those.
        if 2 * count > len(failed) and len(places) == len(arms) and len(tasks) > 1 and is_telling:
            yield (
                f"{count:,} of {len(failed):,} failed tasks end in one error, in every arm, so the fault "
                f"may be the environment's: {error}"
            )
    passed = {each.question.key for outcomes in arms for each in outcomes if each.score and each.score.passed}
    unproven = {each.question.key for _, each in failed if each.question.labels["solution"] == "no"} - passed
    if lacking := {
        key: error for _, key, error in errors if key in unproven and _LACKS_SOMETHING.search(error)
    }:
        key, error = min(lacking.items())
        yield (
            f"Tasks with no solution that no arm passed, and whose test lacks something: {len(lacking):,}. "
            f"Give them a solution, to prove that they can be passed. {key} ends in: {error}"
        )
    if 2 * (idle := sum(not any(a.diff for a in each.attempts) for _, each in failed)) > len(failed):
        yield f"In {idle:,} of {len(failed):,} failed tasks, the agent changed nothing. See what it printed."


def flags(outcomes: Sequence[Outcome]) -> Iterator[str]:
    if lost := sum(bool(o.error) and any(each.passed is False for each in o.attempts) for o in outcomes):
        yield f"unscored after a failed attempt: {lost:,} of its tasks, so its rates may be too high."
    noted = Counter(
        text
        for outcome in filter(_has_failed, outcomes)
        for text in {n.partition(":")[0] for a in outcome.attempts for n in notes_in(f"{a.log}\n{a.output}")}
    )
    for text, count in noted.most_common(3):
        yield f"in {count:,} of its failed tasks, something was {text}."


def _has_failed(outcome: Outcome) -> bool:
    return bool(outcome.attempts and outcome.score and not outcome.score.passed)
