"""Metrics other than the pass rate, and rankings."""

import csv
import io

import pytest

from tests.fakes.lossy_memory import Halving, Untraceable
from tests.fakes.memory_server import MemoryServer
from tests.shared_data import shared


def table(path, **columns):
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    lines = [
        ";".join(["id", *columns]),
        *(";".join(map(str, [at, *row.values()])) for at, row in enumerate(rows)),
    ]
    path.write_text("\n".join(lines))
    return path


@pytest.mark.slow
def test_a_server_that_drops_every_second_hit_fails_the_gate_on_recall(memsweep, tmp_path):
    beam = {"name": "beam", "path": shared("beam"), "conversations": "0-4"}
    with MemoryServer(flavour="official") as whole, Halving(flavour="official") as half:
        arms = {n: {"backend": "http", "url": s.url, "top_k": 10} for n, s in {"a": whole, "b": half}.items()}
        file = memsweep.sweep(benchmark=beam, arms=arms)
        reports = memsweep.run(file, "--json").json["runs"]
    base, run = f"{file.stem}/a", f"{file.stem}/b"

    found = memsweep("compare", base, run, "--json").json
    assert (
        found["retrieval"].keys() == found["mean_score"].keys() and found["retrieval"]["verdict"] == "worse"
    )
    assert [found["retrieval"][side] for side in ("base", "candidate")] == pytest.approx(
        [each["retrieval"]["recall@10"] for each in reports]
    )
    assert (found["verdict"], found["metric"]) == ("unresolved", "pass_rate")
    assert "but worse in recall" in memsweep("compare", base, run).out
    plain = memsweep("gate", run, "--against", base, code=None)
    assert plain.code != 1 and "The recall is worse" in plain.out
    memsweep("export", base, "-o", exported := tmp_path / "base.jsonl")
    for against in (base, exported):
        failed = memsweep("gate", run, "--against", against, "--metric", "recall", "--json", code=1).json
        assert (failed["delta"], failed["unscored"]) == (pytest.approx(found["retrieval"]["delta"]), 0)
    memsweep("gate", base, "--against", base, "--metric", "Recall")


def test_recall_that_cannot_be_traced_is_not_a_result(memsweep):
    with Untraceable() as server:
        arms = {"a": {}, "b": {"backend": "http", "url": server.url, "strategy": "native"}}
        file = memsweep.sweep(benchmark={"name": "sample", "conversations": "0,1"}, arms=arms)
        memsweep.run(file)
    pair = (f"{file.stem}/a", f"{file.stem}/b")
    assert memsweep("compare", *pair, "--json").json["retrieval"] is None
    assert "source messages" in memsweep("compare", *pair, "--metric", "recall", code=2).err
    memsweep("gate", pair[1], "--against", pair[0], "--metric", "recall", code=3)


def test_the_first_sentence_tells_when_the_metrics_disagree(memsweep, tmp_path):
    low, high = (table(tmp_path / f"{n}.csv", score=[n + at / 1000 for at in range(40)]) for n in (0.6, 0.8))
    said = " ".join(memsweep("compare", low, high).out.split())
    assert "Verdict: unresolved in pass rate, but better in mean score" in said
    assert "but its mean score is better (+20.0 points)." in said
    chosen = memsweep("compare", low, high, "--metric", "mean_score", "--json").json
    assert (chosen["verdict"], chosen["pass_rate"]["verdict"]) == ("better", "unresolved")


def test_a_column_of_a_table_can_decide_in_either_direction(memsweep, tmp_path):
    passed = [at % 2 for at in range(40)]
    few = table(
        tmp_path / "few.csv", passed=passed, Repairs=["-0,5", "1,5"] * 20, cost=[1] * 40, team=["x"] * 40
    )
    many = table(tmp_path / "many.csv", passed=passed, repairs=[3, 4] * 20, cost=[2, 3] * 20, team=["x"] * 40)

    def verdict(*flags):
        found = memsweep("compare", few, many, "--json", "--metric", *flags).json
        return found["verdict"], found["base"], found["delta"]

    assert verdict("repairs") == ("better", 0.5, 3) and verdict("cost") == ("worse", 1, 1.5)
    assert verdict("repairs", "--lower-is-better") == ("worse", 0.5, 3)
    memsweep("gate", many, "--against", few, "--metric", "repairs", "--lower-is-better", code=1)
    memsweep("gate", few, "--against", many, "--metric", "repairs", "--lower-is-better")
    assert "team is 'x'" in memsweep("compare", few, many, "--metric", "team", code=2).err
    assert "repairs, team" in memsweep("compare", few, many, "--metric", "nothing", code=2).err


def test_a_sweep_is_ranked_and_exported_whole(memsweep, tmp_path):
    arms = {"k": {"top_k": [1, 5, 6]}, "floor": {"control": "none"}}
    name = (file := memsweep.sweep(arms=arms)).stem
    memsweep.run(file)

    (found,) = memsweep("compare", name, "--metric", "recall", "--json").json["rankings"]
    assert (found["winner"], found["comparisons"], found["cost_basis"]) == (None, 3, "injected tokens")
    assert {found["best"], *found["tied"]} == {"k-top_k-5", "k-top_k-6"}
    assert found["arms"][-1]["against_best"]["verdict"] == "worse"
    assert "nothing to rank" in memsweep("compare", f"{name}/floor", code=2).err

    memsweep("export", name, "--format", "csv", "-o", exported := tmp_path / "all.csv")
    rows = list(csv.DictReader(io.StringIO(exported.read_text())))
    assert len(rows) == 120 and (rows[-1]["run"], rows[-1]["tier"]) == (f"{name}/floor/tiny/1", "tiny")
    memsweep("export", name, "--format", "parquet", "-o", parquet := tmp_path / "all.parquet")
    memsweep("import", parquet, "--name", f"{name}-copy")
    (both,) = memsweep("compare", name, f"{name}-copy", "--metric", "recall", "--json").json["rankings"]
    values = {arm["name"]: arm["value"] for arm in both["arms"]}
    assert values[f"{name}/k-top_k-1"] == values[f"{name}-copy/k-top_k-1"] == found["arms"][-1]["value"]
