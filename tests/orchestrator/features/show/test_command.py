import json

from tests.harness import role


def test_show_follows_a_question_to_the_very_prompt_that_was_sent(memsweep, provider, tmp_path):
    file = memsweep.sweep(
        repeats=2,
        benchmark={"name": "sample", "conversations": "0"},
        answerer=role(provider, "answerer"),
        arms={"wide": {"top_k": 20}, "capped": {"top_k": 5, "context_tokens": 50}},
    )
    memsweep.run(file)
    wide, capped = (run["run"] for run in memsweep.report(file.stem)["runs"] if run["repeat"] == 1)
    lines = [json.loads(line) for line in memsweep.export(wide).splitlines()]
    line = next(line for line in lines if line["recall"] and "multi_session" in line["category"])
    key = line["question_id"]

    first, second = memsweep("show", wide, capped, key, "--json").json["runs"]
    sent = [call.body["messages"] for call in provider.calls]
    assert first["prompt"] in sent and second["prompt"] in sent and first["prompt"] != second["prompt"]
    assert (first["answer"], first["score"]) == (line["answer"], line["score"])
    assert [verdict["item"] for verdict in first["verdicts"]] == [v["item"] for v in line["verdicts"]]
    assert {hit["cut"] for hit in second["memories"]} == {None, "context_tokens"}
    for hit in second["memories"]:
        assert (hit["text"] in second["prompt"][-1]["content"]) == (hit["cut"] is None)
    marked = {hit["rank"]: hit["text"] for hit in first["memories"] if hit["evidence"]}
    assert set(marked) == {piece["rank"] for piece in first["evidence"]}
    assert all(piece["text"] in marked[piece["rank"]] for piece in first["evidence"])

    printed = memsweep("show", wide, capped, key).out
    assert "EVIDENCE" in printed and "context_tokens" in printed
    assert key in memsweep("show", wide, key[:-1] + "!", code=2).err
    assert "RUN [RUN] QUESTION" in memsweep("show", wide, code=2).err

    page = tmp_path / "report.html"
    assert "Noise" in memsweep("report", file.stem, "--full", "--html", page).out
    assert [(each["repeats"], each["flips"]) for each in memsweep.report(file.stem)["noise"].values()] == [
        (2, 0),
        (2, 0),
    ]
    for expected in ("questions flip", "EVIDENCE<", "cut by context_tokens", "cost of ingest and answers"):
        assert expected in page.read_text()
    assert "Cannot write" in memsweep("report", wide, "--html", tmp_path / "no" / "such", code=2).err
