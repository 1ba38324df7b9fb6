"""Pass rates, the questions that failed, and the noise between repeats."""

from collections.abc import Iterable, Mapping, Sequence

from models.results import RunResults
from orchestrator.analysis import validity
from orchestrator.analysis.comparison import Side
from orchestrator.analysis.noise import noise
from orchestrator.analysis.summary import Summary, failure_causes, summarise
from orchestrator.rendering.document import Blocks, Heading, Line, Pairs, Table, Text, Whisker
from orchestrator.rendering.text import ABSENT, counted, fraction, interval, percent, whole
from orchestrator.sections import addresses


def rates(first_header: str, summaries: Sequence[tuple[Line, Summary]]) -> Blocks:
    yield Table(
        [first_header, "planned", "scored", "failed", "", "pass", "95% CI", "mean"],
        [
            [
                name,
                whole(each.planned),
                whole(each.scored),
                Text(whole(each.failed), "bad" if each.failed else ""),
                Whisker(each.pass_rate, each.pass_rate_ci),
                Text(percent(each.pass_rate), "strong"),
                interval(each.pass_rate_ci),
                fraction(each.mean_score),
            ]
            for name, each in summaries
        ],
    )
    if any(each.scored_conversations == 1 for _, each in summaries):
        yield Text("No interval where only one conversation is scored: it takes two or more.", "soft")


def of_runs(runs: Mapping[str, RunResults]) -> Blocks:
    links = {name: addresses.report(addresses.of_run(each.run)) for name, each in runs.items()}
    return rates(
        "run", [(Text(name, link=links[name]), summarise(each.outcomes)) for name, each in runs.items()]
    )


def standings(sides: Sequence[Side]) -> Blocks:
    rows = [
        [
            each.arm,
            whole(each.questions),
            *map(percent, (each.floor, each.pass_rate, each.ceiling)),
            ABSENT if each.position is None else f"{each.position:.0%}",
        ]
        for each in validity.standings(sides)
    ]
    if rows:
        yield Heading("Between floor and ceiling", "on the questions that all three scored")
        yield Table(["arm", "questions", "floor", "pass", "ceiling", "of the way"], rows)


def failures(results: Iterable[RunResults], most: int = 10) -> Blocks:
    causes = list(failure_causes([outcome for each in results for outcome in each.outcomes]).items())
    if causes:
        yield Heading("Failed questions", "left out of every rate")
        yield Pairs([(whole(count), cause) for cause, count in causes[:most]])
    if len(causes) > most:
        more = counted(len(causes) - most, "more cause")
        yield Text(f"And {more}, which `memsweep report --json` lists.", "soft")


def noise_between_repeats(sides: Sequence[Side]) -> Blocks:
    measured = {side.name: found for side in sides if (found := noise(side.runs))}
    if measured:
        yield Heading("Noise")
    for name, found in measured.items():
        yield (
            f"{name}: {found.flips:.3g} of {found.questions:,.0f} questions flip between two of its "
            f"{found.repeats} identical runs. The judge alone flips {found.judge_flips:.3g}, on "
            f"{found.identical_answers:,.0f} identical answers."
        )
