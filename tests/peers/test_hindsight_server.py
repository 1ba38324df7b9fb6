"""Against the real Hindsight server, with a fake model behind it. `make hindsight` runs these."""

import json
import os

import pytest

from tests.fakes.inner_models import InnerModels
from tests.fakes.recording import Recorder
from tests.peers import hindsight_story, servers
from tests.peers.backends import beam_on_two_workers, drive, frozen, said
from worker.faults import Blocked

PROGRAM = os.environ.get("HINDSIGHT_PROGRAM")
pytestmark = pytest.mark.skipif(not PROGRAM, reason="needs the server that `make hindsight` installs")


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """Its address, and its database's."""
    folder = tmp_path_factory.mktemp("hindsight")
    with (
        InnerModels(dimensions=1536) as models,
        servers.pgvector(folder / "postgres") as database,
        servers.hindsight(PROGRAM, folder, database, models.url) as url,
    ):
        yield url, database


def test_the_story_that_the_quick_test_replays_holds_on_the_real_server(server):
    with Recorder(server[0]) as recorder:
        drive(frozen(backend="hindsight", url=recorder.url), hindsight_story.tell)

    if os.environ.get("RECORD"):
        lines = (json.dumps(exchange) + "\n" for exchange in recorder.exchanges)
        hindsight_story.EXCHANGES.write_text("".join(lines))


def test_lists_past_a_page_and_finds_past_the_default_token_budget(server):
    facts = [f"Fact {number} concerns gardens. " + f"Tomato{number} grows. " * 40 for number in range(120)]

    async def steps(hindsight):
        await hindsight.add("many", said(hindsight, 0, "", "facts", facts=facts))
        await hindsight.settle("many")
        return await hindsight.listing("many"), await hindsight.search("many", "What concerns gardens?", 100)

    listing, hits = drive(frozen(backend="hindsight", url=server[0]), steps)

    assert listing.complete
    assert {memory.text.strip() for memory in listing.memories} == {fact.strip() for fact in facts}
    assert len(hits) == 100


def test_a_lost_bank_is_a_warning_and_a_text_without_facts_is_none(server):
    async def steps(hindsight):
        for position, text in enumerate(["ok", "My cat is called Tofu.", "My cat is called Tofu."]):
            await hindsight.add("lossy", said(hindsight, position, text))
        await hindsight.settle("lossy")
        assert hindsight.warnings == set()
        await type(hindsight)(hindsight.settings, hindsight.services).delete_scope("lossy")
        await hindsight.add("lossy", said(hindsight, 3, "Lisbon is where I live now."))
        await hindsight.settle("lossy")
        return hindsight.warnings

    (warning,) = drive(frozen(backend="hindsight", url=server[0]), steps)
    assert "lost writes" in warning


def test_a_wrong_address_does_not_pass_for_an_empty_bank(server):
    with pytest.raises(Blocked, match="check url"):
        drive(frozen(backend="hindsight", url=f"{server[0]}/wrong"), lambda backend: backend.listing("any"))


def test_beam_is_ingested_on_one_worker_and_answered_on_another_and_nothing_is_left(server, alone, provider):
    url, database = server

    beam_on_two_workers(
        alone, provider, {"native": {"backend": "hindsight", "url": url, "strategy": "native"}}
    )

    ((bank, listed),) = alone.sql("SELECT name, listed FROM scopes")
    print(f"{listed} memories")
    assert listed > 100
    assert alone.sql("SELECT DISTINCT coalesce(warnings::text, '[]') FROM scopes") == [("[]",)]
    assert servers.rows_of(database, [bank]) == {}
