"""A ranking of arms: its conclusion, its table and its JSON."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

from orchestrator.analysis.metrics import PASS_RATE
from orchestrator.analysis.ranking import Place, Ranking
from orchestrator.rendering.document import Blocks, Conclusion, Line, Table, Text, Whisker
from orchestrator.rendering.text import ABSENT, counted, listed, p_value, whole
from orchestrator.sections import addresses, caveats, differences, prices


def conclusion(ranking: Ranking, dissenting: Sequence[Ranking] = ()) -> Conclusion:
    """For two or more places."""
    (best, second, *_), metric = ranking.places, ranking.metric
    figure = f"{metric.title} {differences.value(best.value, metric)}"
    if ranking.left_out and not metric.needs_evidence:
        figure += f" on the {ranking.questions:,} questions that all arms have"
    if ranking.winner and second.against_best:
        lead = differences.amount(abs(second.against_best.delta), metric)[1:]
        sentence = f"{best.side.name} is the best arm ({figure}), {lead} ahead of {second.side.name}"
    else:
        tied = listed([place.side.name for place in ranking.tied], 3)
        sentence = f"{best.side.name} leads ({figure}), but these runs cannot tell it from {tied}"
    others = [
        f"{other.places[0].side.name} is measurably ahead in {other.metric.title}" for other in dissenting
    ]
    details = [f"{counted(len(ranking.places), 'arm')} on {counted(ranking.questions, 'question')}"]
    if ranking.left_out:
        details.append(f"{ranking.left_out:,} left out")
    if ranking.comparisons > 1:
        details.append(f"corrected for {ranking.comparisons:,} comparisons")
    ending = f"; {' and '.join(others)}." if others else "."
    return Conclusion(None, sentence + ending, [f"{'; '.join(details)}."])


def section(ranking: Ranking) -> Blocks:
    metric, cost = ranking.metric, "tokens" if ranking.cost_basis == "injected tokens" else "cost"
    headers = ["arm", metric.title, "", "behind", "95% interval", "p", "verdict", cost, "worth it"]
    yield Table(headers, [_row(place, ranking) for place in ranking.places], optional=("p", "95% interval"))
    if ranking.cost_basis:
        cheaper = "cost less" if ranking.cost_basis == "dollars" else "inject fewer tokens"
        yield Text(f"Worth it: measurably better than the arms that {cheaper}.", "soft")
        tied = [ranking.places[0], *ranking.tied]
        cheapest = min(tied, key=lambda place: _cost(place, ranking) or 0)
        if cheapest is not ranking.places[0] and all(place.worth_its_cost for place in tied):
            yield f"The cheapest arm that cannot be told from the best is {cheapest.side.name}."
    else:
        yield Text("An arm's cost is unknown, so none is marked as worth it or not.", "soft")
    if ranking.cost_basis == "dollars" and not all(place.price.includes_backend for place in ranking.places):
        yield prices.PARTIAL
    yield from unranked(ranking)


def unranked(ranking: Ranking) -> Blocks:
    if names := listed([side.name for side in ranking.unranked]):
        what = "scores" if ranking.metric is PASS_RATE else f"values of {ranking.metric.title}"
        yield from caveats.flags([f"Not ranked, for having too few {what}: {names}."])


def _cost(place: Place, ranking: Ranking) -> float | None:
    return place.price.injected_tokens if ranking.cost_basis == "injected tokens" else place.price.whole_usd


def _row(place: Place, ranking: Ranking) -> list[Line | Whisker]:
    metric, behind = ranking.metric, place.against_best
    cost = prices.marked(place.price.whole_usd, place.price.includes_backend)
    compared = addresses.compare(place.side, ranking.places[0].side, metric) if behind else ""
    return [
        Text(place.side.name, link=addresses.report(addresses.of_side(place.side))),
        Text(differences.value(place.value, metric), "strong"),
        differences.whisker(behind, metric),
        differences.change(behind.delta, metric) if behind else ABSENT,
        differences.change_interval(behind.delta_ci if behind else None, metric),
        p_value(behind.p_adjusted if behind else None),
        replace(_verdict(place, ranking), link=compared),
        whole(place.price.injected_tokens) if ranking.cost_basis == "injected tokens" else cost,
        place.worth_its_cost or ABSENT,
    ]


def _verdict(place: Place, ranking: Ranking) -> Text:
    if place.against_best is None:
        return Text("best" if ranking.winner else "leads", "good")
    return Text("unresolved", "soft") if place.is_tied else Text("worse", "bad")


def as_json(ranking: Ranking) -> dict[str, Any]:
    return {
        "tier": ranking.tier,
        "metric": ranking.metric.name,
        "questions": ranking.questions,
        "left_out": ranking.left_out,
        "comparisons": ranking.comparisons,
        "best": ranking.places[0].side.name,
        "winner": ranking.winner.side.name if ranking.winner else None,
        "tied": [place.side.name for place in ranking.tied],
        "cost_basis": ranking.cost_basis,
        "arms": [
            {
                "name": place.side.name,
                "runs": [each.run.name for each in place.side.runs],
                "value": place.value,
                "against_best": place.against_best and differences.as_json(place.against_best),
                "price": asdict(place.price),
                "worth_its_cost": place.worth_its_cost,
            }
            for place in ranking.places
        ],
        "unranked": [side.name for side in ranking.unranked],
    }
