import gzip
import json
import secrets

import psycopg
import pytest
from psycopg.rows import dict_row
from pytest import approx
from sqlalchemy import make_url

from tests.fakes.provider import Provider, error
from tests.harness import roles
from tests.shared_data import shared


def imported(memsweep, file):
    return memsweep("import", file, "--name", f"import-{secrets.token_hex(4)}", "--json").json


def lines(memsweep, run, *options):
    return [json.loads(line) for line in memsweep("export", run, *options).out.splitlines()]


def only(rows, *columns):
    return [{column: row[column] for column in columns} for row in rows]


def test_the_published_1m_runs_give_their_figures_and_cannot_be_told_apart(memsweep):
    wide = imported(memsweep, shared("published/beam_1m_results.json"))
    narrow = imported(memsweep, shared("published/beam_1m_top50_results.json"))
    assert wide["warnings"] == []
    (warning,) = narrow["warnings"]
    assert "3 items of 1M_24_q3" in warning and "Parse error:" in warning

    report = memsweep.report(wide["sweep"])
    assert (report["passed"], report["scored"], report["cost_usd"]) == (491, 700, None)
    assert report["pass_rate_ci"] == approx([0.672, 0.731], abs=5e-4)
    assert report["mean_score"] == approx(0.6409, abs=5e-5)
    report = memsweep.report(narrow["sweep"])
    assert (report["passed"], report["scored"]) == (470, 700)
    assert report["mean_score"] == approx(0.6037, abs=5e-5)

    found = memsweep("compare", narrow["sweep"], wide["sweep"], "--json").json
    assert (found["gains"], found["regressions"], found["verdict"]) == (62, 41, "unresolved")
    figures = [found["delta"], *found["delta_ci"], found["p_mcnemar"], found["p_clustered"]]
    assert figures == approx([0.03, -0.0007, 0.0607, 0.0482, 0.0549], abs=5e-5)
    assert found["settings"]["top_k"] == {"base": 50, "candidate": 200}
    pairs = zip(lines(memsweep, narrow["sweep"]), lines(memsweep, wide["sweep"]), strict=True)
    rescored = [one["score"] != other["score"] for one, other in pairs if one["answer"] == other["answer"]]
    assert (len(rescored), sum(rescored)) == (69, 4)


@pytest.mark.parametrize(
    ("file", "passed", "scored", "warnings"),
    [
        ("locomo_results.json", 1410, 1540, ["1 row has the judgment ERROR", "156 rows came from another"]),
        ("longmemeval_gpt5.json", 455, 500, ["500 of 500 ids appear twice"]),
    ],
)
def test_a_published_file_keeps_its_verdicts_and_is_warned_of(memsweep, file, passed, scored, warnings):
    name = f"import-{secrets.token_hex(4)}"
    said = memsweep("import", shared(f"published/{file}"), "--name", name).err
    assert all(warning in said for warning in warnings)
    report = memsweep.report(name)
    assert (report["passed"], report["scored"], report["planned"]) == (passed, scored, scored)


def study(memsweep, folder, slices):
    """Two tables from each category's (pairs, gains, regressions), as the names of their sweeps."""
    base, candidate = [], []
    for category, (pairs, gains, regressions) in slices.items():
        same = [(n % 2 == 0,) * 2 for n in range(pairs - gains - regressions)]
        for n, (before, after) in enumerate([(False, True)] * gains + [(True, False)] * regressions + same):
            base.append(f"{category}-{n},{category},{before}\n")
            candidate.append({"id": f"{category}-{n}", "category": category, "passed": after})
    (folder / "base.csv").write_text("id,category,passed\n" + "".join(base))
    (folder / "candidate.jsonl").write_text("\n".join(map(json.dumps, candidate)))
    return [imported(memsweep, folder / file)["sweep"] for file in ("base.csv", "candidate.jsonl")]


def test_forty_questions_a_category_resolve_nothing_even_at_twenty_points(memsweep, tmp_path):
    moves = [(11, 5), (7, 4), (9, 7), (6, 6), (2, 2), (3, 4), (5, 8), (4, 8), (0, 5), (4, 12)]
    sides = study(memsweep, tmp_path, {f"c{n}": (40, *each) for n, each in enumerate(moves)})
    found = memsweep("compare", *sides, "--json").json
    assert (found["delta"], found["p_mcnemar"]) == approx((-0.025, 0.395), abs=5e-4)
    assert [each["verdict"] for each in (found, *found["categories"].values())] == ["unresolved"] * 11
    worst = found["categories"]["c9"]
    assert (worst["delta"], worst["p_mcnemar"]) == approx((-0.2, 0.077), abs=5e-4)


def test_a_gain_in_one_slice_does_not_pass_the_improve_rule(memsweep, tmp_path):
    slices = {"a": (180, 41, 17), "b": (240, 18, 26), "c": (580, 12, 8)}
    base, candidate = study(memsweep, tmp_path, slices)
    found = memsweep("compare", base, candidate, "--json").json
    assert (found["pairs"], found["delta"], found["verdict"]) == (1000, approx(0.02), "unresolved")
    assert [found["categories"][name]["verdict"] for name in slices] == ["better", "unresolved", "unresolved"]
    gate = memsweep("gate", candidate, "--against", base, "--rule", "improve", "--json", code=1).json
    (failed,) = [check for check in gate["checks"] if check["result"] != "pass"]
    assert failed["name"] == "regressions" and "5.1%" in failed["detail"]


@pytest.fixture(scope="module")
def run(_servers_with_a_worker):
    """A real run with extracted facts, in which one answer and one verdict failed."""
    memsweep, refused = _servers_with_a_worker, {}

    def script(call):
        if call.role != "extractor" and refused.setdefault(call.role, call.digest) == call.digest:
            return error(400, "This request is too long.", code="context_length_exceeded")
        return None

    with Provider() as provider:
        provider.script = script
        file = memsweep.sweep(
            benchmark={"name": "sample", "conversations": "0-1"},
            arms={"hybrid": {"strategy": "hybrid", "top_k": 10, "context_tokens": 200}},
            **roles(provider),
        )
        memsweep.run(file, code=1)
    stages = {row["error"].partition(":")[0] for row in lines(memsweep, file.stem) if row["error"]}
    assert stages == {"answer", "judge"}
    return file.stem


def test_a_bundle_moves_a_run_whole_to_another_database(memsweep, run, tmp_path):
    memsweep.sql("CREATE DATABASE elsewhere")
    url = make_url(memsweep.database_url).set(database="elsewhere").render_as_string(hide_password=False)
    there = {"MEMSWEEP_DATABASE_URL": url}
    first, second = tmp_path / "first.gz", tmp_path / "second.gz"
    memsweep("export", run, "--format", "bundle", "-o", first)
    memsweep("report", run, code=2, **there)
    memsweep("import", first, **there)

    rows = lines(memsweep, run)
    traced = next(row["question_id"] for row in rows if row["recall"] and not row["error"])
    shown = [("show", run, row["question_id"], "--json") for row in rows if row["error"]]
    for command in (
        ("export", run, "--measurements"),
        ("report", run, "--json"),
        ("show", run, traced, "--json"),
        *shown,
    ):
        assert memsweep(*command, **there).out == memsweep(*command).out
    (moved,) = memsweep("show", run, traced, "--json", **there).json["runs"]
    assert moved["prompt"] and any(hit["evidence"] and hit["text"] for hit in moved["memories"])
    memsweep("export", run, "--format", "bundle", "-o", second, **there)
    assert json.loads(gzip.decompress(second.read_bytes())) == json.loads(gzip.decompress(first.read_bytes()))
    assert "exists" in memsweep("import", first, code=2, **there).err


@pytest.mark.parametrize("format", ["mem0", "parquet", "jsonl", "csv"])
def test_an_export_comes_back_with_its_answers_scores_and_failures(memsweep, run, tmp_path, format):
    file = tmp_path / "exported"
    memsweep("export", run, "--format", format, "--measurements", "-o", file)
    copy = imported(memsweep, file)["sweep"]
    columns = ["question_id", "conversation", "category", "question", "answer", "score", "passed", "error"]
    columns += ["retrieval_latency_ms"] + ["answer_cost_usd"] * (format != "mem0")
    before, after = (lines(memsweep, name, "--measurements") for name in (run, copy))
    assert only(after, *columns) == only(before, *columns)
    if format != "csv":
        assert [row["verdicts"] for row in after if not row["error"]] == [
            row["verdicts"] for row in before if not row["error"]
        ]
    if format == "mem0":  # It names the judge's model, but neither its endpoint nor its prompt.
        assert "judges differ in base_url, prompt" in memsweep("compare", run, copy, code=2).err
    found = memsweep("compare", run, copy, "--json", *["--force"] * (format == "mem0")).json
    assert (found["gains"], found["regressions"]) == (0, 0)
    assert found["pairs"] == sum(not row["error"] for row in before)


def test_the_sql_view_agrees_with_the_export(memsweep, run, tmp_path):
    file = tmp_path / "tasks.csv"
    file.write_text("id,passed,cost,latency,error\na,yes,0.5,2,\nb,,,,timed out\n")
    for name in (run, imported(memsweep, file)["sweep"]):
        with psycopg.connect(memsweep.database_url, row_factory=dict_row) as db:
            viewed = db.execute("SELECT * FROM question_results WHERE sweep = %s", [name]).fetchall()
        exported = {row["question_id"]: row for row in lines(memsweep, name, "--measurements")}
        assert sorted(row["question_id"] for row in viewed) == sorted(exported)
        columns = viewed[0].keys() - {
            "sweep",
            "arm",
            "tier",
            "repeat",
            "run",
            "labels",
            "date",
            "revision",
            "version",
        }
        for row in viewed:
            assert only([row], *columns)[0] == approx(only([exported[row["question_id"]]], *columns)[0])


def test_the_database_command_prints_an_address_that_connects(memsweep):
    with psycopg.connect(memsweep("database").out.strip()) as db:
        assert db.execute("SELECT to_regclass('question_results')").fetchone() != (None,)


def mem0_file(*results):
    return json.dumps(
        {"evaluations": [{"question_id": "a", "cutoff_results": {"top_5": r}} for r in results]}
    )


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "the file is empty"),
        ("task,result\na,1\n", "starts with 'task,result', and no line names the columns `id`"),
        ("id,passed\na,true\na,false\n", "line 3: the id 'a' is also on line 2"),
        ("id,score\na,1\nb,0\nAverage,0.5\n", "line 4: 'Average' looks like a total"),
        ('# Monday\n{"id": "a", "passed": true}', "JSON with other text above it"),
        ("id,passed,answer_input_tokens\na,1,1e30\n", "line 2: it counts over two billion"),
        ('{"id": "a", "score": 1, "verdicts": [{"item": "x", "score": 7}]}', "a score from 0 to 1"),
        ("id,passed\na,maybe\n", "line 2: passed is 'maybe'"),
        ("id,score\na,85\n", "line 2: score is '85'"),
        ('id,passed,cost\na,1,"1,250"\n', "could be 1.250 or 1250"),
        ("id,passed,group\na,1,g\nb,0,\n", "line 3: it has no group"),
        ('{"id": "a", "passed": true}\n{"id": "b", "pas', "line 2: not JSON"),
        ('{"evaluations": [{"question_id"', "cut off"),
        (mem0_file({"judgment": "MAYBE"}), "evaluations.0.cutoff_results.top_5.judgment"),
        (mem0_file({"score": 1}, {"score": 0}), "appears twice, with different results"),
        ('{"format": "memsweep-bundle", "version": 99}', "Upgrade memsweep"),
        ('{"format": "memsweep-bundle", "version": 1}', "the bundle is damaged"),
        (gzip.compress(b"id,passed\na,1\n", mtime=0)[:-9], "cut off or damaged"),
        (b"PAR1 and no more", "not Parquet"),
        (b"PK\x03\x04", "the zip is cut off or damaged"),
    ],
    ids=lambda value: "file" if len(value) > 40 or isinstance(value, bytes) else None,
)
def test_a_bad_file_is_refused_with_the_place_and_nothing_is_stored(memsweep, tmp_path, content, cause):
    file = tmp_path / "refused"
    file.write_bytes(content if isinstance(content, bytes) else content.encode())
    said = memsweep("import", file, code=2).err
    assert str(file) in said and cause in said
    assert memsweep.sql("SELECT 1 FROM sweeps WHERE name = 'refused'") == []


def test_a_file_whose_second_run_cannot_be_stored_leaves_none(memsweep, tmp_path):
    judged = {"cutoff_results": {"top_5": {"score": 1}}}
    rows = [{"question_id": key, "chat_size": tier} | judged for key, tier in (("a", "S"), ("b" * 401, "M"))]
    (file := tmp_path / "half.json").write_text(json.dumps({"evaluations": rows}))
    assert "is over 400 characters" in memsweep("import", file, code=2).err
    assert memsweep.sql("SELECT 1 FROM sweeps WHERE name = 'half'") == []


def test_an_import_never_joins_a_sweep_that_was_run_here(memsweep, run, tmp_path):
    (file := tmp_path / "tasks.csv").write_text("id,passed\na,1\n")
    assert "was not imported" in memsweep("import", file, "--name", run, code=2).err
