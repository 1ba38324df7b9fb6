"""A persona's sessions and questions. Of a session, only its date, speakers and messages are ingested."""

from collections.abc import Iterator, Sequence
from datetime import date, datetime, time
from pathlib import Path
from typing import Literal, TypeVar

from pydantic import BaseModel, Field, JsonValue

from models.benchmark import Conversation, Message, Question
from models.errors import BadInput
from models.sweep_file import BenchmarkSection
from orchestrator.benchmarks.memora.source import folder_of
from orchestrator.files import json_records
from orchestrator.files.validation import reading, validated
from worker.scoring.checks import Check

CATEGORIES = ("remembering", "reasoning", "recommending")
_ROLES = {"user_agent": "user", "user": "user", "ai_agent": "assistant"}
M = TypeVar("M", bound=BaseModel)


class _Turn(BaseModel):
    speaker: Literal["user_agent", "user", "ai_agent"]
    message: str
    share_memory: bool = False  # It marks evidence.


class _Session(BaseModel):
    session_id: int
    date: date
    conversation: list[_Turn]


class _Check(BaseModel):
    evaluation_question: str
    expected_answer: Literal["yes", "no"]
    evaluation_type: Literal["memory_presence", "forgetting_absence"]


class _Evaluation(BaseModel):
    evaluation_questions: list[_Check] = Field(min_length=1)


class _Question(BaseModel):
    question_id: str
    question: str
    question_date: date
    memory_evidence: JsonValue = None
    evaluation: _Evaluation


class _Questions(BaseModel):
    questions: dict[str, list[_Question]]


class Memora:
    def __init__(self, section: BenchmarkSection, tier: str) -> None:
        self._folder, self._tier = folder_of(section.path, tier), tier
        self.conversations = sorted(each.parent.name for each in self._folder.glob("*/conversations"))
        if not self.conversations:
            raise BadInput(f"{self._folder} has no persona's folder, with conversations/ in it.")

    def read(self, keys: Sequence[str]) -> Iterator[Conversation]:
        return (self._persona(key) for key in keys)

    def _persona(self, key: str) -> Conversation:
        sessions = [
            _read(_Session, file) for file in (self._folder / key / "conversations").glob("session_*.json")
        ]
        messages, evidence = list[Message](), {}
        for number, session in enumerate(sorted(sessions, key=lambda each: each.session_id)):
            places = list(enumerate(session.conversation, len(messages)))
            evidence[session.session_id] = tuple(at for at, turn in places if turn.share_memory) or tuple(
                dict(places)
            )
            day, id = datetime.combine(session.date, time()), session.session_id
            messages += [
                Message(at, f"{id}:{at - places[0][0] + 1}", number, _ROLES[turn.speaker], turn.message, day)
                for at, turn in places
            ]
        if not messages:
            raise BadInput(f"{self._folder / key / 'conversations'} has no session.")
        asked = _read(_Questions, self._folder / key / f"evaluation_questions_{key}.json").questions
        questions = [
            _question(key, category, each, evidence) for category, of_it in asked.items() for each in of_it
        ]
        if len({each.key for each in questions}) < len(questions):
            raise BadInput(f"{self._folder / key}: two questions have one question_id.")
        return Conversation(self._tier, key, tuple(messages), tuple(questions))


def _read(kind: type[M], path: Path) -> M:
    with reading(path):
        return validated(kind, next((record for _, record in json_records.stream(path)), None))


def _question(
    persona: str, category: str, asked: _Question, evidence: dict[int, tuple[int, ...]]
) -> Question:
    checks = (
        Check(each.evaluation_type.partition("_")[2], each.expected_answer, each.evaluation_question)
        for each in asked.evaluation.evaluation_questions
    )
    pieces = tuple(filter(None, map(evidence.get, sorted(set(_sessions_in(asked.memory_evidence))))))
    key, day = f"{persona}_{asked.question_id}", datetime.combine(asked.question_date, time())
    return Question(key, asked.question, category, tuple(map(str, checks)), evidence=pieces, asked_at=day)


def _sessions_in(value: JsonValue) -> Iterator[int]:
    if isinstance(value, dict) and isinstance(id := value.get("session_id"), int):
        yield id
    for inner in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from _sessions_in(inner)
