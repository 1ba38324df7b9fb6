"""Against a real AutoMem server with Qdrant and an embedder, at AUTOMEM_URL. It keeps traces of the data."""

import os
from functools import partial

import pytest

from models.store.content.scopes import fresh_name
from tests.peers.backends import MAY, beam_on_two_workers, drive, frozen, said

URL = os.environ.get("AUTOMEM_URL")
pytestmark = pytest.mark.skipif(
    not URL, reason="needs a real AutoMem server with no token, named by AUTOMEM_URL"
)
ARM = {"backend": "automem", "url": URL}


def in_a_scope(steps):
    """Runs `steps(backend, scope)`, and empties the scope. Returns its result and the backend."""

    async def run(automem):
        scope = fresh_name()
        try:
            return await steps(automem, scope), automem
        finally:
            await automem.delete_scope(scope)
            assert not (await automem.listing(scope)).memories

    return drive(frozen(**ARM), run)


def test_a_healthy_server_lists_past_a_page_gives_its_most_results_and_gets_no_warning():
    facts = [f"Plot {number} grows tomatoes." for number in range(210)]

    async def steps(automem, scope):
        written = await automem.add(scope, said(automem, 0, "", "facts", facts=facts))
        await automem.settle(scope)
        return written, await automem.listing(scope), await automem.search(scope, "What grows?", 400)

    (written, listing, hits), automem = in_a_scope(steps)

    assert listing.complete and set(listing.memories) == set(written)
    assert len(hits) == automem.traits.max_top_k
    assert not automem.warnings and not automem.notes


def test_its_own_settings_take_effect_and_a_limit_that_it_cuts_is_warned_of():
    facts = [f"Plot {number} grows tomatoes." for number in range(200)]

    async def steps(automem, scope):
        def configured(**options):
            return type(automem)(frozen(**ARM, options=options), automem.services)

        async def search(top_k, **options):
            async with (backend := configured(**options)).searchable(scope):
                hits = await backend.search(scope, "What grows?", top_k)
            return hits, backend.warnings

        written = await configured(type="Habit").add(scope, said(automem, 0, "", "facts", facts=facts[1:]))
        await automem.add(scope, said(automem, 1, "", "facts", time=MAY.replace(year=2024), facts=facts[:1]))
        await automem.settle(scope)

        (plain,), warnings = await search(1)
        assert not warnings
        (habit,), _ = await search(1, recall={"context_types": ["Habit"]})
        assert habit.score > plain.score
        (recent, *_), _ = await search(100, recall={"recency_bias": "on"})
        assert recent.memory.chunk == 1 and recent.score > plain.score
        far = next(each for each in written if each.id != plain.memory.id)
        link = {"memory1_id": plain.memory.id, "memory2_id": far.id, "type": "RELATES_TO"}
        await automem._rest.request("POST", "/associate", json=link)
        expanded, warnings = await search(1, recall={"expand_relations": True})
        assert {hit.memory.id for hit in expanded} == {plain.memory.id, far.id} and not warnings
        hits, (warning,) = await search(200, recall_max_limit=200)
        assert f"as few as {len(hits)} results" in warning
        fitting, warnings = await search(200, recall_max_limit=len(hits))
        assert len(fitting) == len(hits) and not warnings

    in_a_scope(steps)


def test_characters_that_its_graph_store_refuses_fail_no_write():
    async def steps(automem, scope):
        await automem.add(scope, said(automem, 0, "A \0 and a \ud83d.", "raw"))
        return await automem.search(scope, "A \0?", 1)

    ((hit,), _) = in_a_scope(steps)

    assert hit.memory.text == "user: A \ufffd and a \ufffd."


def test_searching_before_the_enrichment_is_done_is_warned_of():
    async def steps(automem, scope):
        await automem.add(scope, said(automem, 0, "", "facts", facts=[f"Fact {n}." for n in range(300)]))
        hasty = type(automem)(frozen(**ARM, options={"settle_seconds": 0}), automem.services)
        await hasty.settle(scope)
        await automem.settle(scope)
        return hasty.warnings

    warnings, patient = in_a_scope(steps)

    assert any("not finished enriching" in each for each in warnings) and not patient.warnings


def test_the_number_of_a_chunk_does_not_change_its_score():
    async def steps(chunk, automem, scope):
        await automem.add(scope, said(automem, chunk, "The room is cheap.", "raw"))
        await automem.settle(scope)
        return (await automem.search(scope, "Which room costs 250?", 1))[0].score

    named, other = (in_a_scope(partial(steps, chunk))[0] for chunk in (250, 251))

    assert named == pytest.approx(other)


def test_beam_is_answered_with_no_warning_and_clean_up_names_what_stays(alone, provider):
    beam_on_two_workers(alone, provider, {"automem": ARM})

    ((sweep,),) = alone.sql("SELECT name FROM sweeps")
    assert alone("report", sweep, "--json").json["validity"] == []
    assert "Pattern nodes" in alone("cleanup", sweep).out
