"""A comparison, for people and as JSON."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict
from typing import Any

from models.results import RunResults
from orchestrator.analysis import validity
from orchestrator.analysis.comparison import Comparison
from orchestrator.analysis.price import break_even
from orchestrator.analysis.statistics.paired import Difference, as_family
from orchestrator.benchmarks import published_view
from orchestrator.features.compare.run import Ranked, Revised
from orchestrator.rendering.document import Blocks, Heading, Pairs, Title
from orchestrator.rendering.text import listed
from orchestrator.sections import caveats, differences, prices, rankings, scores

_SIDES = ("base", "candidate")


def document(comparison: Comparison, full: bool = True) -> Blocks:
    sides = (comparison.base, comparison.candidate)
    yield from caveats.validity(validity.warnings(sides))
    if full:
        yield Title(f"{comparison.candidate.name} against {comparison.base.name}")
    yield differences.conclusion(comparison)
    yield differences.table_of_metrics(comparison.effects.values())
    if not full:
        yield Pairs(list(_in_short(comparison)))
    yield from caveats.flags(comparison.flags)
    yield from caveats.of_runs(runs(comparison), full=full)
    if full:
        yield from _rest(comparison)


def _in_short(comparison: Comparison) -> Iterator[tuple[str, str]]:
    yield "changed", differences.changed_settings(comparison.settings)
    yield "price", prices.in_short(*comparison.prices)
    metric, groups = comparison.metric, comparison.effects[comparison.metric.name].groups
    if comparison.base.has_tasks and len(groups) > 1:  # Tasks are few, so a category seldom has a verdict.
        yield (
            f"by {comparison.by}",
            listed([f"{n} {differences.change(d.delta, metric)}" for n, d in groups.items()], 4),
        )
    for verdict in ("worse", "better") if len(groups) > 1 else ():
        found = [(name, each.delta) for name, each in groups.items() if each.verdict == verdict]
        if found:
            yield f"{verdict} in", listed([f"{n} ({differences.change(d, metric)})" for n, d in found], 3)


def _rest(comparison: Comparison) -> Blocks:
    sides, keys = (comparison.base, comparison.candidate), comparison.matched or None
    yield from differences.settings(_SIDES, comparison.settings)
    effects = comparison.effects.values()
    for effect in (each for each in effects if len(each.groups) > 1):
        title = effect.metric.title
        yield Heading(
            f"{title.capitalize() if effect.metric.is_share else title} by {comparison.by}", "Holm-corrected"
        )
        yield differences.table(comparison.by, list(effect.groups.items()), effect.metric)
    yield from differences.why_unresolved(
        d for each in effects for d in (each.overall, *each.groups.values())
    )
    yield from prices.section(sides, _SIDES, keys)
    if keys:
        yield from published_view.section(_by_side(side.runs for side in sides), keys)
    yield from scores.noise_between_repeats(sides)


def ranked(found: Ranked, full: bool = True) -> Blocks:
    yield from caveats.validity(validity.warnings(found.sides))
    if full:
        yield Title(", ".join(dict.fromkeys(side.run.sweep for side in found.sides)))
    for ranking, dissenting in found.tiers:
        yield rankings.conclusion(ranking, dissenting)
        yield from rankings.section(ranking)
    yield from caveats.flags(found.flags)
    yield from caveats.of_runs({r.run.name: r for side in found.sides for r in side.runs}, full=full)
    if full:
        arms = [place.side for ranking, _ in found.tiers for place in ranking.places]
        yield from differences.settings_of(arms)
        yield from prices.section(arms, [side.name for side in arms])
        yield from scores.standings(found.sides)


def revised(found: Revised) -> Blocks:
    """After the report of a revision that has several arms."""
    yield Heading(f"Against {found.previous}", "Holm-corrected" if len(found.comparisons) > 1 else "")
    for metric in dict.fromkeys(each.metric for each in found.comparisons):
        family = {e.candidate.name: e.overall for e in found.comparisons if e.metric is metric}
        rows = [(name.partition("/")[2], each) for name, each in as_family(family).items()]
        yield differences.table(metric.title, rows, metric)
    for each in found.comparisons:
        if others := differences.dissenting(each.effects.values(), each.metric, each.overall.verdict):
            yield f"{each.candidate.name}: {' and '.join(map(differences.in_words, others))}."
    yield from caveats.flags(found.not_compared)


def ranked_as_json(found: Ranked) -> dict[str, Any]:
    return {
        "validity": validity.warnings(found.sides),
        "rankings": [rankings.as_json(ranking) for ranking, _ in found.tiers],
        "flags": list(found.flags),
    }


def runs(comparison: Comparison) -> dict[str, RunResults]:
    return {each.run.name: each for each in (*comparison.base.runs, *comparison.candidate.runs)}


def as_json(comparison: Comparison) -> dict[str, Any]:
    sides, effects = (comparison.base, comparison.candidate), comparison.effects
    even = break_even(comparison.prices)
    return {
        "validity": validity.warnings(sides),
        "runs": _by_side([each.run.name for each in side.runs] for side in sides),
        "metric": comparison.metric.name,
        **_tests(comparison, {name: effect.overall for name, effect in effects.items()}),
        "left_out": comparison.left_out,
        "by": comparison.by,
        "categories": {
            group: _tests(
                comparison, {name: e.groups[group] for name, e in effects.items() if group in e.groups}
            )
            for group in effects[comparison.metric.name].groups
        },
        "official": published_view.as_json(_by_side(side.runs for side in sides), comparison.matched),
        "settings": {name: _by_side(values) for name, values in comparison.settings.items()},
        "price": _by_side(map(asdict, comparison.prices)),
        "break_even": even and {"dearer_ingest": _SIDES[even.dearer_ingest], "questions": even.questions},
        "noise": _by_side(each and asdict(each) for each in comparison.noise),
        "flags": list(comparison.flags),
    }


def _by_side(values: Iterable[Any]) -> dict[str, Any]:
    return dict(zip(_SIDES, values, strict=True))


def _tests(comparison: Comparison, found: Mapping[str, Difference]) -> dict[str, Any]:
    return differences.as_json(found[comparison.metric.name]) | differences.metrics_as_json(found)
