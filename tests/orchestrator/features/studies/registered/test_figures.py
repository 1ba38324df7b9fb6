import pytest

from models.study_file import ArmControl, Hypothesis
from orchestrator.analysis.comparison import Side, compare
from orchestrator.features.studies.registered import figures as study
from tests.builders import hit, outcome, run_results


def side(scores, **more):
    outcomes = [outcome(s, key=f"q{n}", conversation=str(n), **more) for n, s in enumerate(scores)]
    return Side("arm", (run_results(outcomes),))


def predicted(direction, **more):
    return Hypothesis(base="a", candidate="b", predict=direction, **more)


def test_a_result_is_set_against_the_predicted_direction():
    low, high = side([0] * 9 + [1]), side([1] * 10)
    found = study.findings({way: (predicted(way), low, high) for way in ("better", "worse")})
    assert [each.result for each in found.values()] == ["confirmed", "contradicted"]
    assert found["better"].difference.delta == compare(low, high).overall.delta == 0.9


def test_holms_correction_counts_a_hypothesis_that_cannot_be_measured():
    six_gains = (predicted("better"), side([0] * 6 + [1]), side([1] * 7))
    assert study.findings({"one": six_gains})["one"].result == "confirmed"

    untraced = side([1], evidence=[0], hits=[hit(traced=False)])
    found = study.findings(
        {"one": six_gains, "two": (predicted("better", metric="recall"), untraced, untraced)}
    )
    assert [each.result for each in found.values()] == ["unresolved", "not measurable"]
    assert found["one"].difference.p_adjusted == pytest.approx(2 * 2 * 0.5**6)


def test_each_metric_and_category_has_its_own_figure():
    base, candidate = side([0.5] * 8, evidence=[3], hits=[hit(3)]), side([1] * 8, evidence=[3], hits=[hit(4)])
    tests = {
        m: (predicted("better", metric=m), base, candidate) for m in ("pass_rate", "mean_score", "recall")
    }
    tests["elsewhere"] = (predicted("better", category="other"), base, candidate)
    deltas = [each.difference and each.difference.delta for each in study.findings(tests).values()]
    assert deltas == [0, 0.5, -1, None]


def test_a_control_with_nothing_to_measure_does_not_pass_an_upper_bound():
    wanted = ArmControl(pass_rate={"at_most": 0.1}, recall={"at_most": 0})
    broken = side([None], error="answer: refused", evidence=[0], hits=[hit(traced=False)])
    assert [check.passed for check in study.control("floor", broken, wanted)] == [None, None]
    at_the_bound = side([1] + [0] * 9, evidence=[0], hits=[hit(1)])
    assert [check.passed for check in study.control("floor", at_the_bound, wanted)] == [True, True]
