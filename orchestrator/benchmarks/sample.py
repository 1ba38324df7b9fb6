"""The small, model-written benchmark that ships with memsweep."""

import json
from collections.abc import Iterator, Sequence
from datetime import datetime
from importlib.resources import files
from pathlib import Path
from typing import Any

from models.benchmark import Conversation, Message, Question
from models.errors import BadInput
from orchestrator.benchmarks.source import Benchmark


class Sample:
    def __init__(self, path: Path | None, tier: str) -> None:
        if path is not None:
            raise BadInput("benchmark.path: the benchmark 'sample' ships with memsweep. Leave the path out.")
        records = json.loads(files("orchestrator.benchmarks").joinpath("sample.json").read_bytes())
        self._tier = tier
        self._records = {record["id"]: record for record in records}
        self.conversations = list(self._records)

    def read(self, keys: Sequence[str]) -> Iterator[Conversation]:
        return (_conversation(self._records[key], self._tier) for key in keys)


def _conversation(record: dict[str, Any], tier: str) -> Conversation:
    sessions = list(dict.fromkeys(each["session"] for each in record["messages"]))
    messages = tuple(
        Message(
            position=position,
            source_id=each["id"],
            session=sessions.index(each["session"]),
            role=each["role"],
            content=each["content"],
            time=datetime.fromisoformat(each["time"]),
        )
        for position, each in enumerate(record["messages"])
    )
    positions = {message.source_id: message.position for message in messages}
    questions = tuple(
        Question(
            key=each["id"],
            text=each["question"],
            category=each["category"],
            rubric=tuple(each["rubric"]),
            reference=each["answer"],
            evidence=tuple((positions[name],) for name in each["evidence"]),
        )
        for each in record["questions"]
    )
    return Conversation(tier, record["id"], messages, questions)


BENCHMARK = Benchmark(("tiny",), lambda section, tier: Sample(section.path, tier))
