"""AutoMem's own settings: recall parameters, a memory's type, its limit, and settle_seconds."""

import json

import pytest

from models.errors import BadInput
from tests.fakes.automem import AutoMemServer
from tests.peers.backends import drive, frozen, said
from worker.memory.backends.automem.backend import AutoMem

SCOPE = "scope-1"


@pytest.fixture
def server():
    with AutoMemServer() as server:
        yield server


def arm(server, **options):
    return {"backend": "automem", "url": server.url, "options": options}


def searched(server, facts, query, top_k, **options):
    """The texts that a search of a new scope finds, and the backend."""

    async def steps(automem):
        await automem.add(SCOPE, said(automem, 0, "", "facts", facts=facts))
        await automem.settle(SCOPE)
        async with automem.searchable(SCOPE):
            hits = await automem.search(SCOPE, query, top_k)
        await automem.delete_scope(SCOPE)
        return [hit.memory.text for hit in hits], automem

    return drive(frozen(**arm(server, **options)), steps)


def test_recall_parameters_go_with_the_questions_alone_and_an_unknown_one_is_noted(server):
    recall = {"recency_bias": "auto", "current_only": True, "context_types": ["Habit"], "rerank_depth": 3}

    _, automem = searched(server, ["Tofu is a cat."], "Tofu", 5, recall=recall)

    probe, question, after_delete = (each.body for each in server.requests if each.path == "/recall")
    assert [question[name] for name in recall] == ["auto", "true", "Habit", "3"]
    assert "recency_bias" not in probe | after_delete
    assert ["rerank_depth" in note for note in automem.notes] == [True]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"recall": {"scope_fallback": True}}, "scope_fallback cannot be set"),
        ({"recall": {"expand_respect_tags": False}}, "expand_respect_tags cannot be set"),
        ({"recall": {"limit": 500}}, "limit cannot be set; use the arm's top_k"),
        ({"recall": {"expand_relation": True}}, "write expand_relations"),
        ({"recall": {"recency_bias": True}}, "options.recall.recency_bias"),
        ({"recall": {"other": {"a": 1}}}, "options.recall.other"),
        ({"type": "Fact"}, "options.type"),
    ],
)
def test_what_would_break_a_search_or_be_ignored_is_refused_by_name(options, words):
    with pytest.raises(BadInput, match=words):
        frozen(backend="automem", url="http://127.0.0.1:9", options=options)


def test_an_expansion_stays_in_the_scope_and_competes_for_the_places(server):
    facts, recall = ["Rachel is a nurse.", "Ana has a sister.", "Ana is tall."], {"expand_relations": True}
    stranger = server.plant("A stranger's secret.", "theirs")["content"]
    server.associations = [(facts[1], facts[0]), (facts[1], stranger)]

    texts, automem = searched(server, facts, "Ana sister", 2, recall=recall)
    assert texts == ["Ana has a sister.", "Rachel is a nurse.", "Ana is tall."]
    assert ["beyond top_k" in note for note in automem.notes] == [True]

    server.associations = []
    _, automem = searched(server, facts, "Ana sister", 2, recall=recall)
    assert ["added nothing" in note for note in automem.notes] == [True]


@pytest.mark.parametrize(("type", "sent"), [("Insight", "Insight"), ("auto", None)])
def test_a_memory_has_the_arms_type_or_the_server_chooses(server, type, sent):
    searched(server, ["Tofu is a cat."], "Tofu", 5, type=type)
    assert server.requests[0].body["memories"][0].get("type") == sent


@pytest.mark.parametrize(
    ("stored", "servers_limit", "arms_limit", "found", "warned"),
    [
        (160, 500, 500, 150, False),
        (120, 500, 500, 120, False),
        (100, 100, 500, 100, False),
        (160, 500, 100, 100, False),
        (101, 100, 500, 100, True),
        (160, 20, 100, 20, True),
    ],
)
def test_a_server_that_cuts_the_limit_is_warned_of(server, stored, servers_limit, arms_limit, found, warned):
    server.recall_max_limit = servers_limit
    facts = [f"Plot {number} grows tomatoes." for number in range(stored)]

    texts, automem = searched(server, facts, "tomatoes", 150, recall_max_limit=arms_limit)

    assert len(texts) == found
    assert ["RECALL_MAX_LIMIT" in warning for warning in automem.warnings] == [True] * warned


def test_results_that_were_merged_or_fell_under_the_floor_are_no_sign_of_a_cut_limit(server):
    merged, automem = searched(server, ["A cat.", "A cat!", "A dog."], "cat", 5)
    assert (len(merged), automem.warnings) == (2, set())

    facts = ["red cat 1", "red cat 2", "red dog", "blue dog"]
    floored, automem = searched(server, facts, "red cat", 5, adaptive_floor=True)
    assert (len(floored), automem.warnings) == (3, set())


@pytest.mark.slow
@pytest.mark.parametrize("released", [False, True])
def test_settle_seconds_may_change_under_a_sweep_and_arms_that_differ_in_recall_share_an_ingest(
    memsweep, server, tmp_path, monkeypatch, released
):
    log = {"messages": [{"role": "user", "content": "I live in Lisbon."}]}
    log["questions"] = [{"question": "Where do I live?", "answer": "Lisbon"}]
    (path := tmp_path / "log.json").write_text(json.dumps(log))

    def sweep(seconds, **more):
        plain, biased = (
            arm(server, settle_seconds=seconds, **each) for each in ({}, {"recall": {"recency_bias": "on"}})
        )
        benchmark = {"name": "custom", "path": path}
        return memsweep.sweep(benchmark=benchmark, arms={"plain": plain, "biased": biased}, **more)

    server.defers_vectors, server.lag = True, 4
    with monkeypatch.context() as patch:
        if released:  # Version 0.1.0 left the option where the file has it.
            patch.setattr(AutoMem, "freeze", lambda settings: settings)
        memsweep.run(file := sweep(0), code=1)
    outputs = memsweep.sql("SELECT count(*) FROM outputs")

    memsweep.run(sweep(60, name=file.stem), code=None)
    memsweep("rerun", file.stem)
    reports = memsweep.run(file, "--json").json["runs"]

    assert [report["scored"] for report in reports] == [1, 1]
    assert memsweep.sql("SELECT count(*) FROM outputs") == outputs
    assert sum(each.path == "/memory/batch" for each in server.requests) == 1
