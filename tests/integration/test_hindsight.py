"""The Hindsight backend, on replies that were recorded from the real server."""

import json

import pytest

from tests.fakes.recording import Replay
from tests.peers import hindsight_story
from tests.peers.backends import drive, frozen
from worker.faults import Failure


def recorded():
    return [json.loads(line) for line in hindsight_story.EXCHANGES.read_text().splitlines()]


def test_it_asks_what_the_real_server_was_asked_and_reads_its_replies():
    with Replay(recorded()) as server:
        drive(frozen(backend="hindsight", url=server.url), hindsight_story.tell)

    assert server.left == []


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"failed_operations": 1}, "in the background failed"),
        ({"failed_consolidation": 1}, "in the background failed"),
        ({"pending_operations": 1}, "settle_minutes"),
        ({"pending_operations": None}, "not one of Hindsight's"),
    ],
)
def test_a_bank_whose_background_work_is_not_done_is_not_opened_to_answers(change, words):
    stats = next(each for each in recorded() if "/story/stats" in each["request"][1])

    with Replay([stats | {"reply": stats["reply"] | change}]) as server:
        settings = frozen(backend="hindsight", url=server.url, options={"settle_minutes": 1e-9})
        with pytest.raises(Failure, match=words):
            drive(settings, lambda hindsight: hindsight.settle("story"))
