"""What each arm's quality costs, as a table and a chart."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from orchestrator.analysis.comparison import Side
from orchestrator.analysis.costs import Spread
from orchestrator.analysis.price import Price, break_even, price
from orchestrator.analysis.summary import Summary, summarise
from orchestrator.rendering.document import Blocks, Chart, Heading, Point, Table, Text
from orchestrator.rendering.text import ABSENT, UNKNOWN, counted, dollars, duration, whole

PARTIAL = Text("+ ? Model costs inside the backend are unknown, in whole or in part.", "warning")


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
    if len(arms) == 2 and (found := break_even((arms[0].price, arms[1].price))):
        dearer = f"The dearer ingest, that of {headers[found.dearer_ingest]},"
        if found.questions is None:
            yield f"{dearer} never pays for itself: its questions cost no less."
        else:
            yield f"{dearer} pays for itself after {counted(found.questions, 'question')} in all."
    yield _chart(arms)


def marked(usd: float | None, includes_backend: bool) -> str:
    return dollars(usd) + ("" if includes_backend else " + ?")


def in_short(base: Price, candidate: Price) -> str:
    said = [" → ".join(_with_plus(each.whole_usd, each) for each in (base, candidate))]
    if None not in (base.injected_tokens, candidate.injected_tokens):
        said.append(f"{whole(base.injected_tokens)} → {whole(candidate.injected_tokens)} tokens per question")
    if (found := break_even((base, candidate))) and found.questions:
        said.append(f"the dearer ingest pays for itself after {counted(found.questions, 'question')}")
    return "; ".join(said)


def _with_plus(usd: float | None, found: Price) -> str:
    return dollars(usd) + ("" if found.includes_backend or None in (usd, found.ingest_usd) else " + backend")


def _arm(side: Side, keys: Collection[str]) -> _Arm:
    outcomes = [outcome for outcome in side.all_outcomes if outcome.question.key in keys]
    return _Arm(side.name, summarise(outcomes), price(side.runs, keys))


def _column(found: Price) -> dict[str, str]:
    def times(spread: Spread) -> str:
        return ABSENT if spread.median is None else f"{duration(spread.median)} / {duration(spread.p95)}"

    busy = found.in_flight
    return {
        "retrieval, median / p95": times(found.retrieval_ms),
        "  in flight, median / most": f"{busy.median} / {busy.most}" if busy.most else ABSENT,
        "answer, median / p95": times(found.answer_ms),
        "injected tokens": whole(found.injected_tokens, UNKNOWN),
        "cost": _with_plus(found.whole_usd, found),
        "  the backend's own calls": dollars(found.backend_cost_usd),
        "  ingest": dollars(found.ingest_usd),
        "  injection": dollars(found.injection_usd),
        "  rest of the answer": dollars(found.answer_usd),
        "to ingest a million tokens": _with_plus(found.ingest_usd_per_million_tokens, found),
        "to answer one question": _with_plus(found.usd_per_question, found),
        "judging, not in the cost": dollars(found.judge_usd),
    }


def _chart(arms: Sequence[_Arm]) -> Chart:
    """Where dollars tell nothing, injected tokens stand in for them."""
    notes = []
    if unknown := [each.name for each in arms if each.price.whole_usd is None]:
        notes.append(f"The cost of {' and '.join(unknown)} is unknown.")
    if outside := [e.name for e in arms if e.price.whole_usd is not None and not e.price.includes_backend]:
        notes.append(
            f"Model costs inside the backend are unknown, in whole or in part, for {' and '.join(outside)}."
        )
    in_dollars = any(each.price.whole_usd for each in arms)
    if not (in_dollars or unknown):
        notes.append("No model was paid for ingest or answers.")
    amounts = [each.price.whole_usd if in_dollars else each.price.injected_tokens for each in arms]
    marks = dict.fromkeys(outside if in_dollars else (), " (partial cost)")
    series = {
        each.name + marks.get(each.name, ""): [
            Point(amount, each.summary.pass_rate, each.summary.pass_rate_ci)
        ]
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
