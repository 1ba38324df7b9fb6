"""What a form provides, and what it notes while it reads."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from models.sweep_file import Columns
from orchestrator.benchmarks.custom.chats import Chat
from orchestrator.benchmarks.custom.forms import values
from orchestrator.benchmarks.custom.log_files import LogFile, Record
from orchestrator.benchmarks.custom.records import Records

ALL = "all"
TIME_KEYS = ("time", "timestamp", "created_at", "create_time", "sent_at", "datetime", "ts", "date")
# What is left out, where several forms have it.
ABANDONED = "messages on abandoned branches"
EMPTY = "empty messages"
INJECTED = "texts that the program wrote in the user's name"
NOT_MESSAGES = "lines that are not messages"
SUB_AGENTS = "messages of sub-agents"
THINKING = "passages of the model's thinking"
COPIED = "messages that a fork copied from another chat"
SEVERAL_USERS = "In {}, the user has several values of user_id. Check the chats' ids."


class Reading(Records):
    """The settings of one pass over the logs, and all that the user must be told of it."""

    def __init__(self, columns: Columns | None = None, group_by: str | None = None) -> None:
        super().__init__()
        self.columns, self.group_by = columns, group_by
        # The spellings of `group_by`: user_id may be the id in an object named user.
        self._group_keys = [] if group_by in (None, ALL) else [str(group_by), str(group_by).replace("_", ".")]
        self._group_keys += [f"metadata.{key}" for key in self._group_keys]
        self.used = {values.plain(group_by or ALL)}  # Keys that are read, though no schema has them.
        self.forms: dict[str, int] = {}  # The number of files of each.
        self.left_out: Counter[str] = Counter()
        self.cautions: Counter[str] = Counter()  # Each is a sentence, with {} for a count of chats.

    def groups(self, *records: object) -> frozenset[str]:
        """The values that these records have for `group_by`, at their top or in their metadata."""
        if not self._group_keys:
            return frozenset()
        return frozenset(
            filter(None, (values.name(values.first(each, *self._group_keys)) for each in records))
        )

    def start_of(self, where: str, record: object) -> datetime | None:
        """A chat's own time, for one whose messages have none."""
        for key in (*TIME_KEYS, "start_time", "started_at"):
            if (time := values.first(record, key)) is not None:
                self.used.add(values.plain(key))
                return values.moment(where, time)
        return None


@dataclass(frozen=True, slots=True)
class Form:
    name: str
    is_mine: Callable[[dict[str, Any]], bool]  # Takes one of a file's first records.
    read: Callable[[Sequence[LogFile], Reading], Iterator[Chat]]  # Takes all the files of this form.
    is_streamed: bool = False  # Whether a record is a whole chat. If not, a file is held until its end.
    is_transcript: bool = False  # An agent appends to it. A line may be cut off, or a chat go on elsewhere.
    has_forks: bool = False  # Whether a chat may repeat another's messages, with their ids and times.


def sessions(file: LogFile, is_header: Callable[[Any], bool]) -> Iterator[list[Record]]:
    """A transcript's lines from each header to the next, since transcripts may have been joined."""
    lines: list[Record] = []
    for record in file.records():
        if lines and is_header(record.value):
            yield lines
            lines = []
        lines.append(record)
    yield lines
