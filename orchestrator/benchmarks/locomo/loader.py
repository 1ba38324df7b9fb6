"""LoCoMo (Maharana et al., "Evaluating Very Long-Term Conversational Memory of LLM Agents")."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

from models.benchmark import Conversation, Message, Question
from models.errors import BadInput
from models.sweep_file import BenchmarkSection
from orchestrator.benchmarks import local_copy
from orchestrator.benchmarks.download import WebPin, fetch_web
from orchestrator.benchmarks.locomo import errata
from orchestrator.benchmarks.notices import Layout, unknown_keys, warn_of_unread, warn_unless_pinned
from orchestrator.files import json_records
from orchestrator.files.validation import Malformed, TextOrNumber, reading, validated
from worker.scoring.yes_no import ADVERSARIAL

TIER = "all"
LOCOMO_CATEGORIES = ("multi-hop", "temporal", "open-domain", "single-hop", ADVERSARIAL)  # 1 to 5.
# The dataset's own names for its conversations, in order. Other harnesses use them.
SAMPLE_IDS = tuple(f"conv-{number}" for number in (26, 30, 41, 42, 43, 44, 47, 48, 49, 50))
FILE = "locomo10.json"
PIN = WebPin(
    "https://raw.githubusercontent.com/snap-research/locomo/"
    f"3eb6f2c585f5e1699204e3c3bdf7adc5c28cb376/data/{FILE}",
    2_805_274,
    "79fa87e90f04081343b8c8debecb80a9a6842b76a7aa537dc9fdf651ea698ff4",
)
_SESSION = re.compile(r"session_([0-9]{1,9})")
_TURN = re.compile(r"D:?0*([0-9]+):0*([0-9]+)")  # Also as it is mistyped: D:11:26, D30:05.
_DECLINE = "The answer says that this was not mentioned."


class _Turn(BaseModel):
    speaker: str
    dia_id: TextOrNumber
    text: TextOrNumber
    blip_caption: str | None = None


class _Dialogue(BaseModel):
    model_config = ConfigDict(extra="allow")  # The sessions and their dates.
    speaker_a: str
    speaker_b: str


class _Question(BaseModel):
    question: str
    category: Annotated[int, Field(ge=1, le=len(LOCOMO_CATEGORIES))]
    answer: TextOrNumber | None = None
    evidence: list[TextOrNumber] | None = None


class _Record(BaseModel):
    conversation: _Dialogue
    qa: list[_Question]


_LAYOUT: Layout = {
    **dict.fromkeys(("sample_id", "observation", "session_summary", "event_summary")),
    "qa": dict.fromkeys((*_Question.model_fields, "adversarial_answer")),
    "conversation": {
        **dict.fromkeys((*_Dialogue.model_fields, "session_N_date_time")),
        "session_N": dict.fromkeys((*_Turn.model_fields, "img_url", "query", "re-download")),
    },
}


class Locomo:
    """The whole file, which is small."""

    def __init__(self, section: BenchmarkSection, tier: str) -> None:
        given = section.path
        path = fetch_web(PIN) if given is None else local_copy.find(given, tier, (), _data_files, FILE)[0]
        self._by_key: dict[str, Conversation] = {}
        records = [record for _, record in json_records.stream(path)]
        if not records:
            raise BadInput(f"{path}: there are no conversations in it.")
        for index, record in enumerate(records):
            with reading(f"{path}, conversation {index}"):
                self._by_key[str(index)] = conversation(str(index), record)
        warn_of_unread(path, unknown_keys(records, _LAYOUT))
        if given is not None:
            warn_unless_pinned(path, [PIN], "LoCoMo")
        if section.errata:
            errata.check(section.errata, [q for each in self._by_key.values() for q in each.questions])
        self.conversations = list(self._by_key)

    def read(self, keys: Sequence[str]) -> Iterator[Conversation]:
        return (self._by_key[key] for key in keys)


def conversation(key: str, value: object) -> Conversation:
    record = validated(_Record, value)
    messages = tuple(_messages(record.conversation))
    if not messages:
        raise Malformed("it has no session with a turn")
    positions = defaultdict(list)
    for message in messages:
        positions[_turn_id(message.source_id)].append(message.position)
    questions = (_question(f"conv{key}_q{i}", asked, positions) for i, asked in enumerate(record.qa))
    return Conversation(TIER, key, messages, tuple(questions))


def _data_files(candidates: list[Path], tier: str) -> list[Path]:
    """The path itself may have any name."""
    path, *inside = candidates
    named = (each for each in inside if each.name in (FILE, f"{FILE}.gz"))
    return [each for each in (path, *named) if each.is_file()]


def _messages(dialogue: _Dialogue) -> Iterator[Message]:
    fields, position = dialogue.model_extra or {}, 0
    # Memory systems take two roles, and questions name people: the name goes into the text.
    roles = {dialogue.speaker_b: "assistant", dialogue.speaker_a: "user"}
    numbered = sorted((int(found[1]), name) for name in fields if (found := _SESSION.fullmatch(name)))
    for session, (_, name) in enumerate(numbered):
        time = _date(fields.get(f"{name}_date_time"), name)
        for index, turn in enumerate(validated(list[_Turn], fields[name], name)):
            if turn.speaker not in roles:
                raise Malformed(f"{name}.{index}: {turn.speaker[:60]!r} is neither speaker_a nor speaker_b")
            picture = f" [shares a picture: {turn.blip_caption}]" if turn.blip_caption else ""
            content = f"{turn.speaker}: {turn.text}{picture}"
            yield Message(position, turn.dia_id, session, roles[turn.speaker], content, time)
            position += 1


def _date(value: object, session: str) -> datetime | None:
    try:
        return None if value is None else datetime.strptime(str(value).strip(), "%I:%M %p on %d %B, %Y")
    except ValueError:
        raise Malformed(
            f"{session}_date_time: {str(value)[:60]!r} is not a date like '1:56 pm on 8 May, 2023'"
        ) from None


def _question(key: str, asked: _Question, positions: Mapping[str, Sequence[int]]) -> Question:
    category = LOCOMO_CATEGORIES[asked.category - 1]
    gold = None if category == ADVERSARIAL else asked.answer
    if category != ADVERSARIAL and not (gold or "").strip():
        raise Malformed(f"the question {key} has no answer")
    parts = (part for entry in asked.evidence or () for part in re.split(r"[;,\s]+", entry) if part)
    cited = dict.fromkeys(map(_turn_id, parts))
    labels = {"kind": "answerable" if gold else "unanswerable"}
    if unmatched := [each for each in cited if each not in positions]:
        labels["unmatched_evidence"] = ", ".join(unmatched)
    evidence = tuple(tuple(positions[each]) for each in cited if each in positions)
    return Question(key, asked.question, category, (gold or _DECLINE,), gold, evidence, labels)


def _turn_id(text: str) -> str:
    return f"D{found[1]}:{found[2]}" if (found := _TURN.fullmatch(text)) else text
