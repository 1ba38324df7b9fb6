import io
import json
import tarfile

import pytest
from aiohttp import web

from models.benchmark import Question
from models.errors import BadInput
from models.results import Verdict
from models.sweep_file import BenchmarkSection
from orchestrator.benchmarks import catalog
from orchestrator.benchmarks.memora import source
from tests.fakes.memory_server import MemoryServer
from tests.fakes.provider import content
from tests.fakes.server import Server
from tests.harness import role
from tests.shared_data import shared
from worker.scoring.catalog import PROTOCOLS
from worker.scoring.checks import Check


@pytest.fixture
def small(tmp_path):
    """One persona. Every field that gives an answer away says GIVEAWAY."""
    folder = tmp_path / "data/weekly/gardener"
    (folder / "conversations").mkdir(parents=True)
    for id, said in ((2, "Add weeding to my list."), (10, "Weeding is done. Add pruning to my list.")):
        turns = [
            {"speaker": "user_agent", "message": said, "share_memory": True},
            {"speaker": "ai_agent", "message": "Yes."},
        ]
        session = {"session_id": id, "date": "2025-06-01", "conversation": turns}
        session |= {
            "session_type": "GIVEAWAY",
            "operation": "GIVEAWAY",
            "operation_details": {"x": "GIVEAWAY"},
        }
        (folder / f"conversations/session_{id}.json").write_text(json.dumps(session))
    checks = [
        {
            "evaluation_question": f"GIVEAWAY: is {what} there?",
            "expected_answer": expected,
            "evaluation_type": kind,
        }
        for what, expected, kind in (
            ("pruning", "yes", "memory_presence"),
            ("weeding", "no", "forgetting_absence"),
        )
    ]
    asked = {"question_id": "list", "question": "What is on my list?", "question_date": "2025-06-07"}
    asked |= {"memory_evidence": {"left": [{"value": "GIVEAWAY", "session_id": 10}]}}
    asked |= {"evaluation": {"evaluation_questions": checks}}
    (folder / "evaluation_questions_gardener.json").write_text(
        json.dumps({"questions": {"remembering": [asked]}})
    )
    return tmp_path


def test_the_weekly_tier_has_the_published_counts(caplog):
    chosen = list(catalog.load(BenchmarkSection(name="memora", path=shared("memora"))))

    questions = {each.key: each for one in chosen for each in one.questions}
    kinds = [Check.of(item).kind for each in questions.values() for item in each.rubric]
    assert (len(questions), kinds.count("presence"), kinds.count("absence")) == (150, 479, 256)
    assert sum(len(each.conversation.messages) for each in chosen) == 24_451
    assert sum(not each.evidence for each in questions.values()) == 38
    assert "differs" not in caplog.text


@pytest.mark.parametrize(
    ("presence", "absence", "expected"),
    [
        ([1, 1, 0, 1], [], 0.75),
        ([1], [1, 0, 0], 0.5),
        ([1, 0], [1, 0], 0.25),
        ([0, 1], [0] * 6, 0),
        ([], [1], 0),
    ],
)
def test_the_score_is_the_authors_formula(presence, absence, expected):
    rubric = [
        str(Check(kind, "yes", "?")) for kind in ["presence"] * len(presence) + ["absence"] * len(absence)
    ]
    verdicts = [Verdict(item, grade) for item, grade in enumerate(presence + absence)]

    assert PROTOCOLS["memora"].score(verdicts, Question("q", "?", "", tuple(rubric))).value == expected


def test_a_sweep_tells_remembering_from_forgetting_and_gives_nothing_away(memsweep, provider, small, caplog):
    provider.script = lambda call: (
        content('{"reason": "It is.", "score": 1}') if call.model == "fake-judge" else None
    )
    with MemoryServer() as server:
        arms = {"mine": {"backend": "http", "url": server.url, "strategy": "native", "top_k": 2}}
        file = memsweep.sweep(
            benchmark={"name": "memora", "path": small}, arms=arms, judge=role(provider, "judge")
        )
        memsweep.run(file)

    assert "differs from the published" in caplog.text
    report = memsweep.report(f"{file.stem}/mine")
    assert {name: each["pass_rate"] for name, each in report["official"].items()} == {
        "fama": 0.5,
        "presence": 1,
        "absence": 0,
    }
    sent = json.dumps([each.body for each in server.requests])
    assert sent.index("Add weeding") < sent.index("Add pruning")
    assert not any(text in sent for text in ("GIVEAWAY", "share_memory"))
    assert not any("expecting" in json.dumps(call.body) for call in provider.calls)


def test_a_download_is_kept_only_if_it_is_the_pinned_data(small, monkeypatch, tmp_path_factory):
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w:gz") as archive:
        archive.add(small, "Memora-commit")

    class GitHub(Server):
        async def handle(self, request):
            return web.Response(body=packed.getvalue())

    monkeypatch.setenv("MEMSWEEP_CACHE", str(tmp_path_factory.mktemp("cache")))
    with GitHub() as server:
        monkeypatch.setattr(source, "ARCHIVE", server.url)
        with pytest.raises(BadInput, match="not the pinned data"):
            source.folder_of(None, "weekly")
        monkeypatch.setitem(source.DIGESTS, "weekly", source._digest(small))
        source.folder_of(None, "weekly")

    assert [each.conversation.key for each in catalog.load(BenchmarkSection(name="memora"))] == ["gardener"]
