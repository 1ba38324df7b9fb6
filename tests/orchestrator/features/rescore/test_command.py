import re

from tests.harness import role


def test_a_rescoring_shows_its_price_and_keeps_to_a_budget(memsweep, provider):
    memsweep.run(file := memsweep.sweep(benchmark={"name": "sample", "conversations": "0"}))
    rescore = ("judge", "rescore", file.stem, "--with", memsweep.sweep(judge=role(provider, "judge")))

    paused = memsweep(*rescore, "--workers", 0, "--budget", 1e-9, code=3).err
    assert not provider.calls and "higher --budget" in paused
    memsweep(*rescore, "--workers", 0, "--budget", 1)

    assert int(re.search(r"up to (\d+) model calls: about \$0\.00", paused)[1]) == len(provider.calls)
    unpriced = ("--model", "unlisted", "--set", f"judge.base_url={provider.url}", "--budget", 1)
    assert "no known price" in memsweep(*rescore[:3], *unpriced, code=2).err


def test_several_runs_become_arms_of_one_sweep_but_one_name_covers_one_arm(memsweep, tmp_path):
    rows = "".join(f"r,{arm},all,{n},q,Bo,Bo,0\n" for arm, n in (("a", 1), ("a", 2), ("b", 1)))
    (file := tmp_path / "runs.csv").write_text(
        f"run,arm,tier,repeat,question_id,answer,reference,score\n{rows}"
    )
    for name in ("ours", "theirs"):
        memsweep("import", file, "--name", name)
    rescore = ("judge", "rescore", "--model", "lexical", "--workers", 0, "--name", "both")

    assert "names 3 runs" in memsweep(*rescore, "ours", code=2).err
    memsweep(*rescore, "ours/a", "ours/b", "theirs/b")

    names = ["both/ours-a/all/1", "both/ours-a/all/2", "both/ours-b/all/1", "both/theirs/all/1"]
    assert {run["run"]: run["passed"] for run in memsweep.report("both")["runs"]} == dict.fromkeys(names, 1)


def test_like_finds_an_imported_runs_questions_by_their_text(memsweep, tmp_path):
    for name, rows in (("vendor", "1,Who?,Bo,Bo\n2,Why?,Fun,Fun\n"), ("few", "q,Why?,No,Fun\n")):
        (file := tmp_path / f"{name}.csv").write_text(f"id,question,answer,reference\n{rows}")
        memsweep("import", file)
    memsweep(
        "judge", "rescore", "vendor", "--like", "few", "--model", "lexical", "--workers", 0, "--name", "part"
    )
    assert memsweep.report("part")["scored"] == 1
