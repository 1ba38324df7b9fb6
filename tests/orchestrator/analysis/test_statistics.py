"""The intervals and the gate in seeded simulation, and the tests against statsmodels. `-s` prints figures."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from scipy.special import expit

from orchestrator.analysis.comparison import Side, compare
from orchestrator.analysis.metrics import PASS_RATE
from orchestrator.analysis.ranking import rank
from orchestrator.analysis.statistics.agreement import Agreement
from orchestrator.analysis.statistics.intervals import rate_interval
from orchestrator.analysis.statistics.paired import Pair, difference, holm, mcnemar
from orchestrator.features.gate.figures import Limits, gate
from tests.builders import hit, outcome, run_results

CONVERSATIONS = QUESTIONS = 20
# Standard deviations in log-odds: of conversations, of questions, and of a change among conversations.
BETWEEN, WITHIN, UNEVEN = 0.8, 1.5, 0.4
BASE_RATE = 0.65


@cache
def level(rate, uneven):
    """The mean log-odds at which the whole population passes at this rate."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(60)
    levels = np.linspace(-4, 4, 4001)
    rates = expit(levels[:, None] + nodes * np.linalg.norm([BETWEEN, WITHIN, uneven])) @ weights
    return np.interp(rate, rates / weights.sum(), levels)


def draw(chance, drop):
    """Two runs on fresh conversations, a row each. Both draw every answer anew."""
    shape, uneven = (CONVERSATIONS, QUESTIONS), UNEVEN if drop else 0
    ease = chance.normal(0, BETWEEN, (CONVERSATIONS, 1)) + chance.normal(0, WITHIN, shape)
    changed = level(BASE_RATE - drop, uneven) + chance.normal(0, uneven, (CONVERSATIONS, 1))
    return [(chance.random(shape) < expit(ease + each)).tolist() for each in (level(BASE_RATE, 0), changed)]


def paired(base, candidate):
    rows = enumerate(zip(base, candidate, strict=True))
    return [Pair(cluster, a, b) for cluster, row in rows for a, b in zip(*row, strict=True)]


@cache
def known(conversation, question, passed):
    key, category = f"{conversation}-{question}", f"category-{question // 2}"
    return outcome(float(passed), key=key, conversation=str(conversation), category=category)


def side(*repeats):
    flat = ([known(c, q, p) for c, row in enumerate(rows) for q, p in enumerate(row)] for rows in repeats)
    return Side("side", tuple(run_results(each, repeat=n) for n, each in enumerate(flat, 1)))


@pytest.mark.parametrize("drop", [0, 0.15])
def test_intervals_cover_the_truth_95_times_in_100(drop):
    chance, trials, rates, differences = np.random.default_rng(1), 1500, 0, 0
    for _ in range(trials):
        base, candidate = draw(chance, drop)
        low, high = rate_interval([(sum(row), len(row)) for row in candidate])
        rates += low <= BASE_RATE - drop <= high
        low, high = difference(paired(base, candidate)).delta_ci
        differences += low <= -drop <= high
    print(f"\ndrop {drop}: rates covered {rates / trials:.1%}, differences {differences / trials:.1%}")
    assert 0.93 <= rates / trials <= 0.97
    assert 0.93 <= differences / trials <= 0.97


@pytest.mark.parametrize(("drop", "least", "most"), [(0, 0, 0.05), (0.15, 0.8, 1)])
def test_the_default_gate_spares_unchanged_runs_and_fails_a_drop_of_15_points(drop, least, most):
    chance, trials = np.random.default_rng(2), 400
    results = [gate(*map(side, draw(chance, drop)), Limits()).result for _ in range(trials)]
    print(f"\ndrop {drop}:", {name: f"{results.count(name) / trials:.2%}" for name in sorted(set(results))})
    assert least <= results.count("fail") / trials <= most


def arms(chance, lead):
    """Eight arms on the same questions. The first is ahead of the others by `lead`."""
    shape = (CONVERSATIONS, QUESTIONS)
    ease = chance.normal(0, BETWEEN, (CONVERSATIONS, 1)) + chance.normal(0, WITHIN, shape)
    rates = [BASE_RATE + lead, *[BASE_RATE] * 7]
    drawn = [(chance.random(shape) < expit(ease + level(rate, 0))).tolist() for rate in rates]
    return [replace(side(rows), name=str(number)) for number, rows in enumerate(drawn)]


@pytest.mark.parametrize(("lead", "trials", "least", "most"), [(0, 200, 0, 0.05), (0.2, 40, 0.8, 1)])
def test_a_ranking_of_eight_arms_names_a_winner_only_if_there_is_one(lead, trials, least, most):
    chance = np.random.default_rng(5)
    rankings = [rank(arms(chance, lead), PASS_RATE) for _ in range(trials)]
    winners = [each.winner.side.name for each in rankings if each.winner]
    parted = sum(len(each.tied) < 7 for each in rankings) / trials
    print(f"\nlead {lead}: a winner in {len(winners) / trials:.1%}, some arm worse in {parted:.1%}")
    assert least <= len(winners) / trials <= parted <= most and (not lead or set(winners) == {"0"})


def test_a_dearer_arm_is_worth_it_only_if_it_is_measurably_better():
    def arm(tokens, passes):
        outcomes = [
            outcome(
                float(at % 20 < passes or at == tokens),
                key=str(at),
                conversation=str(at // 20),
                hits=[hit(tokens=tokens)],
            )
            for at in range(200)
        ]
        return Side(str(tokens), (run_results(outcomes),))

    found = rank([arm(1, 5), arm(19, 5), arm(300, 15), arm(400, 10)], PASS_RATE)
    worth = {place.side.name: place.worth_its_cost for place in found.places}
    assert worth == {"1": "cheapest", "19": "unproven", "300": "yes", "400": "no"}


def test_repeats_are_not_counted_as_new_questions():
    base, candidate = draw(np.random.default_rng(3), 0.05)
    once, thrice = (compare(side(*[base] * n), side(*[candidate] * n)).overall for n in (1, 3))
    assert once == thrice
    assert thrice.pairs == 400


def test_clustered_errors_agree_with_statsmodels():
    from statsmodels.regression.linear_model import OLS

    def fitted(values, pairs):
        groups = {"groups": np.array([pair.cluster for pair in pairs])}
        model = OLS(np.array(values, float), np.ones(len(values)))
        return model.fit(cov_type="cluster", cov_kwds=groups, use_t=True)

    chance = np.random.default_rng(4)
    for _ in range(10):
        pairs = [pair for pair in paired(*draw(chance, 0.05)) if chance.random() < 0.3 + pair.cluster / 30]
        ours, theirs = difference(pairs), fitted([p.candidate - p.base for p in pairs], pairs)
        assert ours.p_clustered == pytest.approx(theirs.pvalues[0])
        assert ours.delta_ci == pytest.approx(tuple(theirs.conf_int()[0]))
        rows = [[pair.base for pair in pairs if pair.cluster == c] for c in range(CONVERSATIONS)]
        theirs = fitted([pair.base for pair in pairs], pairs)
        assert rate_interval([(sum(r), len(r)) for r in rows]) == pytest.approx(tuple(theirs.conf_int()[0]))


def test_mcnemar_and_holm_agree_with_statsmodels():
    from statsmodels.stats import contingency_tables, multitest

    counts = [(0, 0), (0, 5), (4, 12), (6, 6), (7, 6), (41, 17), (51, 61), (900, 1000)]
    ours = [mcnemar(*each) for each in counts]
    theirs = [contingency_tables.mcnemar([[1, a], [b, 1]], exact=True).pvalue for a, b in counts]
    assert ours == pytest.approx(theirs)
    assert holm(ours) == pytest.approx(list(multitest.multipletests(ours, method="holm")[1]))


def test_kappa_on_a_worked_example():
    pairs = [(1, 1)] * 20 + [(1, 0)] * 5 + [(0, 1)] * 10 + [(0, 0)] * 15
    assert Agreement(pairs).kappa == pytest.approx(0.4)
    assert Agreement([(1, 1)] * 3).kappa is None
