"""The whole cost, on figures that can be checked by hand."""

from dataclasses import replace

import pytest

from models.results import Answer, Ingest, Metered, Usage
from models.settings import Meter, Model
from orchestrator.analysis.backend_cost import flags
from orchestrator.analysis.comparison import Side
from orchestrator.analysis.metrics import PASS_RATE
from orchestrator.analysis.price import BreakEven, break_even, price
from orchestrator.analysis.ranking import rank
from orchestrator.features.report.figures import of_run
from orchestrator.rendering.document import Chart
from orchestrator.sections import prices
from tests.builders import outcome, run_results

KEYS = [f"q{number}" for number in range(10)]


def calls(stage, cost, unknown=0):
    return Metered(stage, "thinker", 4, 100, 10, cost, unknown, 0, 0)


def run(answer_usd, *metered, backend="http", arm="mine"):
    """Ten questions, on two conversations of 250,000 tokens."""
    answer = Answer("Oslo", usage=Usage(1, 10, 1, answer_usd))
    outcomes = [
        outcome(1, key=key, conversation=str(at % 2), hits=(), answer=answer) for at, key in enumerate(KEYS)
    ]
    seen = [metered, ()]
    ingests = [
        Ingest(str(at), True, 5, 0, metered=each, is_metered=bool(metered), tokens=250_000)
        for at, each in enumerate(seen)
    ]
    results = run_results(outcomes, ingests=ingests, backend=backend, arm=arm)
    settings, meter = results.run.settings, Meter(chat=Model(name=""), embeddings=Model(name=""), port=1)
    with_meter = settings.ingest.backend.model_copy(update={"meter": meter if metered else None})
    ingest = settings.ingest.model_copy(update={"backend": with_meter})
    return replace(results, run=replace(results.run, settings=settings.model_copy(update={"ingest": ingest})))


def test_the_backends_cost_stands_beside_the_released_keys():
    results = run(0.01, calls("ingest", 3), calls("answer", 0.2), calls("cleanup", 0.5))

    found = of_run(results)

    expected = {"cost_usd": 0.1, "backend_cost_usd": 3.7, "whole_cost_usd": 3.8}
    expected |= {"ingest_usd_per_million_tokens": 6, "usd_per_question": 0.03, "cost_includes_backend": True}
    assert {key: found[key] for key in expected} == pytest.approx(expected)
    one_conversation = price([results], KEYS[::2])
    assert (one_conversation.total_usd, one_conversation.backend_cost_usd) == pytest.approx((0.05, 1.85))


@pytest.mark.parametrize(
    ("answer_usd", "expected"),
    [(0.01, BreakEven(1, 100)), (0.04, BreakEven(1, None)), (0.05, BreakEven(1, None))],
)
def test_a_dearer_ingest_pays_for_itself_only_by_cheaper_questions(answer_usd, expected):
    plain = price([run(0.05, backend="builtin")], KEYS)
    dear = price([run(answer_usd, calls("ingest", 3), calls("answer", 0.1))], KEYS)

    assert break_even((plain, dear)) == expected
    assert break_even((dear, plain)) == replace(expected, dearer_ingest=0)
    assert ("after 100 questions" in prices.in_short(plain, dear)) == bool(expected.questions)


@pytest.mark.parametrize(
    ("metered", "known", "cause"),
    [
        ((), None, None),
        ((calls("ingest", 0, unknown=4),), None, "no known price"),
        ((calls("ingest", 3, unknown=1),), 3, "1 of the backend's 4 calls"),
    ],
)
def test_a_cost_that_lacks_anything_is_partial_everywhere(metered, known, cause):
    results, plain = run(0.01, *metered), run(0.05, backend="builtin", arm="plain")

    found = of_run(results)

    assert (found["backend_cost_usd"], found["cost_includes_backend"]) == (known, False)
    assert (found["usd_per_question"] is None) == (known is None)
    assert [cause in gap for gap in flags(results)] == [True] * bool(cause)
    assert break_even((price([plain], KEYS), price([results], KEYS))) is None
    sides = [Side("mine", (results,)), Side("plain", (plain,))]
    (chart,) = (each for each in prices.section(sides, ["a", "b"]) if isinstance(each, Chart))
    assert list(chart.series) == ["mine (partial cost)", "plain"]


def test_work_that_was_done_again_is_in_the_total_and_in_no_rate():
    results = run(0.01, calls("ingest", 3), calls("answer", 0.4), calls("discarded", 2))
    twice = tuple(replace(each, retrieval=replace(each.retrieval, times=2)) for each in results.outcomes)

    found = of_run(replace(results, outcomes=twice))

    figures = [
        found[key] for key in ("backend_cost_usd", "ingest_usd_per_million_tokens", "usd_per_question")
    ]
    assert figures == pytest.approx([5.4, 6, 0.03])
    assert any("had to be done again" in flag for flag in found["flags"])


def test_a_ranking_weighs_the_whole_cost():
    runs = (
        run(0.01, calls("ingest", 3)),
        run(0.05, backend="builtin", arm="plain"),
        run(0.01, arm="unmetered"),
    )

    places = rank([Side(each.run.arm, (each,)) for each in runs], PASS_RATE).places

    assert {place.side.name: place.worth_its_cost for place in places} == {
        "mine": "no",
        "plain": "cheapest",
        "unmetered": None,
    }
