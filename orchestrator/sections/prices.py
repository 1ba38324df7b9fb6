"""What each arm's quality costs, as a table and a chart."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from orchestrator.analysis.comparison import Side
from orchestrator.analysis.costs import Spread
from orchestrator.analysis.price import Price, price
from orchestrator.analysis.summary import Summary, summarise
from orchestrator.rendering.document import Blocks, Chart, Heading, Point, Table
from orchestrator.rendering.text import ABSENT, UNKNOWN, dollars, duration, whole


@dataclass(frozen=True, slots=True)
class _Arm:
    name: str
    summary: Summary
    price: Price


def section(sides: Sequence[Side], headers: Sequence[str], keys: Collection[str] | None = None) -> Blocks:
    """On the questions of `keys`, or on each side's own."""
    arms = [_arm(side, side.outcomes() if keys is None else keys) for side in sides]
    columns = [_column(each.price) for each in arms]
    yield Heading("Price", "each run is charged in full for any shared calls")
    yield Table(["", *headers], [[name, *(column[name] for column in columns)] for name in columns[0]])
    yield _chart(arms)


def in_short(base: Price, candidate: Price) -> str:
    is_whole = (base.includes_backend and candidate.includes_backend) or candidate.total_usd is None
    plus = "" if is_whole else " + backend"
    said = [f"{dollars(base.total_usd)} → {dollars(candidate.total_usd)}{plus}"]
    if None not in (base.injected_tokens, candidate.injected_tokens):
        said.append(f"{whole(base.injected_tokens)} → {whole(candidate.injected_tokens)} tokens per question")
    return "; ".join(said)


def _arm(side: Side, keys: Collection[str]) -> _Arm:
    outcomes = [outcome for outcome in side.all_outcomes if outcome.question.key in keys]
    return _Arm(side.name, summarise(outcomes), price(side.runs, keys))


def _column(found: Price) -> dict[str, str]:
    def times(spread: Spread) -> str:
        return ABSENT if spread.median is None else f"{duration(spread.median)} / {duration(spread.p95)}"

    busy = found.in_flight
    plus = "" if found.includes_backend or found.ingest_usd is None else " + backend"
    return {
        "retrieval, median / p95": times(found.retrieval_ms),
        "  in flight, median / most": f"{busy.median} / {busy.most}" if busy.most else ABSENT,
        "answer, median / p95": times(found.answer_ms),
        "injected tokens": whole(found.injected_tokens, UNKNOWN),
        "cost": dollars(found.total_usd) + plus,
        "  ingest": dollars(found.ingest_usd) + plus,
        "  injection": dollars(found.injection_usd),
        "  rest of the answer": dollars(found.answer_usd),
        "judging, not in the cost": dollars(found.judge_usd),
    }


def _chart(arms: Sequence[_Arm]) -> Chart:
    """Where dollars tell nothing, injected tokens stand in for them."""
    notes = []
    if unknown := [each.name for each in arms if each.price.total_usd is None]:
        notes.append(f"The cost of {' and '.join(unknown)} is unknown.")
    if outside := [e.name for e in arms if e.price.total_usd is not None and not e.price.includes_backend]:
        notes.append(f"Model costs inside the backend are unknown for {' and '.join(outside)}, and left out.")
    in_dollars = any(each.price.total_usd for each in arms)
    if not (in_dollars or unknown):
        notes.append("No model was paid for ingest or answers.")
    amounts = [each.price.total_usd if in_dollars else each.price.injected_tokens for each in arms]
    series = {
        each.name: [Point(amount, each.summary.pass_rate, each.summary.pass_rate_ci)]
        for each, amount in zip(arms, amounts, strict=True)
        if any(amounts) and amount is not None and each.summary.pass_rate is not None
    }
    notes.append(
        "The plot shows the pass rate with its 95% interval." if series else "There is nothing to plot."
    )
    return Chart(
        "Quality against cost",
        "cost of ingest and answers, for one run" if in_dollars else "injected tokens per question",
        series,
        format_x=_short_dollars if in_dollars else whole,
        format_y="{:.0%}".format,
        note=" ".join(notes),
    )


def _short_dollars(value: float) -> str:
    return dollars(value) if value >= 1 else f"${value:.7f}".rstrip("0").rstrip(".")
